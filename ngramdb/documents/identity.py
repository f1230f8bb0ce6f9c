"""Recognising sentences and documents by hashes of their tokens, wherever they have moved to."""

import hashlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.documents.contents import Contents
from ngramdb.documents.cutting import chunks_of
from ngramdb.documents.rows import crcs
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.tokenizer import Tokenizer

UNPAIRED = -1
NO_HASHES = np.empty(0, np.int64)

_ODD_MULTIPLIER = 0x1E3779B97F4A7C15

# The keys that must be equal in each round of pairing documents.
_ROUNDS = ["exact fields", "exact"]
_LOOSE_ROUNDS = ["exact fields numbers", "exact fields", "loose fields", "exact", "loose"]


def span_hashes(
    chunks: Iterable[Chunk], sentences: Array | None, respell: Callable[[bytes], bytes] = bytes
) -> Array:
    """Return a hash of each span of some text, as two rows of 64 bits.

    `sentences` is the number of sentences in each span, and the last span takes all that is left.
    With None, each finished sentence is a span. `respell` is applied to the spans' `Chunk.text`.
    """
    ends = None if sentences is None else np.cumsum(sentences[:-1], dtype=np.int64)
    digests, running = bytearray(), hashlib.sha256()
    done = 0
    for chunk in chunks:
        text = chunk.text()
        stops = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
        cuts = stops[1:]
        if ends is not None:
            last = ends.searchsorted(done + len(cuts), "right")
            cuts = stops.take(ends[len(digests) // 16 : last] - done)
        start, done = 0, done + len(stops) - 1
        for stop in cuts.tolist():
            running.update(respell(text[start:stop]))
            digests += running.digest()[:16]
            running, start = hashlib.sha256(), stop
        running.update(respell(text[start:]))
    if sentences is not None:
        digests += running.digest()[:16] * (len(sentences) - len(digests) // 16)
    return np.frombuffer(digests, "<i8").reshape(-1, 2).T


def withheld_hashes(contents: Contents, chosen: Array, tokenizer: Tokenizer) -> Array:
    """Return the hash by which each chosen document is kept out once it has been removed.

    It ignores letter case and white space, so it outlasts another way of splitting the text.
    Stores hold these hashes, so the recipe must never change.
    """

    def folded(text: bytes) -> bytes:
        return tokenizer.unspaced(text.decode()).casefold().encode()

    sentences = contents.layout.sentences[chosen]
    return np.array(span_hashes(chunks_of(contents, chosen), sentences, folded)[0])


def equal_pairs(old: Array, new: Array) -> tuple[Array, Array]:
    """Return the indices that pair each value's k-th occurrence in `old` with its k-th in `new`."""
    old_order, new_order = np.argsort(old, kind="stable"), np.argsort(new, kind="stable")
    old, new = old.take(old_order), new.take(new_order)
    places = old.searchsorted(new) + np.arange(len(new)) - new.searchsorted(new)
    found = places < len(old)
    found[found] = old.take(places[found]) == new[found]
    return old_order.take(places[found]), new_order[found]


class DocumentKeys(NamedTuple):
    """What some documents are recognised by, with a value in each array for each document."""

    exact: Array  # a hash of its tokens
    loose: Array  # its withheld hash if that is on the list, and otherwise `exact`
    fields: Array  # a hash of its fields
    numbers: Array

    @staticmethod
    def of(contents: Contents, withheld: Array, tokenizer: Tokenizer) -> "DocumentKeys":
        """Return the keys of a source's documents, given the list of withheld hashes."""
        layout = contents.layout
        exact = loose = span_hashes(map(Chunk.unpack, contents.chunks), layout.sentences)[0].copy()
        if len(withheld):
            hashes = withheld_hashes(contents, layout.mask(None), tokenizer)
            loose = np.where(np.isin(hashes, withheld), hashes, exact)
        fields = np.concatenate([NO_HASHES, *(crcs(rows.fields) for rows in contents.rows())])
        return DocumentKeys(exact, loose, fields, layout.numbers)

    @staticmethod
    def join(parts: Iterable["DocumentKeys"]) -> "DocumentKeys":
        """Return the keys of several sources as one."""
        return DocumentKeys(*map(np.concatenate, zip([NO_HASHES] * 4, *parts, strict=True)))

    def where(self, mask: Array) -> "DocumentKeys":
        """Return the keys of the documents that a mask picks."""
        return DocumentKeys(*(keys[mask] for keys in self))


def partners(old: DocumentKeys, new: DocumentKeys, by_fields: bool, loosely: bool) -> Array:
    """Return for each new document the index of the old one that it is, or UNPAIRED.

    Among equal texts the likeliest pairs are made first, so that a removed row is not taken for
    another person's row with the same text. Pair them `loosely` if any documents are withheld.
    """
    rounds = [names.split() for names in (_LOOSE_ROUNDS if loosely else _ROUNDS)]
    found = np.full(len(new.exact), UNPAIRED)
    is_free = np.ones(len(old.exact), bool)
    for names in rounds:
        names = [name for name in names if by_fields or name != "fields"]
        olds, news = np.flatnonzero(is_free), np.flatnonzero(found == UNPAIRED)
        in_old, in_new = equal_pairs(_combined(old, names, olds), _combined(new, names, news))
        found[news[in_new]], is_free[olds[in_old]] = olds[in_old], False
    return found


def _combined(keys: DocumentKeys, names: list[str], places: Array) -> Array:
    """Return one hash of the named keys for each of the documents at some places."""
    combined = np.zeros(len(places), np.int64)
    for name in names:
        combined = combined * _ODD_MULTIPLIER + getattr(keys, name).take(places)
    return combined
