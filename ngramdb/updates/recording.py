"""Recording a source that may be known already, so that what happened to it is not undone.

Removed documents stay out, and unchanged ones keep their time of arrival and perhaps their fields.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.spool import Spool
from ngramdb.documents.contents import Contents, SpooledContents
from ngramdb.documents.cutting import cut_rows, cut_text
from ngramdb.documents.fields import dumped_kinds, joined_kinds
from ngramdb.documents.identity import (
    NO_HASHES,
    UNPAIRED,
    DocumentKeys,
    among,
    field_hashes,
    partners,
    row_hashes,
    text_hashes,
)
from ngramdb.documents.rows import DocumentRows
from ngramdb.errors import SourceError
from ngramdb.messages import few, option, warn
from ngramdb.settings import Resources
from ngramdb.storage.lookup.documents import StoredContents, all_withheld
from ngramdb.storage.lookup.sources import Entry, field_kinds
from ngramdb.storage.writing.ledger import Ledger
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.updates.vanished import VanishedSources


class Recorder:
    """Records and drops the sources of one write, in its ledger."""

    def __init__(self, transaction: Transaction, ledger: Ledger, resources: Resources) -> None:
        self._transaction, self._ledger, self._resources = transaction, ledger, resources
        self._tokenizer = tokenizer_of(transaction.settings)
        self._vanished: VanishedSources | None = None
        self._vanished_had_fields = False
        self._of_lost_labels: dict[str, Array] = {}  # withheld hashes, by source name
        self._watched = NO_HASHES
        self._without_fields: list[str] = []
        self._with_copies: list[str] = []

    def withheld_from(self, sources: Iterable[Entry]) -> Array:
        """Return the sorted hashes of the documents that any of some sources keeps out."""
        hashes = [StoredContents(self._transaction, each).withheld() for each in sources]
        return np.unique(np.concatenate(hashes)) if hashes else NO_HASHES

    def watch_for_copies(self) -> None:
        """Warn from now on of new documents that equal, in text and fields, any removed one."""
        self._watched = all_withheld(self._transaction)

    def drop_vanished(self, sources: list[Entry]) -> None:
        """Drop the sources whose files a sync finds gone. Call it once, before recording any."""
        stored = [StoredContents(self._transaction, source) for source in sources]
        vanished = VanishedSources(stored, self._tokenizer)
        self._vanished = vanished if len(vanished.hashes) else None
        self._vanished_had_fields = any(field_kinds(source.field_kinds) for source in sources)
        for source in sources:
            self._ledger.drop(source)

    def drop_labels(self, sources: list[Entry]) -> None:
        """Drop sources of a table that has lost their labels. Another label gets their hashes."""
        if sources:
            self._of_lost_labels[sources[0].name] = self.withheld_from(sources)
        for source in sources:
            self._ledger.drop(source)

    def record(
        self, entry: Entry, contents: Contents, withheld: Array, update: bool, has_fields: bool
    ) -> Entry:
        """Record a source without its `withheld` documents, and return it as it now stands.

        Unless it `has_fields` of its own, its unchanged documents keep those that they have.
        """
        known = self._ledger.source(entry.name, entry.model)
        if not (known or len(withheld) or len(self._watched) or self._ledger.outcomes["removed"]):
            return self._ledger.record(None, entry, contents, update, None)
        old = StoredContents(self._transaction, known) if known and known.id else None
        vanished = None if known else self._vanished
        if vanished:
            withheld = np.union1d(withheld, vanished.hashes) if len(withheld) else vanished.hashes
        keys = DocumentKeys.of(contents, withheld, self._tokenizer) if len(withheld) else None
        found = self._partners(old, entry, contents, keys, withheld, has_fields)
        is_new, matched = found == UNPAIRED, NO_HASHES
        if keys:
            if vanished:
                is_new &= ~vanished.claim(entry.model, keys, has_fields)
            left_out = is_new & among(keys.loose, withheld)
            entry, contents = self._without(left_out, entry, contents)
            found, is_new, matched = found[~left_out], is_new[~left_out], keys.loose[left_out]
        if has_fields and len(self._watched) and is_new.any():
            self._look_for_copies(entry, contents, is_new)
        new_documents = None
        if old:
            spool = Spool(self._resources.spill_dir)
            rows = _carried(old, contents, found, has_fields)
            contents = SpooledContents(contents.chunks, contents.wording, spool, rows)
            new_documents = None if old.source.stand_in else int(is_new.sum())
            if not has_fields:
                entry = self._with_old_fields(entry, old.source, bool(update and new_documents))
        elif self._vanished_had_fields and not has_fields:
            self._without_fields.append(entry.name)
        entry = self._ledger.record(known, entry, contents, update, new_documents)
        self._ledger.withhold(entry, matched)
        self._ledger.withhold(entry, self._of_lost_labels.pop(entry.name, NO_HASHES))
        if vanished and keys:
            vanished.pass_on(self._ledger, entry, keys)
        return entry

    def _partners(
        self,
        old: StoredContents | None,
        entry: Entry,
        contents: Contents,
        keys: DocumentKeys | None,
        withheld: Array,
        has_fields: bool,
    ) -> Array:
        """Return for each document its partner among the old ones, given its keys if at hand."""
        if old and (keys or not (old.source.stand_in or max(old.source.rows, entry.rows) < 2)):
            keys = keys or DocumentKeys.of(contents, withheld, self._tokenizer)
            held = DocumentKeys.of(old, withheld, self._tokenizer)
            return partners(held, keys, withheld, has_fields)
        # Where one row is the whole text, the text's own hash is enough.
        is_same = old and old.source.rows and old.source.sha256 == entry.sha256
        return np.full(entry.rows, 0 if is_same else UNPAIRED)

    def _without(self, left_out: Array, entry: Entry, contents: Contents) -> tuple[Entry, Contents]:
        """Return a source and its contents without the withheld documents that a mask picks."""
        if entry.documents > entry.rows:
            raise SourceError(
                f"documents were removed from {entry.name}, and would come back with a copy of it "
                "that doesn't know its documents; upgrade and sync the other store first"
            )
        if number := int(left_out.sum()):
            self._ledger.outcomes["withheld"] += number
            entry = replace(entry, withheld=entry.withheld + number)
            spool = Spool(self._resources.spill_dir)
            return with_only(~left_out, entry, contents, spool, self._resources.jobs)
        return entry, contents

    def _look_for_copies(self, entry: Entry, contents: Contents, is_new: Array) -> None:
        """Note a source if any of its new documents was removed from another source."""
        texts = text_hashes(contents, is_new, self._tokenizer)
        if among(row_hashes(texts, field_hashes(cut_rows(contents, is_new))), self._watched).any():
            self._with_copies.append(entry.name)

    def _with_old_fields(self, entry: Entry, known: Entry, has_new_documents: bool) -> Entry:
        """Return a source that was read without fields, with a record of those that it had."""
        kinds = joined_kinds(map(field_kinds, [known.field_kinds, entry.field_kinds]))
        if kinds and has_new_documents:
            self._without_fields.append(entry.name)
        return replace(entry, field_kinds=dumped_kinds(kinds))

    def finish(self) -> None:
        """Settle what the vanished sources left, and give the warnings that were gathered."""
        if self._vanished:
            self._vanished.finish(self._ledger)
        if self._without_fields:
            warn(
                f"new and changed documents of {few(self._without_fields)} have no fields; update "
                f"again with {option('keep')} or {option('fields')} to give them theirs"
            )
        if self._with_copies:
            warn(
                f"documents that were removed from another source are in {few(self._with_copies)} "
                "too, and were taken in; remove them again if they must stay out"
            )


def with_only(
    kept: Array, entry: Entry, contents: Contents, spool: Spool, jobs: int
) -> tuple[Entry, Contents]:
    """Return a source and its contents with only the documents that a mask picks."""
    rest = cut_text(contents, kept, spool, jobs)
    cut = SpooledContents(rest.chunks, rest.wording, spool, cut_rows(contents, kept))
    return entry.with_text(rest.digest, cut.documents), cut


def _carried(
    old: StoredContents, new: Contents, found: Array, has_fields: bool
) -> Iterator[DocumentRows]:
    """Yield the new documents with their partners' times and, unless `has_fields`, fields too."""
    done = 0
    for rows in new.rows():
        places = np.flatnonzero(found[done : done + len(rows)] != UNPAIRED)
        numbers, which = np.unique(old.layout.numbers[found[done + places]], return_inverse=True)
        fields, added_at = [], []
        for some in old.numbered(numbers):
            fields += some.fields
            added_at += some.added_at
        for place, partner in zip(places.tolist(), which.tolist(), strict=True):
            rows.added_at[place] = added_at[partner]
            if not has_fields:
                rows.fields[place] = fields[partner]
        done += len(rows)
        yield rows
