"""The chunk: a bounded piece of tokenised text or of a count file, as a store keeps it."""

import hashlib
import struct
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import DamageError
from ngramdb.text.byte_arrays import TextPool
from ngramdb.text.symbols import STOP, UNKNOWN

END = 0  # the index that ends a sentence, or a row of a count file

FEW_TOKENS = 400  # for so few, plain Python is quicker than calls into numpy

_HEADER = struct.Struct("<BII")  # bytes per index, number of indices, number of counts
_MAX_UNPACKED_BYTES = 1 << 28


@dataclass(frozen=True, slots=True)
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
        return Chunk(
            [STOP, *list(index)[1:]], indices, np.array([count for _, count in rows], np.int64)
        )

    @staticmethod
    def join(chunks: Sequence["Chunk"]) -> "Chunk":
        """Join chunks of text end to end. The result is only for counting: its tokens repeat."""
        tokens: list[str] = []
        offsets = []
        for chunk in chunks:
            offsets.append(len(tokens))
            tokens += chunk.tokens
        indices = np.concatenate([chunk.indices for chunk in chunks])
        return Chunk(tokens, indices + np.repeat(offsets, [len(chunk.indices) for chunk in chunks]))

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

    def text(self) -> bytes:
        """Return the chunk as UTF-8, with a space after each token and a line feed for each END."""
        if len(self.indices) < FEW_TOKENS:
            words = ["\n", *(token + " " for token in self.tokens[1:])]
            return "".join([words[index] for index in self.indices.tolist()]).encode()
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
        width = 2 if len(self.tokens) <= 1 << 16 else 4
        planes = self.indices.astype(f"<u{width}").view(np.uint8).reshape(-1, width).T
        counts = np.empty(0) if self.counts is None else self.counts
        parts = [
            _HEADER.pack(width, len(self.indices), len(counts)),
            planes.tobytes(),
            counts.astype("<i8").tobytes(),
            " ".join(self.tokens).encode(),
        ]
        # Ids have few long repeats, so Huffman coding alone is both smaller and faster.
        strategy = zlib.Z_HUFFMAN_ONLY if self.counts is None else zlib.Z_DEFAULT_STRATEGY
        # Setting up the usual tables would take longer than packing a small chunk does.
        is_small = len(self.indices) < FEW_TOKENS
        window, tables = (9, 3) if is_small else (zlib.MAX_WBITS, zlib.DEF_MEM_LEVEL)
        packer = zlib.compressobj(1, zlib.DEFLATED, window, tables, strategy)
        return packer.compress(b"".join(parts)) + packer.flush()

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
        planes = np.frombuffer(data, np.uint8, width * size, _HEADER.size).reshape(width, size)
        indices = planes[0].astype(f"u{width}")
        for place in range(1, width):
            indices |= planes[place].astype(indices.dtype) << 8 * place
        counts = np.frombuffer(data, "<i8", rows, _HEADER.size + planes.nbytes)
        words = data[_HEADER.size + planes.nbytes + counts.nbytes :]
        starts_well = words.partition(b" ")[0] == STOP.encode()
        if not (unpacker.eof and starts_well) or indices.max(initial=0) > words.count(b" "):
            raise ValueError("it is inconsistent")
    except (zlib.error, struct.error, ValueError, IndexError, TypeError) as error:
        raise damaged_text(error) from error
    return words, indices, counts if rows else None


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

    def __init__(self) -> None:
        self.sentences = 0
        self.words = 0
        self.counts_order = 0  # the longest n-gram, if this is a count file
        self._text = hashlib.sha256()
        self._counts = hashlib.sha256()

    def add(self, chunk: Chunk, text: bytes | None = None) -> None:
        """Add the next chunk of the text or count file, with its `text()` if that is at hand."""
        self._text.update(chunk.text() if text is None else text)
        if chunk.counts is None:
            stops, total = int(np.count_nonzero(chunk.indices == END)), len(chunk.indices)
        else:
            self._counts.update(chunk.counts.astype("<i8").tobytes())
            stops = total = 0
            for keys, counts in chunk.rows():
                self.counts_order = max(self.counts_order, len(keys))
                if len(keys) == 1:
                    is_stop = np.array([token == STOP for token in chunk.tokens])
                    stops, total = int(counts[is_stop[keys[0]]].sum()), int(counts.sum())
        self.sentences += stops
        self.words += total - stops

    @property
    def sha256(self) -> str:
        """Return the hash, in hexadecimal, of the tokens so far and of any counts."""
        if self.counts_order:
            return hashlib.sha256(self._text.digest() + self._counts.digest()).hexdigest()
        return self._text.hexdigest()
