"""The rules that keep removed documents out of a store, wherever they arrive from.

A removed text is barred from its own source, and from any that holds most of that source's texts.
Elsewhere it must be long, and have that document's fields or none.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.db.sources import Entry, field_name_sets
from ngramdb.db.transaction import Transaction
from ngramdb.db.withheld import Marks, WithheldTables, name_hash
from ngramdb.documents.contents import Contents
from ngramdb.documents.identity import (
    NO_FIELDS_HASH,
    NO_HASHES,
    TextSample,
    among,
    field_hashes,
    long_sentence_hashes,
    places_of,
    plain_field_hashes,
    row_hashes,
    sampled,
    start_hashes,
)
from ngramdb.errors import SourceError, option

_LONG_TEXT = 8  # tokens; people write shorter texts alike by chance
_FEW_LOOKUPS = 2_000  # beyond these, reading all the marks is quicker


@dataclass(frozen=True, slots=True)
class Bar:
    """The documents of an arriving source that are removed ones, unless the store holds them.

    Attributes:
        texts: The text hashes of all its documents.
        barred: A mask of the removed ones.
        is_own: A mask of those whose text was removed from this very source.
        is_same_row: A mask of those that have a removed document's fields too.
        marks: The marks that bar them.
        fields: Their `plain_field_hashes`, and 0 for the other documents.
        has_grown: Whether it is a text file that starts with a removed one.
    """

    texts: Array
    barred: Array
    is_own: Array
    is_same_row: Array
    marks: Marks
    fields: Array
    has_grown: Any = False

    def only_own(self) -> "Bar | None":
        """Return the part of this that comes from the source's own removals, or None."""
        return replace(self, barred=self.is_own) if self.is_own.any() else None


class Screen:
    """Applies a store's marks to the sources of one write. It `exists` if there are any."""

    def __init__(self, transaction: Transaction) -> None:
        self._tables, self._settings = WithheldTables(transaction), transaction.settings
        self.exists = self._tables.exist()
        self._transaction = transaction
        self._waived = NO_HASHES
        self._lookups, self._has_readmitted = 0, False
        self._in_parts: Array | None = NO_HASHES  # the sources to expect parts of; None for any

    def expect_parts_of(self, names: Iterable[str]) -> None:
        """Take a file that mostly comes from one of these sources for a part of it."""
        if self.exists and self._in_parts is not None:
            self._in_parts = np.sort(np.fromiter(map(name_hash, names), np.int64))

    def expect_store(self, removals: Array) -> None:
        """Prepare for the sources of a store, which may be earlier and shorter states of ours.

        Its own `removals` are ignored, since it holds all of its text by right.
        """
        self._waived, self._in_parts = np.sort(removals), None
        self.exists = not among(self._marks.removal, self._waived).all()

    @cached_property
    def _marks(self) -> Marks:
        return self._tables.marks()

    @cached_property
    def _field_names(self) -> set[frozenset[str]]:
        return field_name_sets(self._transaction)

    @cached_property
    def _by_source(self) -> tuple[Array, Array]:
        """Return the marks' sources in order, and the index of each one's mark."""
        order = self._marks.source.argsort()
        return self._marks.source[order], order

    def _applying(self, places: Array) -> Marks:
        marks = self._marks.where(places)
        return marks.where(~among(marks.removal, self._waived))

    def _marks_of(self, source: int) -> Marks:
        """Return the marks that apply, of the documents that were removed from one source."""
        sources, order = self._by_source
        return self._applying(order[places_of(sources, np.array([source]))])

    def lost_any(self, name: str) -> bool:
        """Return whether any document was removed from a source of this name."""
        return self.exists and self._tables.has_source(name_hash(name))

    def may_bar(self, entry: Entry, texts: Array) -> bool:
        """Return False if a source surely has no removed document, which is quick to tell."""
        self._lookups += texts.shape[1]
        if self._lookups < _FEW_LOOKUPS:
            is_banned = entry.is_whole and self.lost_any(entry.name)
            return is_banned or self._tables.has_text(texts.ravel())
        if entry.is_whole and name_hash(entry.name) in self._sources:
            return True
        return bool(np.count_nonzero(among(np.sort(texts, None), self._marks.text)))

    @cached_property
    def _sources(self) -> set[int]:
        return set(np.unique(self._marks.source).tolist())

    def bar(
        self, entry: Entry, contents: Contents, texts: Array, in_file: Array, held: Array
    ) -> Bar | None:
        """Return which of a source's documents are barred, or None if none is.

        `texts` are their text hashes. `in_file` are the sorted ones of its whole file, and `held`
        those that the store has under its name.
        """
        source = name_hash(entry.name)
        marks = self._applying(places_of(self._marks.text, np.unique(texts)))
        suspects = np.asarray(among(texts, marks.text).any(axis=0))
        fields = np.zeros((2, len(suspects)), np.int64)  # older marks have the second kind
        fields[0, suspects] = plain_field_hashes(compress(contents.fields(), suspects))
        fields[1, suspects] = field_hashes(compress(contents.fields(), suspects))

        def has_text(chosen: Array) -> Array:
            return np.asarray(among(texts, marks.text[chosen]).any(axis=0))

        removed = np.sort(row_hashes(marks.text, marks.fields))
        is_same_row = np.asarray(among(row_hashes(texts[:, None], fields), removed).any((0, 1)))
        if entry.is_whole and not len(held) and len((own := self._marks_of(source)).text):
            # A file that was removed may change in any way. A copy is known by how it starts.
            is_start = among(own.text, np.unique(start_hashes(contents, self._settings)))
            if own.is_direct.any() or is_start.any():
                everything = np.ones(len(suspects), bool)
                return Bar(
                    texts, everything, everything, is_same_row, own, fields[0], is_start.any()
                )
        if not suspects.any():
            return None
        of_copied, of_related = self._of_sources_in(in_file, np.setdiff1d(in_file, held), marks)
        is_own = marks.source == source
        by_text = is_own | of_copied
        is_long = contents.layout.words >= _LONG_TEXT
        is_alike = is_same_row | (suspects & (fields[0] == NO_FIELDS_HASH))
        has_barred_text = has_text(by_text)
        elsewhere = has_text(of_related) & (is_long | is_alike)
        elsewhere |= is_long & (is_alike | has_text(marks.fields == NO_FIELDS_HASH))
        if (doubtful := suspects & is_long & ~elsewhere & ~has_barred_text).any():
            # Its table may be read with more of its columns kept than the removed row's was.
            whole = list(compress(contents.fields(), doubtful))
            for names in self._field_names:
                fewer = plain_field_hashes(whole, names)
                elsewhere[doubtful] |= among(row_hashes(texts[:, doubtful], fewer), removed).any(0)
        barred = has_barred_text | elsewhere
        barring = by_text | among(marks.text, np.unique(texts[:, elsewhere & ~has_barred_text]))
        if not barred.any():
            return None
        return Bar(texts, barred, has_text(is_own), is_same_row, marks.where(barring), fields[0])

    @cached_property
    def _samples(self) -> tuple[Array, Array, Array]:
        """Return the sampled texts in order, the index of each one's sample, and their figures.

        Those are three rows: each sample's source, its size, and the source's documents.
        """
        listed = [(owner, each) for owner, own in self._tables.samples().items() for each in own]
        rows = [(owner, len(each.texts), each.documents) for owner, each in listed]
        figures = np.array(rows, np.int64).reshape(-1, 3).T
        texts = np.concatenate([NO_HASHES, *(each.texts for _, each in listed)])
        order = texts.argsort()
        return texts[order], np.repeat(np.arange(len(listed)), figures[1])[order], figures

    def _of_sources_in(self, in_file: Array, new: Array, marks: Marks) -> tuple[Array, Array]:
        """Return masks of the marks whose source a file is a copy of, and may be related to.

        A copy has most of the source's texts. That is a weak sign if the source has only one. So
        is a file whose `new` texts mostly come from a source.
        """
        texts, samples, (sources, sizes, documents) = self._samples
        shared, brought = (
            np.bincount(samples[places_of(texts, own)], minlength=len(sizes))
            for own in (in_file, new)
        )
        has_most = 2 * shared > sizes
        is_part = (brought > 1) & (2 * brought * documents > len(new) * sizes)
        if self._in_parts is not None:
            is_part[is_part] = among(sources[is_part], self._in_parts)
        copied, related = sources[has_most & (sizes > 1)], sources[has_most | is_part]
        return np.isin(marks.source, copied), np.isin(marks.source, related)

    def require_divided(self, entry: Entry, contents: Contents) -> None:
        """Raise SourceError if a source that doesn't know its documents may hold removed ones."""
        texts = np.unique(long_sentence_hashes(contents, self._settings, _LONG_TEXT))
        found = self._applying(places_of(self._marks.text, texts))
        if len(found.text) or len(self._marks_of(name_hash(entry.name)).text):
            raise SourceError(
                f"removed documents would come back with {entry.name}, which an older format kept "
                "as one piece, so nothing was written; sync it in a copy of the other store first, "
                f"or pass {option('readmit', True)}"
            )

    def keep_out(self, entry: Entry, in_file: Array, bar: Bar, left_out: Array) -> None:
        """Note that a source had removed documents, so that it and its copies keep barring them."""
        source, marks, texts = name_hash(entry.name), bar.marks, bar.texts
        if bar.has_grown:
            grown = Marks(texts[:, 0], bar.fields, source, marks.removal[0], is_direct=0)
            self._tables.add(grown, only_new=True)
        marks = marks.where(among(marks.text, np.unique(texts[:, left_out & ~bar.is_own])))
        _, firsts = np.unique(row_hashes(marks.text, marks.fields), return_index=True)
        self._tables.add(marks.where(firsts)._replace(source=source, is_direct=0), only_new=True)
        earlier = self._tables.samples(source)[source]
        if not any(sample.stands_for(in_file) for sample in earlier):
            self._tables.add_samples(
                source, [TextSample(in_file[sampled(len(in_file))], len(in_file))]
            )

    def readmit(self, entry: Entry, bar: Bar, returning: Array) -> None:
        """Forget that some documents were removed. Another's document with their text stays out."""
        marks, texts = bar.marks, bar.texts[:, returning]
        if not (entry.is_whole and bar.is_own.all()):
            marks = marks.where(among(marks.text, np.unique(texts)))
            rows = np.unique(row_hashes(texts, bar.fields[returning]))
            is_theirs = among(row_hashes(marks.text, marks.fields), rows)
            marks = marks.where(is_theirs | ~among(marks.text, np.unique(marks.text[is_theirs])))
        if not self._has_readmitted:
            self._tables.read_shortened_again()
            self._has_readmitted = True
        # Copies of the source were given marks of the same removal.
        alike = self._marks.where(places_of(self._marks.text, np.unique(marks.text)))

        def identities(of: Marks) -> Array:
            return row_hashes(row_hashes(of.text, of.fields), of.removal)

        self._tables.forget(alike.where(np.isin(identities(alike), identities(marks))))
