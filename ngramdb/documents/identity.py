"""Recognising sentences and documents by hashes of their tokens, wherever they have moved to."""

import hashlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.documents.contents import Contents
from ngramdb.documents.cutting import chunks_of
from ngramdb.documents.rows import DocumentRows, crcs
from ngramdb.tokens.chunks import Chunk
from ngramdb.tokens.tokenizer import Tokenizer

UNPAIRED = -1
NO_HASHES = np.empty(0, np.int64)

_ODD_MULTIPLIER = 0x1E3779B97F4A7C15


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


def exact_hashes(contents: Contents) -> Array:
    """Return a hash of each document's tokens."""
    return np.array(span_hashes(map(Chunk.unpack, contents.chunks), contents.layout.sentences)[0])


def text_hashes(contents: Contents, chosen: Array, tokenizer: Tokenizer) -> Array:
    """Return a hash of each chosen document's text, by which it is kept out once it is removed.

    It ignores letter case and white space, so it outlasts another way of splitting the text.
    Stores hold these hashes, and those of `row_hashes`, so their recipes must never change.
    """

    def folded(text: bytes) -> bytes:
        return tokenizer.unspaced(text.decode()).casefold().encode()

    sentences = contents.layout.sentences[chosen]
    return np.array(span_hashes(chunks_of(contents, chosen), sentences, folded)[0])


def field_hashes(documents: Iterable[DocumentRows]) -> Array:
    """Return a hash of each document's fields."""
    return np.fromiter(crcs(fields for rows in documents for fields in rows.fields), np.int64)


def row_hashes(texts: Array, fields: Array) -> Array:
    """Return a hash of each document's text and fields together, given a hash of each."""
    return np.asarray(texts * _ODD_MULTIPLIER + fields)


def among(hashes: Array, listed: Array) -> Array:
    """Return a mask of the hashes that are in a sorted list."""
    if not len(listed):
        return np.zeros(len(hashes), bool)
    return np.asarray(listed.take(listed.searchsorted(hashes), mode="clip") == hashes)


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
    loose: Array  # its text hash if that is withheld, and otherwise `exact`
    fields: Array  # a hash of its fields
    numbers: Array

    @staticmethod
    def of(contents: Contents, withheld: Array, tokenizer: Tokenizer) -> "DocumentKeys":
        """Return the keys of a source's documents, given the sorted withheld hashes."""
        layout = contents.layout
        exact = loose = exact_hashes(contents)
        if len(withheld):
            hashes = text_hashes(contents, layout.mask(None), tokenizer)
            loose = np.where(among(hashes, withheld), hashes, exact)
        return DocumentKeys(exact, loose, field_hashes(contents.rows()), layout.numbers)

    @staticmethod
    def join(parts: Iterable["DocumentKeys"]) -> "DocumentKeys":
        """Return the keys of several sources as one."""
        return DocumentKeys(*map(np.concatenate, zip([NO_HASHES] * 4, *parts, strict=True)))

    def where(self, chosen: Array) -> "DocumentKeys":
        """Return the keys of the documents that a mask or some indices pick."""
        return DocumentKeys(*(keys[chosen] for keys in self))


def partners(old: DocumentKeys, new: DocumentKeys, withheld: Array, by_fields: bool) -> Array:
    """Return for each new document the index of the old one that it is, or UNPAIRED.

    Several documents may have one text, so pairs are made in rounds, the most alike first. A row
    that has the text and the fields of a removed one is never taken for a row with other fields.
    """
    found, is_free = np.full(len(new.exact), UNPAIRED), np.ones(len(old.exact), bool)

    def pair(key: Callable[[DocumentKeys], Array], allowed: Array | bool = True) -> None:
        olds, news = np.flatnonzero(is_free), np.flatnonzero((found == UNPAIRED) & allowed)
        in_old, in_new = equal_pairs(key(old).take(olds), key(new).take(news))
        found[news[in_new]], is_free[olds[in_old]] = olds[in_old], False

    def exact_row(keys: DocumentKeys) -> Array:
        return row_hashes(keys.exact, keys.fields) if by_fields else keys.exact

    if len(withheld):  # of two equal rows, the one in the same place is the one that stayed
        pair(lambda keys: row_hashes(exact_row(keys), keys.numbers))
    pair(exact_row)
    may_differ: Array | bool = True
    if len(withheld) and by_fields:
        pair(lambda keys: row_hashes(keys.loose, keys.fields))
        may_differ = ~among(row_hashes(new.loose, new.fields), withheld)
        pair(lambda keys: row_hashes(keys.exact, keys.numbers), may_differ)
    pair(lambda keys: keys.exact, may_differ)
    if len(withheld):
        pair(lambda keys: keys.loose, may_differ)
    return found
