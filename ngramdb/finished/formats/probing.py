"""The layout of KenLM's probing binary, version 5, and mapping one into memory.

After the header come a hash table of the words, the unigrams by id, a hash table for each higher
order, and the words by id. KenLM's id 0 is `<unk>`. Two sign bits are flags for its searches:
a probability's is cleared if a longer n-gram ends with this one, and a back-off of -0.0 says that
none starts with it.
"""

import mmap
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import InputError, ModelError
from ngramdb.finished.hashed.hash_table import SPACE_FACTOR, WORD_BUCKET, table_size
from ngramdb.finished.hashed.keys import word_key
from ngramdb.settings import MAX_ORDER
from ngramdb.tokens.symbols import UNKNOWN

SIGNATURE = b"mmap lm "

_MAGIC = SIGNATURE + b"http://kheafield.com/code format version 5\n"
_PREAMBLE = struct.pack(
    "<56s3f3IQ", _MAGIC, 0, 1, -0.5, 1, 0xFFFFFFFF, 0, 1
)  # shows the byte order
_PARAMETERS = struct.Struct("<B3xfi?3xI")  # order, space factor, type, has words, search version
_WORDS_HEADER = struct.Struct("<II")  # version, and the number of ids
_OTHER_TYPES = {
    1: "probing model with rest costs",
    2: "trie",
    3: "quantised trie",
    4: "trie",
    5: "quantised trie",
}


def bucket_type(n: int, order: int, floats: str = "<f4") -> np.dtype[np.void]:
    """What is held for an n-gram. A unigram needs no key, and the highest order no back-off."""
    key = [("key", "<u8")] if n > 1 else []
    backoff = [("backoff", floats)] if n < order or n == 1 else []
    return np.dtype([*key, ("prob", floats), *backoff])


@dataclass(frozen=True)
class HashTables:
    """A back-off model in KenLM's form, whether mapped from a file or built in memory."""

    counts: list[int]  # of each order's n-grams
    word_keys: Array  # by KenLM's id
    words: Callable[[], list[str]]  # by KenLM's id; they are decoded only if they are needed
    orders: list[Array]  # the unigrams, and then a table for each order


def header(counts: Sequence[int]) -> bytes:
    """All that comes before the buckets of the words."""
    parameters = _PARAMETERS.pack(len(counts), SPACE_FACTOR, 0, True, 0)
    start = _PREAMBLE + parameters + struct.pack(f"<{len(counts)}Q", *counts)
    return start + bytes(-len(start) % 8) + _WORDS_HEADER.pack(0, counts[0])


def mapped(path: str) -> HashTables:
    """The file's tables. Every size is checked first, since compiled loops check nothing."""
    with open(path, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        return _tables(path, data)
    except (struct.error, ValueError, OverflowError) as error:
        raise InputError(f"{path} is a truncated or damaged KenLM binary ({error})") from None


def _tables(path: str, data: mmap.mmap) -> HashTables:
    if len(data) >= len(_PREAMBLE) and data[: len(_PREAMBLE)] != _PREAMBLE:
        raise InputError(
            f"{path} is a KenLM binary that is unfinished, damaged, or of another version or byte "
            "order; build it again, or give the ARPA file"
        )
    order, space_factor, kind, has_words, version = _PARAMETERS.unpack_from(data, len(_PREAMBLE))
    if kind in _OTHER_TYPES:
        raise InputError(
            f"{path} is a KenLM {_OTHER_TYPES[kind]}, and only plain probing binaries can be read; "
            "give the ARPA file that it was built from"
        )
    if kind or version or not 2 <= order <= MAX_ORDER or not 1 < space_factor < 1000:
        raise ValueError("its header makes no sense")
    counts = list(struct.unpack_from(f"<{order}Q", data, len(_PREAMBLE) + _PARAMETERS.size))
    offset = len(header(counts))
    version, ids = _WORDS_HEADER.unpack_from(data, offset - _WORDS_HEADER.size)
    if version or not counts[0] <= ids <= counts[0] + 1:
        raise ValueError("its vocabulary makes no sense")
    parts = [
        (WORD_BUCKET, table_size(counts[0], space_factor)),
        (bucket_type(1, order), counts[0] + 1),
    ]
    parts += [
        (bucket_type(n, order), table_size(counts[n - 1], space_factor))
        for n in range(2, order + 1)
    ]
    arrays = []
    for dtype, size in parts:
        if offset + size * dtype.itemsize > len(data):
            raise ValueError("it is shorter than its header says")
        arrays.append(np.frombuffer(data, dtype, size, offset))
        offset += arrays[-1].nbytes
    text = np.frombuffer(data, np.uint8, offset=offset)
    if np.count_nonzero(text == 0) != (ids if has_words else 0) or text[-1:].any():
        raise ValueError("it doesn't end with its words")

    def words() -> list[str]:
        if not has_words:
            raise ModelError(f"{path} was built without its words, so it can only score")
        return text[:-1].tobytes().decode(errors="backslashreplace").split("\0")

    return HashTables(counts, _keys_by_id(arrays[0], ids), words, [arrays[1][:ids], *arrays[2:]])


def _keys_by_id(table: Array, ids: int) -> Array:
    used = table[table["key"] != 0]
    if len(used) != ids - 1 or used["id"].max(initial=0) >= ids:
        raise ValueError("its table of words doesn't match their number")
    keys = np.zeros(ids, np.uint64)
    keys[used["id"]] = used["key"]
    keys[0] = word_key(UNKNOWN.encode())
    if not keys.all():
        raise ValueError("a word has no id")
    return keys


def unsound_weight() -> InputError:
    """The error for damage that shows only when the weight is used."""
    return InputError("the model file is damaged: it holds a weight that is no log10 value")
