"""Recognising sentences and documents by hashes of their tokens, wherever they have moved to."""

import hashlib
import json
import re
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array, ranges
from ngramdb.documents.contents import NO_FIELDS, Contents, bounds, crcs
from ngramdb.documents.texts import SourceText, token_texts
from ngramdb.files.records import escaped
from ngramdb.settings import Settings
from ngramdb.text import tokenizer_of
from ngramdb.text.chunks import END, Chunk
from ngramdb.text.normalizing import plainest

UNPAIRED = -1
NO_HASHES = np.empty(0, np.int64)
(NO_FIELDS_HASH,) = crcs([NO_FIELDS])

_ODD_MULTIPLIER = 0x1E3779B97F4A7C15
_SAMPLE_SIZE = 256
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
_LOWER_CASE = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_SHORT = 2000  # bytes
_WORD_START = re.compile(rb" (?=[a-z])")  # where no two characters combine
_SPACES = bytes(code for code in range(128) if chr(code).isspace())


def span_hashes(texts: Iterable[bytes], sentences: Array | None) -> Array:
    """Return a hash of each span in some `Chunk.text`s, as two rows of 64 bits.

    `sentences` is the number of sentences in each span, and the last span takes all that is left.
    With None, each finished sentence is a span.
    """
    hasher = _Hasher()
    for pieces in _pieces(texts, sentences):
        hasher.add(pieces)
    return hasher.hashes(sentences)


def _pieces(texts: Iterable[bytes], sentences: Array | None) -> Iterator[list[bytes]]:
    """Yield the text of each chunk, cut where spans end. Its last piece goes on in the next."""
    if sentences is not None and len(sentences) == 1:  # as for each of many small files
        yield from ([text] for text in texts)
        return
    ends, done = None if sentences is None else np.cumsum(sentences[:-1], dtype=np.int64), 0
    for text in texts:
        cuts = stops = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
        if ends is not None:
            cuts = np.append(0, stops.take(ends[: ends.searchsorted(done + len(stops))] - done))
            ends = ends[len(cuts) - 1 :]
        done += len(stops) - 1
        yield [text[start:stop] for start, stop in pairwise([*cuts.tolist(), len(text)])]


class _Hasher:
    """Hashes spans that come as `_pieces`. It can go on from where another has got to."""

    def __init__(self, other: "_Hasher | None" = None) -> None:
        self._digests: bytearray = other._digests.copy() if other else bytearray()
        self._running: Any = other._running.copy() if other else hashlib.sha256()

    def add(self, pieces: list[bytes]) -> None:
        self._running.update(pieces[0])
        if len(pieces) > 1:
            spans = self._running, *map(hashlib.sha256, pieces[1:-1])
            self._digests += b"".join([span.digest()[:16] for span in spans])
            self._running = hashlib.sha256(pieces[-1])

    def hashes(self, sentences: Array | None) -> Array:
        """Return what `span_hashes` does."""
        unfinished = 0 if sentences is None else len(sentences) - len(self._digests) // 16
        self._digests += self._running.digest()[:16] * unfinished
        return np.frombuffer(self._digests, "<i8").reshape(-1, 2).T


def exact_hashes(contents: Contents, sha256: str) -> Array:
    """Return a hash of each document's tokens, given that of the source's whole text."""
    if len(contents.layout) == 1:
        return hash_of_whole(sha256)
    return np.array(span_hashes(token_texts(contents), contents.layout.sentences)[0])


def hash_of_whole(sha256: str) -> Array:
    """Return the `exact_hashes` of a source that has one document."""
    return np.frombuffer(bytes.fromhex(sha256[:16]), "<i8")


def text_hashes(
    contents: Contents, chosen: Array | None, settings: Settings, jobs: int = 1
) -> Array:
    """Return hashes of the text of some documents or of all, by which a removed one is kept out.

    They ignore letter case and white space. The first row is of the characters that the tokens
    spell. The last is of the `plainest` form of the text, which is the same under any settings. It
    is often the only one. Stores hold these hashes, so their recipes must never change.
    """
    sentences = contents.layout.sentences[slice(None) if chosen is None else chosen]
    hashes = _spelled_hashes(token_texts(contents, chosen, jobs), sentences, settings)
    if contents.wording and (settings.fixed_vocab or settings.tokenizer_data):  # tokens lose some
        layout, text, plain = contents.layout, SourceText(contents), hashes[-1].copy()
        places = np.arange(len(layout)) if chosen is None else np.flatnonzero(chosen)
        for n in np.flatnonzero(layout.sizes[places]).tolist():
            running = hashlib.sha256()
            for part in text.wording(*layout.wording_bounds[places[n] : places[n] + 2].tolist()):
                running.update(plainest(part).encode())
            plain[n] = int.from_bytes(running.digest()[:8], "little", signed=True)
        return np.vstack([hashes, plain])
    return hashes


def escaped_hashes(contents: Contents, settings: Settings) -> Array:
    """Return text hashes with an apostrophe before each formula, as format 3 read such cells."""
    sentences = contents.layout.sentences
    pieces = _pieces(token_texts(contents), sentences)
    texts = ("".join(escaped(piece.decode()) for piece in own).encode() for own in pieces)
    return _spelled_hashes(texts, sentences, settings)[:1]


def start_hashes(contents: Contents, settings: Settings) -> Array:
    """Return the plainest text hash of a source's first sentence, its first two, and so on."""
    tokenizer, running, digests = tokenizer_of(settings), hashlib.sha256(), bytearray()
    for text in token_texts(contents):
        for sentence in text.decode().split("\n"):
            running.update(plainest(tokenizer.unspaced(sentence)).encode())
            digests += running.digest()[:8]
    return np.frombuffer(digests, "<i8")


def long_sentence_hashes(contents: Contents, settings: Settings, least: int) -> Array:
    """Return the `text_hashes` of a source's sentences that have at least so many tokens."""
    is_end = [chunk.indices == END for chunk in map(Chunk.unpack, contents.chunks)]
    sizes = np.diff(np.flatnonzero(np.concatenate([NO_HASHES, *is_end])), prepend=-1) - 1
    return _spelled_hashes(token_texts(contents), None, settings)[:, sizes >= least]


def _spelled_hashes(texts: Iterable[bytes], sentences: Array | None, settings: Settings) -> Array:
    """Return hashes of what each span's tokens spell, and of its plainest form if that differs."""
    tokenizer, has_pieces = tokenizer_of(settings), bool(settings.tokenizer_data)
    first, second, space = _Hasher(), None, (tokenizer.space_token or "").encode()

    def spellings(text: bytes) -> tuple[bytes, bytes]:
        """Return what some tokens spell: case-folded, and in its plainest form."""
        if not has_pieces and text.isascii() and b"\x1a" not in text:
            folded = (text.replace(space, b"") if space else text).translate(_LOWER_CASE, _SPACES)
            return folded, folded
        # Halving a long text spares most of an English one the slow way.
        if (
            not has_pieces
            and len(text) > _SHORT
            and (cut := _WORD_START.search(text, len(text) // 2))
        ):
            left, right = spellings(text[: cut.end()]), spellings(text[cut.end() :])
            return left[0] + right[0], left[1] + right[1]
        spelled = tokenizer.unspaced(text.decode())
        return spelled.casefold().encode(), plainest(spelled).encode()

    for pieces in _pieces(texts, sentences):
        folded, plain = map(list, zip(*map(spellings, pieces), strict=True))
        if second or plain != folded:
            second = second or _Hasher(first)
            second.add(plain)
        first.add(folded)
    hashes = first.hashes(sentences)[:1]
    return np.vstack([hashes, second.hashes(sentences)[0]]) if second else hashes


def field_hashes(fields: Iterable[str]) -> Array:
    """Return a hash of each document's fields."""
    return np.fromiter(crcs(fields), np.int64)


def plain_field_hashes(fields: Iterable[str], names: frozenset[str] | None = None) -> Array:
    """Return a hash of each document's fields that ignores their order, case and types.

    If some case-folded `names` are given, it ignores the other fields too.
    """
    return field_hashes(map(_plain_fields, fields, repeat(names)))


@lru_cache(256)
def _plain_fields(fields: str, names: frozenset[str] | None) -> str:
    with suppress(ValueError, AttributeError):  # `check` reports damaged ones
        pairs = sorted(
            (name.casefold(), _plain_value(str(value)))
            for name, value in json.loads(fields).items()
            if value not in (None, "") and (names is None or name.casefold() in names)
        )
        return json.dumps(dict(pairs))
    return fields


def _plain_value(text: str) -> str:
    return text.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(text) else text.casefold()


def row_hashes(texts: Array, fields: Array) -> Array:
    """Return a hash of each document's text and fields together, given a hash of each."""
    return np.asarray(texts * _ODD_MULTIPLIER + fields)


def among(hashes: Array, listed: Array) -> Array:
    """Return a mask of the hashes that are in a sorted list."""
    if not len(listed):
        return np.zeros(hashes.shape, bool)
    return np.asarray(listed.take(listed.searchsorted(hashes), mode="clip") == hashes)


def places_of(listed: Array, hashes: Array) -> Array:
    """Return every index at which a sorted list has one of some distinct hashes."""
    starts = listed.searchsorted(hashes)
    return ranges(starts, listed.searchsorted(hashes, "right") - starts)


class TextSample(NamedTuple):
    """The distinct text hashes of some of a source's documents, and how many it had in all."""

    texts: Array
    documents: int

    def stands_for(self, texts: Array) -> bool:
        """Return whether a source with some distinct, sorted hashes has changed little since."""
        return 4 * self.documents > 3 * len(texts) and among(self.texts, texts).mean() > 0.75


def sampled(documents: int) -> Array:
    """Return the indices of the documents that make a source's sample, which are evenly spread."""
    size = min(documents, _SAMPLE_SIZE)
    return np.arange(size) * documents // max(size, 1)


def sample_of(parts: Sequence[Contents], settings: Settings, jobs: int) -> TextSample:
    """Return a sample of a file, given its source for each label."""
    edges = bounds([len(part.layout) for part in parts])
    chosen, texts = sampled(int(edges[-1])), [NO_HASHES]
    for part, start, stop in zip(parts, edges, edges[1:], strict=False):
        if len(own := chosen[(chosen >= start) & (chosen < stop)] - start):
            mask = np.isin(np.arange(stop - start), own)
            texts.append(text_hashes(part, mask, settings, jobs)[-1])
    return TextSample(np.unique(np.concatenate(texts)), int(edges[-1]))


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
    loose: Array  # a hash of its text if that was removed somewhere, and otherwise `exact`
    fields: Array  # a hash of its fields
    numbers: Array
    is_removed_row: Array  # whether a removed document had its text and its fields

    @staticmethod
    def of(contents: Contents, sha256: str) -> "DocumentKeys":
        """Return the keys of a source's documents, as if nothing had been removed."""
        exact, fields = exact_hashes(contents, sha256), field_hashes(contents.fields())
        numbers = contents.layout.numbers
        return DocumentKeys(exact, exact, fields, numbers, np.zeros(len(exact), bool))

    def where(self, chosen: Array) -> "DocumentKeys":
        """Return the keys of the documents that a mask or some indices pick."""
        return DocumentKeys(*(keys[chosen] for keys in self))


def partners(old: DocumentKeys, new: DocumentKeys, by_fields: bool) -> Array:
    """Return for each new document the index of the old one that it is, or UNPAIRED.

    Several documents may have one text, so pairs are made in rounds, the most alike first. A row
    that has the text and the fields of a removed one is never taken for a row with other fields.
    """
    found, is_free = np.full(len(new.exact), UNPAIRED), np.ones(len(old.exact), bool)

    def pair(key: Callable[[DocumentKeys], Array], allowed: Array | bool = True) -> None:
        if not is_free.any() or (found != UNPAIRED).all():
            return
        olds, news = np.flatnonzero(is_free), np.flatnonzero((found == UNPAIRED) & allowed)
        in_old, in_new = equal_pairs(key(old).take(olds), key(new).take(news))
        found[news[in_new]], is_free[olds[in_old]] = olds[in_old], False

    def exact_row(keys: DocumentKeys) -> Array:
        return row_hashes(keys.exact, keys.fields) if by_fields else keys.exact

    # Of two equal rows, the one in the same place is the one that stayed.
    pair(lambda keys: row_hashes(exact_row(keys), keys.numbers))
    pair(exact_row)
    may_differ: Array | bool = True
    if by_fields:
        pair(lambda keys: row_hashes(keys.loose, keys.fields))
        may_differ = ~new.is_removed_row
        pair(lambda keys: row_hashes(keys.exact, keys.numbers), may_differ)
        pair(lambda keys: keys.exact, may_differ)
    pair(lambda keys: keys.loose, may_differ)
    return found
