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
from ngramdb.documents.identity import NO_HASHES, UNPAIRED, DocumentKeys, partners
from ngramdb.documents.rows import DocumentRows
from ngramdb.errors import SourceError
from ngramdb.messages import few, option, warn
from ngramdb.settings import Resources
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.sources import Entry, field_kinds
from ngramdb.storage.writing.ledger import Ledger
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.registry import tokenizer_of

_MOST_COPIED_HASHES = 1_000_000


class Recorder:
    """Records and drops the sources of one write, in its ledger."""

    def __init__(self, transaction: Transaction, ledger: Ledger, resources: Resources) -> None:
        self._transaction, self._ledger, self._resources = transaction, ledger, resources
        self._tokenizer = tokenizer_of(transaction.settings)
        self._orphans = NO_HASHES  # the withheld hashes of sources that have vanished
        self._orphans_twins: list[DocumentKeys] = []  # the equal texts that those still held
        self._orphaned: set[str] = set()  # those sources' names
        self._copied = 0
        self._without_fields: list[str] = []

    def withheld_from(self, sources: Iterable[Entry]) -> Array:
        """Return the hashes of the documents that any of some sources keeps out."""
        hashes = (StoredContents(self._transaction, each).withheld() for each in sources)
        return np.concatenate([NO_HASHES, *hashes])

    def drop_vanished(self, sources: list[Entry]) -> None:
        """Drop sources whose text may have moved. New sources then keep out what these did."""
        hashes = self.withheld_from(sources)
        if len(hashes):
            self._orphans = np.append(self._orphans, hashes)
            self._orphaned |= {each.name for each in sources if len(self.withheld_from([each]))}
        for source in sources:
            if source.name in self._orphaned:
                contents = StoredContents(self._transaction, source)
                keys = DocumentKeys.of(contents, hashes, self._tokenizer)
                self._orphans_twins.append(keys.where(np.isin(keys.loose, hashes)))
            self._ledger.drop(source)

    def record(
        self, entry: Entry, contents: Contents, withheld: Array, update: bool, has_fields: bool
    ) -> Entry:
        """Record a source without its `withheld` documents, and return it as it now stands.

        Unless it `has_fields` of its own, its unchanged documents keep those that they have.
        """
        known = self._ledger.source(entry.name, entry.model)
        if not known and len(self._orphans):
            withheld = np.append(withheld, self._orphans)
        if not (len(withheld) or (known and known.id)):
            return self._ledger.record(entry, contents, update)
        if len(withheld) and entry.stand_in and entry.documents > 1:
            raise SourceError(
                f"documents were removed from {entry.name}, and would come back with a copy of it "
                "that doesn't know its documents; upgrade and sync the other store first"
            )
        old = StoredContents(self._transaction, known) if known else None
        found, hashes = self._partners(old, entry, contents, withheld, has_fields)
        left_out = np.isin(hashes, withheld) & (found == UNPAIRED)
        spool = Spool(self._resources.spill_dir)
        if left_out.any():
            entry, contents = with_only(~left_out, entry, contents, spool, self._resources.jobs)
            entry = replace(entry, withheld=entry.withheld + int(left_out.sum()))
            self._ledger.outcomes["withheld"] += int(left_out.sum())
            found = found[~left_out]
        new_documents = None
        if old:
            rows = _carried(old, contents, found, with_fields=not has_fields)
            contents = SpooledContents(contents.chunks, contents.wording, spool, rows)
            new_documents = None if old.source.stand_in else int((found == UNPAIRED).sum())
            if not has_fields:
                entry = self._with_old_fields(entry, old.source, bool(update and new_documents))
        entry = self._ledger.record(entry, contents, update, new_documents)
        self._ledger.withhold(entry, hashes[left_out])
        if not known and len(self._orphans) and self._copied < _MOST_COPIED_HASHES:
            self._ledger.withhold(entry, self._orphans)
            self._copied += len(self._orphans)
        return entry

    def _partners(
        self,
        old: StoredContents | None,
        entry: Entry,
        contents: Contents,
        withheld: Array,
        has_fields: bool,
    ) -> tuple[Array, Array]:
        """Return each document's partner among the old ones, and its hash if any are withheld."""
        if old and not len(withheld):  # the simple cases need no hashing
            is_same = old.source.sha256 == entry.sha256 and old.source.rows
            if old.source.stand_in or max(old.source.rows, entry.rows) < 2:
                return np.full(entry.rows, 0 if is_same else UNPAIRED), np.zeros(entry.rows, int)
        new = DocumentKeys.of(contents, withheld, self._tokenizer)
        if old:
            held = DocumentKeys.of(old, withheld, self._tokenizer)
        else:
            held = DocumentKeys.join(self._orphans_twins)
        return partners(held, new, has_fields, bool(len(withheld))), new.loose

    def _with_old_fields(self, entry: Entry, known: Entry, has_new_documents: bool) -> Entry:
        """Return a source that was read without fields, with a record of those that it had."""
        kinds = joined_kinds(map(field_kinds, [known.field_kinds, entry.field_kinds]))
        if kinds and has_new_documents:
            self._without_fields.append(entry.name)
        return replace(entry, field_kinds=dumped_kinds(kinds))

    def finish(self) -> None:
        """Warn of documents that lack their source's fields, and of hashes that found no source."""
        if self._without_fields:
            warn(
                f"new and changed documents of {few(self._without_fields)} have no fields; update "
                f"again with {option('keep')} or {option('fields')} to give them theirs"
            )
        if self._orphaned and not self._copied:
            warn(
                f"the documents that were removed from {few(sorted(self._orphaned))} are "
                "forgotten with it, and will come back if its file does"
            )


def with_only(
    kept: Array, entry: Entry, contents: Contents, spool: Spool, jobs: int
) -> tuple[Entry, Contents]:
    """Return a source and its contents with only the documents that a mask picks."""
    rest = cut_text(contents, kept, spool, jobs)
    cut = SpooledContents(rest.chunks, rest.wording, spool, cut_rows(contents, kept))
    return entry.with_text(rest.digest, cut.documents), cut


def _carried(
    old: StoredContents, new: Contents, found: Array, with_fields: bool
) -> Iterator[DocumentRows]:
    """Yield the new documents, each with its old partner's time and, `with_fields`, its fields."""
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
            if with_fields:
                rows.fields[place] = fields[partner]
        done += len(rows)
        yield rows
