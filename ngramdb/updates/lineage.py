"""Finding an arriving source's documents in the store, under its own name or another."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np

from ngramdb._util.arrays import Array, ranges
from ngramdb.documents.identity import (
    NO_HASHES,
    UNPAIRED,
    DocumentKeys,
    among,
    partners,
    places_of,
)
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry, entries
from ngramdb.storage.writing.withheld import name_hash

_MOST_CANDIDATES = 16  # for one text, which any number of sources may hold


class Earlier:
    """A source as it was before a write, whose documents another source may now have."""

    def __init__(self, contents: StoredContents) -> None:
        self.contents, self.source = contents, contents.source
        self.has_heir = False

    @cached_property
    def _keys(self) -> DocumentKeys:
        """Return its documents' keys, in order of their tokens' hashes."""
        keys = DocumentKeys.of(self.contents)
        return keys.where(keys.exact.argsort(kind="stable"))

    @cached_property
    def texts(self) -> Array:
        """Return the distinct hashes of its documents' tokens, sorted."""
        return np.unique(self._keys.exact)

    @cached_property
    def _is_free(self) -> Array:
        return np.ones(len(self._keys.exact), bool)

    def claim(self, arrival: "Pairing", wanted: Array, once: bool) -> tuple[Array, Array]:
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


class Pairing:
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


class Lineage:
    """The sources that a write drops or replaces, any of which may have been renamed or split."""

    def __init__(self, before: Snapshot, dropped: Iterable[Entry], replaced: Iterable[Entry]):
        self._before = before
        self._dropped = {source.key for source in dropped}
        self._leaving = self._dropped | {source.key for source in replaced}

    @cached_property
    def _sources(self) -> dict[tuple[str, str], Earlier]:
        found = (each for each in entries(self._before) if each.rows == each.documents > 0)
        return {each.key: Earlier(StoredContents(self._before, each)) for each in found}

    @cached_property
    def _index(self) -> tuple[list[Earlier], Array, Array]:
        """Return the leaving sources, the sorted hashes of their documents, and whose each is."""
        sources = [each for key, each in self._sources.items() if key in self._leaving]
        hashes = [
            _hash_of_whole(each.source) if each.source.rows == 1 else each.texts for each in sources
        ]
        texts = np.concatenate([NO_HASHES, *hashes])
        order = texts.argsort(kind="stable")
        return sources, texts[order], np.repeat(np.arange(len(sources)), [*map(len, hashes)])[order]

    def may_precede(self, entry: Entry) -> bool:
        """Return whether any other source is leaving."""
        return len(self._leaving) > (entry.key in self._leaving)

    def trace(self, entry: Entry, pairing: Pairing, evidence: Array) -> None:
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
        self, entry: Entry, pairing: Pairing, doubtful: Array, owners: Array
    ) -> Array:
        """Return a mask of the `doubtful` documents that the source's original holds.

        That is a source which stays, and has its name, one of the hashed names in `owners`, or all
        its documents. Without them the copy would differ from it, and so count a second time.
        """
        held, names = np.zeros(len(doubtful), bool), set(owners.tolist())
        originals = [e for name in {name_hash(entry.name), *names} for e in self._by_name[name]]
        if not doubtful.all() and names.isdisjoint(self._dropped_names):
            originals += self._duplicates(entry, pairing)
        for earlier in dict.fromkeys(originals):
            if earlier.source.key not in self._leaving:
                held[earlier.claim(pairing, doubtful & ~held, once=False)[0]] = True
        return held

    def _duplicates(self, entry: Entry, pairing: Pairing) -> Iterator[Earlier]:
        """Yield the sources that have the same tokens and fields as an arrival."""
        for earlier in self._by_text[entry.sha256][:_MOST_CANDIDATES]:
            if np.array_equal(DocumentKeys.of(earlier.contents).fields, pairing.keys.fields):
                yield earlier

    @cached_property
    def _dropped_names(self) -> set[int]:
        return {name_hash(name) for name, _ in self._dropped}

    @cached_property
    def _by_name(self) -> dict[object, list[Earlier]]:
        return self._grouped(lambda source: name_hash(source.name))

    @cached_property
    def _by_text(self) -> dict[object, list[Earlier]]:
        return self._grouped(lambda source: source.sha256)

    def _grouped(self, key: Callable[[Entry], object]) -> dict[object, list[Earlier]]:
        groups = defaultdict(list)
        for earlier in self._sources.values():
            groups[key(earlier.source)].append(earlier)
        return groups


def _hash_of_whole(source: Entry) -> Array:
    """Return the hash of a source's only document, which is the start of its text's."""
    return np.frombuffer(bytes.fromhex(source.sha256[:16]), "<i8")
