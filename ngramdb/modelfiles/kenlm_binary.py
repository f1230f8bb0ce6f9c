"""What KenLM's probing and trie binaries have in common: the header, the words and the weights.

Both are version 5 of its format. KenLM's id 0 is `<unk>`. A back-off of -0.0 is a flag, which says
that no longer n-gram starts with this one.
"""

import mmap
import struct
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb.errors import InputError, ModelError
from ngramdb.modelfiles.format import ModelFormat
from ngramdb.modelfiles.hashing import SPACE_FACTOR, word_key
from ngramdb.modelfiles.kenlm_tables import HashedVocabulary
from ngramdb.modelfiles.ngram_trie import Block, NgramTrie
from ngramdb.modelfiles.tables import LOG_ZERO, BackoffTables, MappedFile
from ngramdb.settings import MAX_ORDER
from ngramdb.text.symbols import START, STOP

PROBING, REST_COSTS = 0, 1
TRIES = range(2, 6)

_SIGNATURE = b"mmap lm "
_MAGIC = _SIGNATURE + b"http://kheafield.com/code format version 5\n"
# The numbers after the magic text show the byte order of the machine that wrote the file.
_PREAMBLE = struct.pack("<56s3f3IQ", _MAGIC, 0, 1, -0.5, 1, 0xFFFFFFFF, 0, 1)
_PARAMETERS = struct.Struct("<B3xfi?3xI")  # order, space factor, type, has words, search version


class BinaryHeader(NamedTuple):
    """The start of a binary. `counts` has the number of n-grams of each order."""

    kind: int
    counts: list[int]
    space_factor: float = SPACE_FACTOR
    has_words: bool = True

    @classmethod
    def of(cls, kind: int, trie: NgramTrie) -> "BinaryHeader":
        """Return a model's header. KenLM has no order 1, so that gets an empty order of bigrams."""
        return cls(kind, trie.sizes if len(trie.orders) > 1 else [*trie.sizes, 0])

    def packed(self) -> bytes:
        order, version = len(self.counts), self.kind in TRIES
        parameters = _PARAMETERS.pack(order, self.space_factor, self.kind, self.has_words, version)
        start = _PREAMBLE + parameters + struct.pack(f"<{order}Q", *self.counts)
        return start + bytes(-len(start) % 8)


def kind_of(head: bytes) -> int | None:
    """Return the type in a binary's header, -1 if that is cut short, or None for no binary."""
    if not head.startswith(_SIGNATURE):
        return None
    has_room = len(head) >= len(_PREAMBLE) + _PARAMETERS.size
    return int(_PARAMETERS.unpack_from(head, len(_PREAMBLE))[2]) if has_room else -1


class Sections:
    """A mapped binary, whose parts are taken in turn. It raises `ValueError` at a wrong one."""

    def __init__(self, path: str, data: mmap.mmap) -> None:
        self.path, self._data = path, data
        if len(data) >= len(_PREAMBLE) and data[: len(_PREAMBLE)] != _PREAMBLE:
            raise InputError(
                f"{path} is a KenLM binary that is unfinished, damaged, or of another version or "
                "byte order; build it again, or give the ARPA file"
            )
        order, space_factor, kind, has_words, version = _PARAMETERS.unpack_from(
            data, len(_PREAMBLE)
        )
        if kind == REST_COSTS:
            raise InputError(
                f"{path} is a KenLM probing model with rest costs, which can't be read; give the "
                "ARPA file that it was built from"
            )
        is_known = kind in TRIES or (kind == PROBING and 1 < space_factor < 1e9)
        if not (is_known and version == (kind in TRIES) and 2 <= order <= MAX_ORDER):
            raise ValueError("its header makes no sense")
        counts = struct.unpack_from(f"<{order}Q", data, len(_PREAMBLE) + _PARAMETERS.size)
        self.header = BinaryHeader(kind, list(counts), space_factor, has_words)
        self.offset = len(self.header.packed())

    def take(self, dtype: Any, size: int) -> Array:
        """Return the next part as an array of so many items."""
        if self.offset + size * np.dtype(dtype).itemsize > len(self._data):
            raise ValueError("it is shorter than its header says")
        array: Array = np.frombuffer(self._data, dtype, size, self.offset)
        self.offset += array.nbytes
        return array

    def vocabulary(self, keys: Array) -> HashedVocabulary:
        """Take the words, which end the file, given the hash of each."""
        start, path, has_words = self.offset, self.path, self.header.has_words
        text = self.take(np.uint8, len(self._data) - start)
        if np.count_nonzero(text == 0) != (len(keys) if has_words else 0) or text[-1:].any():
            raise ValueError("it doesn't end with its words")
        for marker in START.encode(), STOP.encode():  # `build_binary -s` lets a model lack them
            if word_key(marker) not in keys and self._data.find(b"\0%b\0" % marker, start) >= 0:
                raise ValueError(f"its table of words has lost {marker.decode()}")

        def words() -> list[str]:
            if not has_words:
                raise ModelError(f"{path} was built without its words, so it can only score")
            return text[:-1].tobytes().decode(errors="backslashreplace").split("\0")

        return HashedVocabulary(keys, words)


class KenlmFormat(ModelFormat):
    """The base of KenLM's binary formats, which are mapped and searched in place."""

    is_binary = True

    def open_tables(self, path: str) -> BackoffTables:
        """Map a file into memory. Every size is checked first, as the compiled loops check none."""
        file = MappedFile(path)
        try:
            tables = self.tables(Sections(path, file.data))
        except (struct.error, ValueError, OverflowError) as error:
            raise InputError(f"{path} is a truncated or damaged KenLM binary ({error})") from None
        tables.file = file
        return tables

    @abstractmethod
    def tables(self, sections: Sections) -> BackoffTables:
        """Return the tables that follow a header, or raise `ValueError` if they don't add up."""


def log_weights(trie: NgramTrie, n: int) -> Iterator[tuple[Block, Array, Array]]:
    """Yield each block of an order with its log10 probabilities, and its flagged back-offs."""
    order, is_highest = trie.orders[n - 1], n == len(trie.orders)
    is_prefix = trie.workspace.column(bool, len(order))
    for block in () if is_highest else trie.orders[n].blocks():
        is_prefix.put(block.parents.take(block.starts), np.ones(len(block.starts), bool))
    for block in order.blocks():
        probs = np.clip(log10s(order.probs[block.rows]), LOG_ZERO, 0)
        backoffs = np.zeros(len(probs), np.float32)
        if not is_highest:
            backoffs += np.maximum(log10s(order.backoffs[block.rows]), LOG_ZERO)
        backoffs[(backoffs == 0) & ~is_prefix[block.rows]] = -0.0
        yield block, probs, backoffs
