"""The second stage of a write, which compares arriving sources with what the store holds.

Removed documents stay out, and unchanged ones keep their time of arrival and perhaps their fields,
even in a file that was renamed, copied or split.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngramdb._util.arrays import Array, ranges
from ngramdb._util.spool import Spool
from ngramdb.db.ledger import Change, Ledger
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import Entry, StoredContents, entries, field_kinds
from ngramdb.db.withheld import name_hash
from ngramdb.documents.contents import NO_FIELDS, Contents, DocumentRows, SpooledContents
from ngramdb.documents.fields import dumped_kinds, joined_kinds
from ngramdb.documents.identity import (
    NO_HASHES,
    UNPAIRED,
    DocumentKeys,
    among,
    escaped_hashes,
    field_hashes,
    hash_of_whole,
    partners,
    places_of,
    text_hashes,
)
from ngramdb.documents.texts import cut_text
from ngramdb.errors import SourceError, option
from ngramdb.ingest.withholding import Bar, Screen
from ngramdb.settings import Resources

_MOST_CANDIDATES = 16  # for one text, which any number of sources may hold
_TEXT_OPTIONS = "text_column", "encoding", "errors"  # which make other text of the same rows


@dataclass(slots=True)
class Arrival:
    """A source on its way into a store.

    Attributes:
        update: Whether it may replace another text of the same name.
        has_fields: Whether its documents' fields replace those that the store has for them.
        had_escapes: Whether reading took apostrophes off any of its cells.
        other_hashes: Its documents' text hashes under the settings of the store that it is from.
    """

    entry: Entry
    contents: Contents
    update: bool = True
    has_fields: bool = True
    had_escapes: bool = False
    other_hashes: Array | None = None

    def keep_only(self, kept: Array, spool: Spool, jobs: int) -> None:
        """Cut out the documents that a mask doesn't pick."""
        rest, digest = cut_text(self.contents, kept, spool, jobs)
        for rows in self.contents.rows():  # which keep their numbers
            rest.add_rows(rows.where(kept[: len(rows)]))
            kept = kept[len(rows) :]
        self.entry, self.contents = self.entry.with_text(digest, documents=rest.documents), rest


class Reconciler:
    """Records the arriving sources of one write in its ledger."""

    def __init__(self, ledger: Ledger, resources: Resources, readmit: bool) -> None:
        self._ledger, self._transaction = ledger, ledger.transaction
        self._resources, self._readmit = resources, readmit
        self.screen = Screen(ledger.transaction)
        self.expect_to_leave([], [])

    def expect_to_leave(self, dropped: list[Entry], replaced: list[Entry]) -> None:
        """Say which sources this write drops and may replace, before any is recorded."""
        before = self._transaction.before
        self._lineage = _Lineage(before, dropped, replaced) if before else None
        self.screen.expect_parts_of(source.name for source in dropped + replaced)

    def record(self, files: Sequence[Sequence[Arrival]], is_added: bool = False) -> None:
        """Record some sources, given in a list for each name, without their removed documents.

        What `is_added` is kept out only if it was removed from that very name.
        """
        changes, spool = [], Spool(self._resources.spill_dir)
        for arrival, known, pairing in self.admitted(files, spool, is_added):
            new_documents = None
            if pairing:
                if known and not known.stand_in:
                    new_documents = int(pairing.is_new.sum())
                self._inherit(
                    arrival, known, pairing, bool(arrival.update and new_documents), spool
                )
            contents = arrival.contents
            if not self._transaction.settings.keeps_wording and contents.wording:
                rows = (some.with_sizes(0) for some in contents.rows())
                contents = SpooledContents(contents.chunks, (), spool, rows)
            changes.append(Change(known, arrival.entry, contents, arrival.update, new_documents))
        self._ledger.record(changes)

    def admitted(
        self, files: Sequence[Sequence[Arrival]], spool: Spool, is_added: bool = False
    ) -> Iterator[tuple[Arrival, Entry | None, "_Pairing | None"]]:
        """Yield each source without its removed documents, with the one that it replaces."""
        found = self._ledger.named(arrivals[0].entry.name for arrivals in files if arrivals)
        sources = {source.key: source for own in found.values() for source in own}
        for arrivals in filter(None, files):
            is_screened = (
                self.screen.lost_any(arrivals[0].entry.name) if is_added else self.screen.exists
            )
            hashes = [self._text_hashes(each) if is_screened else NO_HASHES for each in arrivals]
            in_file = NO_HASHES  # the distinct, plainest text hashes of all its sources
            for arrival, texts in zip(arrivals, hashes, strict=True):
                known, bar, held = sources.get(arrival.entry.key), None, NO_HASHES
                if is_screened and self._may_be_barred(arrival, known, texts):
                    if not len(in_file):
                        in_file = np.unique(np.concatenate([each[-1] for each in hashes]))
                    if known and known.documents:
                        old = StoredContents(self._transaction, known)
                        held = text_hashes(old, None, self._transaction.settings)[-1]
                    bar = self.screen.bar(arrival.entry, arrival.contents, texts, in_file, held)
                    bar = bar and (bar.only_own() if is_added else bar)
                pairing = self._pair(arrival, known, held, bar)
                if bar and pairing:
                    self._leave_out(arrival, known, pairing, bar, in_file, spool)
                if known and arrival.update and arrival.entry.withheld < known.withheld:
                    self._require_recognised(known, arrival.entry)
                yield arrival, known, pairing

    def _text_hashes(self, arrival: Arrival) -> Array:
        """Return an arrival's text hashes, with a row for each way of spelling its documents."""
        contents, settings = arrival.contents, self._transaction.settings
        rows = [escaped_hashes(contents, settings)] if arrival.had_escapes else []
        rows.append(text_hashes(contents, None, settings, self._resources.jobs))
        return np.concatenate(
            rows if arrival.other_hashes is None else [*rows, arrival.other_hashes]
        )

    def _may_be_barred(self, arrival: Arrival, known: Entry | None, texts: Array) -> bool:
        """Return whether an arrival may have removed documents, or refuse if it can't lose them."""
        entry = arrival.entry
        is_same = known and known.sha256 == entry.sha256
        if entry.documents > entry.rows:
            if not (is_same or self._readmit):
                self.screen.require_divided(entry, arrival.contents)
            return False
        return not (known and is_same and known.stand_in) and self.screen.may_bar(entry, texts)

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

    def _pair(
        self, arrival: Arrival, known: Entry | None, texts: Array, bar: Bar | None
    ) -> "_Pairing | None":
        """Find which of an arrival's documents the store holds, in `known` or elsewhere, if any.

        With a `bar`, `texts` are the text hashes of `known`.
        """
        entry, lineage = arrival.entry, self._lineage
        may_have_moved = lineage and lineage.may_precede(entry)
        if not (known or bar or may_have_moved):
            return None
        keys = DocumentKeys.of(arrival.contents, entry.sha256)
        if bar:
            keys = keys._replace(is_removed_row=bar.is_same_row)
        pairing = _Pairing(keys, arrival.has_fields)
        if known and known.stand_in:  # whose one row is all its text
            places = np.arange(entry.rows * (known.sha256 == entry.sha256))
            pairing.inherit(StoredContents(self._transaction, known), places, np.ones_like(places))
        elif known:
            old = StoredContents(self._transaction, known)
            held = DocumentKeys.of(old, known.sha256)
            if bar:  # a held text stays even if its case or spacing has changed
                held = held._replace(loose=texts)
                keys = keys._replace(loose=np.where(bar.barred, bar.texts[-1], keys.exact))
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
        return pairing

    def _leave_out(
        self,
        arrival: Arrival,
        known: Entry | None,
        pairing: "_Pairing",
        bar: Bar,
        in_file: Array,
        spool: Spool,
    ) -> None:
        """Cut out the barred documents that the store doesn't hold, or else readmit them."""
        entry, out = arrival.entry, bar.barred & pairing.is_new
        if self._lineage and (doubtful := out & ~bar.is_own).any():
            out &= ~self._lineage.held_in_originals(entry, pairing, doubtful, bar.marks.source)
        if not (number := int(out.sum())):
            return
        if self._readmit:
            self.screen.readmit(entry, bar, out)
            if known and not arrival.update and known.fingerprint == entry.fingerprint:
                # A file that differs from its source only by these documents hasn't changed.
                _, digest = cut_text(arrival.contents, ~out, spool, self._resources.jobs)
                arrival.update = entry.with_text(digest).sha256 == known.sha256
            return
        self.screen.keep_out(entry, in_file, bar, out)
        self._ledger.outcomes["withheld"] += number
        arrival.entry = entry._replace(withheld=entry.withheld + number)
        arrival.keep_only(~out, spool, self._resources.jobs)
        pairing.is_new, new_places = pairing.is_new[~out], np.cumsum(~out) - 1
        pairing.inherited = [(old, new_places[at], own) for old, at, own in pairing.inherited]

    def _inherit(
        self, arrival: Arrival, known: Entry | None, pairing: "_Pairing", grows: bool, spool: Spool
    ) -> None:
        """Give an arrival's documents the times that they had, and any fields that they lack."""
        entry, contents = arrival.entry, arrival.contents
        donors = [old.source for old, _, _ in pairing.inherited]
        rows = _carried(contents, pairing, entry.name, arrival.has_fields)
        if not arrival.has_fields and known and field_kinds(known.field_kinds):
            if entry.is_whole and known.rows == 1 and not donors:
                # An edited file is still the same document.
                (old,) = StoredContents(self._transaction, known).rows()
                rows = (replace(each, fields=old.fields) for each in rows)
                donors.append(known)
            elif grows and not entry.is_whole:
                raise SourceError(
                    f"the documents of {entry.name} have fields, but its new ones would have none, "
                    f"so nothing was written; give {option('keep')} or {option('fields')} again"
                )
        if donors:
            arrival.contents = SpooledContents(contents.chunks, contents.wording, spool, rows)
            heeded = [each for each in donors if each.name != entry.name or not arrival.has_fields]
            kinds = joined_kinds(field_kinds(each.field_kinds) for each in [entry, *heeded])
            arrival.entry = entry._replace(field_kinds=dumped_kinds(kinds))


def _carried(
    new: Contents, pairing: "_Pairing", name: str, has_fields: bool
) -> Iterator[DocumentRows]:
    """Yield the new documents with their partners' times, and their fields if they have none.

    A source that `has_fields` takes none from its own earlier documents.
    """
    done = 0
    for rows in new.rows():
        for old, places, numbers in pairing.inherited:
            start, stop = places.searchsorted([done, done + len(rows)])
            indices, theirs = (places[start:stop] - done).tolist(), numbers[start:stop]
            for index, time in zip(indices, old.column("added_at", theirs), strict=True):
                rows.added_at[index] = time
            if not has_fields or old.source.name != name:
                for index, fields in zip(indices, old.column("fields", theirs), strict=True):
                    if rows.fields[index] == NO_FIELDS:
                        rows.fields[index] = fields
        done += len(rows)
        yield rows


class _Pairing:
    """An arriving source's documents, and the documents of the store that they have been found in.

    Attributes:
        is_new: A mask of those that have not been found.
        inherited: Earlier sources, each with the indices of some documents and their numbers there.
    """

    def __init__(self, keys: DocumentKeys, by_fields: bool) -> None:
        self.keys, self.by_fields = keys, by_fields
        self.is_new = np.ones(len(keys.exact), bool)
        self.inherited: list[tuple[StoredContents, Array, Array]] = []

    def inherit(self, earlier: StoredContents, places: Array, numbers: Array) -> None:
        """Note that the documents at some sorted indices are those of an earlier source."""
        if len(places):
            self.is_new[places] = False
            self.inherited.append((earlier, places, numbers))

    @cached_property
    def _order(self) -> tuple[Array, Array]:
        order = self.keys.exact.argsort(kind="stable")
        return self.keys.exact[order], order

    def places_of(self, texts: Array) -> Array:
        """Return the sorted indices of the documents that have one of some sorted hashes."""
        if len(texts) > len(self.is_new):
            return np.flatnonzero(among(self.keys.exact, texts))
        return np.sort(self._order[1][places_of(self._order[0], texts)])


class _Lineage:
    """The sources that a write drops or replaces, any of which may have been renamed or split."""

    def __init__(self, before: Snapshot, dropped: Iterable[Entry], replaced: Iterable[Entry]):
        self._before = before
        self._dropped = {source.key for source in dropped}
        self._leaving = self._dropped | {source.key for source in replaced}

    @cached_property
    def _sources(self) -> dict[tuple[str, str], "_Earlier"]:
        found = (each for each in entries(self._before) if each.rows == each.documents > 0)
        return {each.key: _Earlier(StoredContents(self._before, each)) for each in found}

    @cached_property
    def _index(self) -> tuple[list["_Earlier"], Array, Array]:
        """Return the leaving sources, the sorted hashes of their documents, and whose each is."""
        sources = [each for key, each in self._sources.items() if key in self._leaving]
        hashes = [each.texts for each in sources]
        texts = np.concatenate([NO_HASHES, *hashes])
        order = texts.argsort(kind="stable")
        return sources, texts[order], np.repeat(np.arange(len(sources)), [*map(len, hashes)])[order]

    def may_precede(self, entry: Entry) -> bool:
        """Return whether any other source is leaving."""
        return len(self._leaving) > (entry.key in self._leaving)

    def trace(self, entry: Entry, pairing: _Pairing, evidence: Array) -> None:
        """Pair an arrival's new documents with those of the leaving sources that it took over.

        It must hold most of such a source or, if that is dropped, mostly come from it. One of the
        documents in the mask `evidence` must be among those that they share.
        """
        sources, texts, holders = self._index
        sought = np.unique(pairing.keys.exact[evidence])
        starts = texts.searchsorted(sought)
        sizes = np.minimum(texts.searchsorted(sought, "right") - starts, _MOST_CANDIDATES)
        new_documents, ancestors = pairing.is_new.sum(), []
        for earlier in map(sources.__getitem__, np.unique(holders[ranges(starts, sizes)])):
            source, places = earlier.source, pairing.places_of(earlier.texts)
            share = len(np.unique(pairing.keys.exact[places])) / len(earlier.texts)
            supplies_most = 2 * pairing.is_new[places].sum() > new_documents
            if source.key != entry.key and (
                share > 0.5 or (supplies_most and source.key in self._dropped)
            ):
                is_renamed = posixpath.basename(source.name) != posixpath.basename(entry.name)
                rank = -len(places), is_renamed, source.model != entry.model, earlier.has_heir
                ancestors.append((rank, share, earlier))
        for _, share, earlier in sorted(ancestors, key=lambda each: each[0]):
            # A file that was split has each document once, but a whole one may be copied.
            places, numbers = earlier.claim(pairing, pairing.is_new, once=share < 1)
            pairing.inherit(earlier.contents, places, numbers)
            earlier.has_heir |= len(places) > 0

    def held_in_originals(
        self, entry: Entry, pairing: _Pairing, doubtful: Array, owners: Array
    ) -> Array:
        """Return a mask of the `doubtful` documents that the source's original holds.

        That is a source which stays, and has its name, one of the hashed names in `owners`, or all
        its documents. Without them the copy would differ from it, and so count a second time.
        """
        held, names = np.zeros(len(doubtful), bool), set(owners.tolist())
        originals = [e for name in {name_hash(entry.name), *names} for e in self._by_hash[name]]
        if not doubtful.all() and names.isdisjoint(self._dropped_names):
            originals += (
                each
                for each in self._by_hash[entry.sha256][:_MOST_CANDIDATES]
                if np.array_equal(field_hashes(each.contents.fields()), pairing.keys.fields)
            )
        for earlier in dict.fromkeys(originals):
            if earlier.source.key not in self._leaving:
                held[earlier.claim(pairing, doubtful & ~held, once=False)[0]] = True
        return held

    @cached_property
    def _dropped_names(self) -> set[int]:
        return {name_hash(name) for name, _ in self._dropped}

    @cached_property
    def _by_hash(self) -> dict[int | str, list["_Earlier"]]:
        """Return the sources by the hash of their name, and by that of their text."""
        groups = defaultdict[int | str, list[_Earlier]](list)
        for earlier in self._sources.values():
            groups[name_hash(earlier.source.name)].append(earlier)
            groups[earlier.source.sha256].append(earlier)
        return groups


class _Earlier:
    """A source as it was before a write, whose documents another source may now have."""

    def __init__(self, contents: StoredContents) -> None:
        self.contents, self.source = contents, contents.source
        self.has_heir = False

    @cached_property
    def _keys(self) -> DocumentKeys:
        """Return its documents' keys, in order of their tokens' hashes."""
        keys = DocumentKeys.of(self.contents, self.source.sha256)
        return keys.where(keys.exact.argsort(kind="stable"))

    @cached_property
    def texts(self) -> Array:
        """Return the distinct hashes of its documents' tokens, sorted."""
        is_one = self.source.rows == 1  # which spares a query
        return hash_of_whole(self.source.sha256) if is_one else np.unique(self._keys.exact)

    @cached_property
    def _is_free(self) -> Array:
        return np.ones(len(self._keys.exact), bool)

    def claim(self, arrival: _Pairing, wanted: Array, once: bool) -> tuple[Array, Array]:
        """Pair some of an arrival's documents with these. Return their indices, and these numbers.

        With `once`, a document that is paired now is not paired again.
        """
        news = arrival.places_of(self.texts)
        news = news[wanted[news]]
        olds = places_of(self._keys.exact, np.unique(arrival.keys.exact[news]))
        olds = olds[self._is_free[olds]] if once else olds
        new = arrival.keys.where(news)
        found = partners(self._keys.where(olds), new._replace(loose=new.exact), arrival.by_fields)
        taken = olds[found[found != UNPAIRED]]
        self._is_free[taken] &= not once
        return news[found != UNPAIRED], self._keys.numbers[taken]
