"""Recording a source that may be known already, so that what happened to it is not undone.

Removed documents stay out, and unchanged ones keep their time of arrival and perhaps their fields.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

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
    escaped_hashes,
    partners,
    text_hashes,
)
from ngramdb.documents.rows import NO_FIELDS, DocumentRows
from ngramdb.errors import SourceError
from ngramdb.messages import option
from ngramdb.settings import Resources
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.sources import Entry, field_kinds
from ngramdb.storage.writing.ledger import Ledger
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.updates.lineage import Lineage, Pairing
from ngramdb.updates.screening import Bar, Screen

_TEXT_OPTIONS = "text_column", "encoding", "errors"  # which make other text of the same rows


@dataclass(slots=True)
class Arrival:
    """A source on its way into a store.

    Attributes:
        update: Whether it may replace another text of the same name.
        has_fields: Whether its documents' fields replace those that the store has for them.
        had_escapes: Whether reading took apostrophes off any of its cells.
        texts: Its documents' text hashes, with a row for each way of spelling them.
        pairing: Where the store holds its documents, once that is known.
    """

    entry: Entry
    contents: Contents
    update: bool = True
    has_fields: bool = True
    had_escapes: bool = False
    texts: Array | None = None
    pairing: Pairing | None = None


class Recorder:
    """Records the sources of one write in its ledger."""

    def __init__(
        self, transaction: Transaction, ledger: Ledger, resources: Resources, readmit: bool
    ) -> None:
        self._transaction, self._ledger, self._resources = transaction, ledger, resources
        self.screen, self._readmit = Screen(transaction), readmit
        self.expect_to_leave([], [])

    def expect_to_leave(self, dropped: list[Entry], replaced: list[Entry]) -> None:
        """Say which sources this write drops and may replace, before any is recorded."""
        before = self._transaction.before
        self._lineage = Lineage(before, dropped, replaced) if before else None
        self.screen.expect_parts_of(source.name for source in dropped + replaced)

    def record(self, arrivals: Sequence[Arrival], is_added: bool = False) -> None:
        """Record the sources of one name, without their removed documents.

        What `is_added` is kept out only if it was removed from that very name.
        """
        is_screened = self.screen.exists and (
            not is_added or any(self.screen.lost_any(each.entry.name) for each in arrivals[:1])
        )
        for arrival, known in self.admitted(arrivals, is_screened, is_added):
            new_documents = None
            if arrival.pairing:
                if known and not known.stand_in:
                    new_documents = int(arrival.pairing.is_new.sum())
                self._inherit(arrival, known, bool(arrival.update and new_documents))
            if arrival.contents.wording and not self._transaction.settings.keeps_wording:
                rows = (some.with_sizes(0) for some in arrival.contents.rows())
                arrival.contents = SpooledContents(arrival.contents.chunks, (), self._spool(), rows)
            arrival.entry = self._ledger.record(
                known, arrival.entry, arrival.contents, arrival.update, new_documents
            )
            arrival.pairing = arrival.texts = None

    def admitted(
        self, arrivals: Sequence[Arrival], is_screened: bool, is_added: bool = False
    ) -> Iterator[tuple[Arrival, Entry | None]]:
        """Yield each source of one name without its removed documents, and what it replaces."""
        suspects, in_file, settings = [], NO_HASHES, self._transaction.settings
        if is_screened:
            for each in arrivals:
                own = text_hashes(each.contents, None, settings, self._resources.jobs)
                if each.had_escapes:
                    own = np.vstack([escaped_hashes(each.contents, settings), own])
                each.texts = own if each.texts is None else np.vstack([own, each.texts])
            suspects = [self.screen.may_bar(each.entry, _texts(each)) for each in arrivals]
            if any(suspects):
                in_file = np.unique(np.concatenate([_texts(each)[-1] for each in arrivals]))
        for place, arrival in enumerate(arrivals):
            entry, bar = arrival.entry, None
            known = self._ledger.source(entry.name, entry.model)
            is_same = known and known.sha256 == entry.sha256
            held = NO_HASHES  # the text hashes of what it replaces
            if is_screened and entry.documents > entry.rows:
                if not (is_same or self._readmit):
                    self.screen.require_divided(entry, arrival.contents)
            elif is_screened and suspects[place] and not (is_same and known and known.stand_in):
                if known and known.documents:
                    old = StoredContents(self._transaction, known)
                    held = text_hashes(old, None, settings)[-1]
                texts = _texts(arrival)
                bar = self.screen.bar(entry, arrival.contents, texts, in_file, np.unique(held))
                bar = bar and (bar.only_own() if is_added else bar)
            self._pair(arrival, known, held, bar)
            if bar:
                self._leave_out(arrival, bar, in_file)
            if known and arrival.update and arrival.entry.withheld < known.withheld:
                self._require_recognised(known, entry)
            yield arrival, known

    def _require_recognised(self, known: Entry, entry: Entry) -> None:
        """Raise SourceError if a source that now leaves less out was read as other text."""
        old, new = known.read_with, entry.read_with
        changed = [option(name) for name in _TEXT_OPTIONS if old.get(name) != new.get(name)]
        if changed and self.screen.lost_any(entry.name) and not self._readmit:
            raise SourceError(
                f"the documents that were removed from {entry.name} can't all be recognised under "
                f"another {changed[0]}, so nothing was written; keep its last value, or pass "
                f"{option('readmit', True)} and remove them again"
            )

    def _pair(self, arrival: Arrival, known: Entry | None, texts: Array, bar: Bar | None) -> None:
        """Find which of an arrival's documents the store holds, in `known` or elsewhere.

        With a `bar`, `texts` are the text hashes of `known`.
        """
        entry, lineage = arrival.entry, self._lineage
        may_have_moved = lineage and lineage.may_precede(entry)
        if not (known or bar or may_have_moved):
            return
        keys = DocumentKeys.of(arrival.contents)
        if bar:
            keys = keys._replace(is_removed_row=bar.is_same_row)
        pairing = arrival.pairing = Pairing(keys, arrival.has_fields)
        if known and known.stand_in:  # whose one row is all its text
            places = np.arange(entry.rows * (known.sha256 == entry.sha256))
            pairing.inherit(StoredContents(self._transaction, known), places, np.ones_like(places))
        elif known:
            old = StoredContents(self._transaction, known)
            held = DocumentKeys.of(old)
            if bar:  # a held text stays even if its case or spacing has changed
                held = held._replace(loose=texts)
                keys = keys._replace(loose=np.where(bar.barred, _texts(arrival)[-1], keys.exact))
            found = partners(held, keys, arrival.has_fields)
            places = np.flatnonzero(found != UNPAIRED)
            if arrival.has_fields and 2 * len(places) <= known.rows:
                # These may be other people's rows, alike by chance.
                places = places[held.fields[found[places]] == keys.fields[places]]
            pairing.inherit(old, places, held.numbers[found[places]])
        if lineage and may_have_moved:
            evidence = pairing.is_new & ~bar.barred if known and bar else pairing.is_new
            if evidence.any():
                lineage.trace(entry, pairing, evidence)

    def _leave_out(self, arrival: Arrival, bar: Bar, in_file: Array) -> None:
        """Cut out the barred documents that the store doesn't hold, or else readmit them."""
        entry, texts, pairing = arrival.entry, _texts(arrival), arrival.pairing
        assert pairing
        out = bar.barred & pairing.is_new
        if self._lineage and (doubtful := out & ~bar.is_own).any():
            out &= ~self._lineage.held_in_originals(entry, pairing, doubtful, bar.marks.source)
        if not out.any():
            return
        if self._readmit:
            self.screen.readmit(entry, texts, bar, out)
            return
        self.screen.keep_out(entry, texts, in_file, bar, out)
        self._ledger.outcomes["withheld"] += int(out.sum())
        entry = replace(entry, withheld=entry.withheld + int(out.sum()))
        arrival.entry, arrival.contents = with_only(
            ~out, entry, arrival.contents, self._spool(), self._resources.jobs
        )
        pairing.is_new, new_places = pairing.is_new[~out], np.cumsum(~out) - 1
        pairing.inherited = [(old, new_places[at], own) for old, at, own in pairing.inherited]

    def _inherit(self, arrival: Arrival, known: Entry | None, gains_documents: bool) -> None:
        """Give an arrival's documents the times that they had, and any fields that they lack."""
        entry, contents, pairing = arrival.entry, arrival.contents, arrival.pairing
        assert pairing
        donors = [old.source for old, _, _ in pairing.inherited]
        rows = _carried(contents, pairing, entry.name, arrival.has_fields)
        if not arrival.has_fields and known and field_kinds(known.field_kinds):
            if entry.is_whole and known.rows == 1 and not donors:
                # An edited file is still the same document.
                (old,) = StoredContents(self._transaction, known).rows()
                rows = (replace(each, fields=old.fields) for each in rows)
                donors.append(known)
            elif gains_documents and not entry.is_whole:
                raise SourceError(
                    f"the documents of {entry.name} have fields, but its new ones would have none, "
                    f"so nothing was written; give {option('keep')} or {option('fields')} again"
                )
        if donors:
            arrival.contents = SpooledContents(
                contents.chunks, contents.wording, self._spool(), rows
            )
            heeded = [each for each in donors if each.name != entry.name or not arrival.has_fields]
            kinds = joined_kinds(field_kinds(each.field_kinds) for each in [entry, *heeded])
            arrival.entry = replace(entry, field_kinds=dumped_kinds(kinds))

    def _spool(self) -> Spool:
        return Spool(self._resources.spill_dir)


def with_only(
    kept: Array, entry: Entry, contents: Contents, spool: Spool, jobs: int
) -> tuple[Entry, Contents]:
    """Return a source and its contents with only the documents that a mask picks."""
    rest = cut_text(contents, kept, spool, jobs)
    cut = SpooledContents(rest.chunks, rest.wording, spool, cut_rows(contents, kept))
    return entry.with_text(rest.digest, cut.documents), cut


def _texts(arrival: Arrival) -> Array:
    assert arrival.texts is not None
    return arrival.texts


def _carried(
    new: Contents, pairing: Pairing, name: str, has_fields: bool
) -> Iterator[DocumentRows]:
    """Yield the new documents with their partners' times, and their fields if they have none.

    A source that `has_fields` takes none from its own earlier documents.
    """
    done = 0
    for rows in new.rows():
        for old, places, numbers in pairing.inherited:
            start, stop = places.searchsorted([done, done + len(rows)])
            wanted, which = np.unique(numbers[start:stop], return_inverse=True)
            fields, added_at = [], []
            for some in old.numbered(wanted):
                fields += some.fields
                added_at += some.added_at
            takes_fields = not has_fields or old.source.name != name
            for place, partner in zip(places[start:stop].tolist(), which.tolist(), strict=True):
                rows.added_at[place - done] = added_at[partner]
                if takes_fields and rows.fields[place - done] == NO_FIELDS:
                    rows.fields[place - done] = fields[partner]
        done += len(rows)
        yield rows
