"""The chunk: a bounded piece of tokenised text or of a count file, as a store keeps it."""

import hashlib
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice, pairwise
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import DamageError
from ngramdb.text.byte_arrays import TextPool
from ngramdb.text.symbols import STOP, UNKNOWN

END = 0  # the index that ends a sentence, or a row of a count file

FEW_TOKENS = 400  # for so few, plain Python is quicker than calls into numpy

_HEADER = struct.Struct("<BII")  # bytes per index, number of indices, number of counts
_INDEX_TYPES = {width: np.dtype(f"<u{width}") for width in (1, 2, 4)}
_MAX_UNPACKED_BYTES = 1 << 28
_WORTH_PACKING = 200  # bytes; Huffman's tables take what they would save on fewer


@dataclass(slots=True)
class Chunk:
    """A run of tokens, as indices into its own token list, which starts with `</s>` for END.

    A chunk needs no store to be read, so workers can build it and stores can exchange it. It may
    stop in mid-sentence.
    """

    tokens: list[str]
    indices: Array
    counts: Array | None = None  # for a count file, one per row

    @staticmethod
    def of_counts(rows: Sequence[tuple[Sequence[str], int]]) -> "Chunk":
        """Return the chunk of a count file that lists these n-grams with their counts."""
        index = {"": END}  # the empty token ends a row, since here </s> is part of an n-gram
        tokens = (token for ngram, _ in rows for token in (*ngram, ""))
        indices = np.array([index.setdefault(token, len(index)) for token in tokens], np.int32)
        counts = np.array([count for _, count in rows], np.int64)
        return Chunk([STOP, *list(index)[1:]], indices, counts)

    @staticmethod
    def join(chunks: Sequence["Chunk"]) -> "Chunk":
        """Join chunks of text end to end. The result's list of tokens may have repeats."""
        if len(chunks) == 1:
            return chunks[0]
        tokens: list[str] = []
        offsets = []
        for chunk in chunks:
            offsets.append(len(tokens))
            tokens += chunk.tokens
        indices = np.concatenate([chunk.indices for chunk in chunks])
        shifts = np.repeat(offsets, [len(chunk.indices) for chunk in chunks])
        return Chunk(tokens, indices + shifts * (indices != END))

    def footprint(self) -> int:
        """Estimate the bytes of memory that the chunk takes while it is being counted."""
        return 32 * len(self.indices) + string_bytes(self.tokens)

    def restricted(self, vocabulary: frozenset[str] | None) -> "Chunk":
        """Return the chunk with every token outside a fixed vocabulary replaced by `<unk>`."""
        if vocabulary is None:
            return self
        tokens = [token if token in vocabulary else UNKNOWN for token in self.tokens]
        return Chunk(tokens, self.indices, self.counts)

    def where(self, mask: Array) -> "Chunk":
        """Return the tokens of a chunk of text that a mask picks, with no trace of the others."""
        indices = self.indices[mask]
        used = np.bincount(indices, minlength=len(self.tokens)) > 0
        used[END] = True
        return Chunk(list(compress(self.tokens, used.tolist())), (used.cumsum() - 1).take(indices))

    def divided(self, edges: Array) -> Iterator["Chunk"]:
        """Yield the stretches between some edges as chunks, each with only its own tokens."""
        bases = np.arange(len(edges)) * len(self.tokens)
        owners = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        keys = np.concatenate([bases[owners] + self.indices, bases + END])
        used, places = np.unique(keys, return_inverse=True)
        starts = used.searchsorted(bases)
        indices = places[: len(owners)] - starts[owners]
        tokens = list(map(self.tokens.__getitem__, (used % len(self.tokens)).tolist()))
        for own, span in zip(pairwise(starts.tolist()), pairwise(edges.tolist()), strict=True):
            yield Chunk(tokens[slice(*own)], indices[slice(*span)])

    def text(self) -> bytes:
        """Return the chunk as UTF-8, with a space after each token and a line feed for each END."""
        if len(self.indices) < FEW_TOKENS:
            tokens = self.tokens
            return "".join([f"{tokens[n]} " if n else "\n" for n in self.indices.tolist()]).encode()
        data = " ".join(["", *self.tokens[1:], ""]).encode()
        lengths = np.diff(np.flatnonzero(np.frombuffer(data, np.uint8) == ord(" ")), prepend=-1)
        return TextPool(b"\n" + data[1:], lengths).join(self.indices)

    def rows(self) -> list[tuple[Array, Array]]:
        """Return a count file's n-grams, as indices, and their counts: a pair for each order."""
        assert self.counts is not None
        ends = np.flatnonzero(self.indices == END)
        orders = np.diff(ends, prepend=-1) - 1
        return [
            (self.indices[ends[orders == n] + np.arange(-n, 0)[:, None]], self.counts[orders == n])
            for n in np.unique(orders).tolist()
        ]

    def pack(self) -> bytes:
        """Return the chunk as compressed bytes.

        The indices are split into byte planes, which keeps their high bytes together.
        """
        width = 1 if len(self.tokens) <= 1 << 8 else 2 if len(self.tokens) <= 1 << 16 else 4
        planes = self.indices.astype(_INDEX_TYPES[width])
        if width > 1:
            planes = planes.view(np.uint8).reshape(-1, width).T
        counts = b"" if self.counts is None else self.counts.astype("<i8").tobytes()
        header = _HEADER.pack(width, len(self.indices), len(counts) // 8)
        data = b"".join([header, planes.tobytes(), counts, " ".join(self.tokens).encode()])
        if len(data) < _WORTH_PACKING:
            packer = zlib.compressobj(0, zlib.DEFLATED, 9, 1)
        else:  # ids have few long repeats, so Huffman coding alone is both smaller and faster
            strategy = zlib.Z_DEFAULT_STRATEGY if counts else zlib.Z_HUFFMAN_ONLY
            # The usual tables take long to set up.
            window_bits, memory_level = (9, 3) if len(self.indices) < FEW_TOKENS else (15, 8)
            packer = zlib.compressobj(1, zlib.DEFLATED, window_bits, memory_level, strategy)
        return packer.compress(data) + packer.flush()

    @classmethod
    def unpack(cls, blob: bytes) -> "Chunk":
        """Return the chunk that `pack` made these bytes from, or raise DamageError."""
        words, indices, counts = unpacked_parts(blob)
        return cls(words.decode(errors="replace").split(" "), indices.astype(np.int64), counts)


def unpacked_parts(blob: bytes) -> tuple[bytes, Array, Array | None]:
    """Decompress a packed chunk into its token list, its indices, and its counts or None.

    The token list stays as bytes and the indices stay narrow. Raise DamageError if the bytes are
    not a whole, consistent chunk.
    """
    try:
        unpacker = zlib.decompressobj()
        data = unpacker.decompress(blob, _MAX_UNPACKED_BYTES)
        width, size, rows = _HEADER.unpack_from(data)
        indices = np.frombuffer(data, np.uint8, size, _HEADER.size)
        indices = indices.astype(_INDEX_TYPES[max(width, 2)])
        for place in range(1, width):
            plane = np.frombuffer(data, np.uint8, size, _HEADER.size + place * size)
            indices |= plane.astype(indices.dtype) << 8 * place
        start = _HEADER.size + width * size
        counts = np.frombuffer(data, "<i8", rows, start) if rows else None
        words = data[start + 8 * rows :]
        largest = max(indices.tolist(), default=0) if size < 32 else indices.max()
        starts_well = width and words.partition(b" ")[0] == STOP.encode()
        if not (unpacker.eof and starts_well) or largest > words.count(b" "):
            raise ValueError("it is inconsistent")
    except (zlib.error, struct.error, ValueError, KeyError, TypeError) as error:
        raise damaged_text(error) from error
    return words, indices, counts


def packed_length(blob: bytes) -> int:
    """Return the number of indices in a packed chunk, without unpacking them."""
    return int(_header(blob)[1])


def is_count_list(blob: bytes) -> bool:
    """Return whether a packed chunk lists n-grams with their counts, without unpacking it."""
    return bool(_header(blob)[2])


def are_count_list(blobs: Iterable[bytes]) -> bool:
    """Return whether a source's packed chunks are those of a count list, going by the first."""
    return any(map(is_count_list, islice(blobs, 1)))


def _header(blob: bytes) -> tuple[int, ...]:
    try:
        return _HEADER.unpack(zlib.decompressobj().decompress(blob, _HEADER.size))
    except (zlib.error, struct.error) as error:
        raise damaged_text(error) from error


def damaged_text(cause: object) -> DamageError:
    """Return the error for kept tokens or wording that can't be read."""
    return DamageError(f"kept text is damaged ({cause}); restore a backup")


def string_bytes(tokens: Collection[str]) -> int:
    """Estimate the memory that some strings take, with their places in a list and a dictionary."""
    return 160 * len(tokens) + 2 * sum(map(len, tokens))


class TextDigest:
    """A running size and hash of a text, which don't depend on where it was cut into chunks."""

    def __init__(self, chunks: Iterable[Chunk] = ()) -> None:
        self.sentences = self.words = 0
        self._text = hashlib.sha256()
        self._counts: Any = None  # the hash of a count file's counts
        for chunk in chunks:
            self.add(chunk, chunk.text())

    def add(self, chunk: Chunk, text: bytes) -> None:
        """Add the next chunk of the text or count file, given its `text()`."""
        self._text.update(text)
        stops, total = text.count(b"\n"), len(chunk.indices)
        if chunk.counts is not None:
            self._counts = self._counts or hashlib.sha256()
            self._counts.update(chunk.counts.astype("<i8").tobytes())
            stops = total = 0
            for keys, counts in chunk.rows():
                if len(keys) == 1:
                    is_stop = np.array([token == STOP for token in chunk.tokens])
                    stops, total = int(counts[is_stop[keys[0]]].sum()), int(counts.sum())
        self.sentences += stops
        self.words += total - stops

    @property
    def sha256(self) -> str:
        """Return the hash, in hexadecimal, of the tokens so far and of any counts."""
        if self._counts:
            return hashlib.sha256(self._text.digest() + self._counts.digest()).hexdigest()
        return self._text.hexdigest()
