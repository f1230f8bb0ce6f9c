"""Finding where each token stands in the text that it was read from.

Both the text and the tokens are reduced to their letters: the characters that are left after
decomposing and lower-casing, without white space. Those are nearly always the same on both sides.
Where a tokenizer has dropped or replaced some, the two are aligned by edit distance.
"""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.text.byte_arrays import TextPool
from ngramdb.text.chunks import END, Chunk
from ngramdb.text.normalizing import lowered, normalize
from ngramdb.text.tokenizer import Tokenizer

_MARKER = re.compile("</?s>")
_LONE_MARKER = re.compile(r"(?<!\S)</?s>(?!\S)")
_WINDOW, _WIDEST_WINDOW = 512, 16_384  # letters that are aligned at a time


def token_places(tokenizer: Tokenizer, text: str, chunk: Chunk) -> tuple[Array, Array]:
    """Return where each token of a chunk starts and ends in its text, in characters.

    A token of white space alone stands for the gap that it is in, and a sentence's end is empty.
    """
    counts, tokens = _letter_counts(text), ["", *chunk.tokens[1:]]
    if tokenizer.space_token:
        tokens = [" " if token == tokenizer.space_token else token for token in tokens]
    edges = np.append(0, np.cumsum(_letter_counts("".join(tokens))))
    sizes = np.diff(edges.take(np.cumsum([0, *map(len, tokens)]))).take(chunk.indices)
    lasts = np.cumsum(sizes)
    firsts = lasts - sizes
    if tokenizer.reads_whole_lines or counts.sum() != sizes.sum():
        counts, firsts, lasts = _by_spelling(tokenizer, text, chunk)
    # The character that each letter comes from, between a place before the text and one after it.
    origins = np.repeat(
        np.arange(-1, len(text) + 1, dtype=np.int32), np.pad(counts, 1, constant_values=1)
    )
    starts, ends = origins.take(firsts + 1), origins.take(lasts) + 1
    gaps = np.flatnonzero(firsts == lasts)
    starts[gaps], ends[gaps] = ends[gaps], np.maximum(starts[gaps], ends[gaps])
    return starts, np.where(chunk.indices == END, starts, ends)


def same_stretch(text: str, start_of_it: str) -> int:
    """Return how long a start of `text` is, given that start with other spacing or normalising."""
    letters = _letter_counts(start_of_it).sum()
    return int(np.cumsum(_letter_counts(text)).searchsorted(letters, "right"))


def _by_spelling(tokenizer: Tokenizer, text: str, chunk: Chunk) -> tuple[Array, Array, Array]:
    """Return a text's letter counts and each token's bounds in them, comparing the two sides."""
    spellings = [b"", *map(tokenizer.written, chunk.tokens[1:])]
    spelled, firsts, lasts = _spelled([each or b"" for each in spellings], chunk.indices)
    ours = spelled.translate(_LETTERS)
    if ours == text.translate(_LETTERS):
        return _letter_counts(text), firsts, lasts
    markers = _LONE_MARKER if _MARKER.search(ours) else _MARKER  # which became END
    text = markers.sub(lambda marker: " " * len(marker[0]), text)
    after, before = _aligned(ours, text.translate(_LETTERS))
    # What no token spells goes to an unknown token, or else to the token before it.
    is_unknown = np.array([each is None for each in spellings]).take(chunk.indices)
    precedes_unknown = np.isin(lasts, firsts[is_unknown]) & ~is_unknown
    is_empty = (firsts == lasts) & ~is_unknown
    lasts = np.where(precedes_unknown, after.take(lasts), before.take(lasts))
    firsts = np.where(is_unknown, after.take(firsts), before.take(firsts))
    return _letter_counts(text), np.where(is_empty, lasts, firsts), lasts


def _spelled(spellings: list[bytes], indices: Array) -> tuple[str, Array, Array]:
    """Return the text that some tokens spell, and each one's first and last bound in its letters.

    Tokens that hold parts of one character each get the whole of it.
    """
    sizes = np.array(list(map(len, spellings)))
    data = TextPool(b"".join(spellings), sizes).join(indices) if len(indices) else b""
    spelled = data.decode(errors="surrogateescape")
    letters = np.append(0, np.cumsum(_letter_counts(spelled)))
    firsts = lasts = np.append(0, np.cumsum(sizes.take(indices)))
    if len(spelled) < len(data):
        codes = _code_points(spelled)
        widths = np.searchsorted([0x80, 0x800, 0x10000], codes, "right") + 1
        widths[(codes >= 0xDC80) & (codes < 0xDD00)] = 1  # a byte that is no UTF-8
        edges = np.append(0, np.cumsum(widths))
        firsts, lasts = edges.searchsorted(firsts, "right") - 1, edges.searchsorted(lasts)
    return spelled, letters.take(firsts[:-1]), letters.take(lasts[1:])


class _Letters(dict[int, str]):
    """The letters of each character, as a table for `str.translate` that fills as it is used."""

    def __missing__(self, code: int) -> str:
        is_blank = not code or 0xD800 <= code < 0xE000
        letters = "" if is_blank else unicodedata.normalize("NFKD", lowered(normalize(chr(code))))
        letters = letters.lower().replace("ς", "σ").replace("’", "'")
        return self.setdefault(code, "".join(letters.split()))


_LETTERS = _Letters()
_ASCII_COUNTS = np.array([len(_LETTERS[code]) for code in range(128)], np.int8)


def _letter_counts(text: str) -> Array:
    """Return the number of letters in each character of a text."""
    codes = _code_points(text)
    counts = _ASCII_COUNTS.take(codes, mode="clip")
    if not text.isascii():
        others = np.flatnonzero(codes > 127)
        distinct, which = np.unique(codes.take(others), return_inverse=True)
        counts[others] = np.array([len(_LETTERS[code]) for code in distinct.tolist()]).take(which)
    return counts


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def _aligned(ours: str, theirs: str) -> tuple[Array, Array]:
    """Return, for each bound between our letters, two bounds between theirs.

    The first is just after the last letter that matched, and the second just before the next.
    """
    own, other = _code_points(ours), _code_points(theirs)
    # A letter that one side lacks altogether, such as a stripped accent, needs no aligning.
    kept, other_kept = np.flatnonzero(np.isin(own, other)), np.flatnonzero(np.isin(other, own))
    texts = (each.tobytes().decode("utf-32-le") for each in (own[kept], other[other_kept]))
    partners = np.full(len(ours), -1)
    for start, other_start, size in _matching_blocks(*texts):
        partners[kept[start : start + size]] = other_kept[other_start : other_start + size]
    after = np.maximum.accumulate(np.append(0, partners + 1))
    following = np.append(np.where(partners < 0, len(theirs), partners), len(theirs))
    return after, np.minimum.accumulate(following[::-1])[::-1]


def _matching_blocks(ours: str, theirs: str) -> Iterator[tuple[int, int, int]]:
    """Yield the start on each side and the length of the stretches that two texts share.

    They are aligned a window at a time, of which only the first half is trusted.
    """
    from rapidfuzz.distance import Levenshtein

    start = other_start = 0
    size = _WINDOW
    while start < len(ours) and other_start < len(theirs):
        window, other_window = ours[start : start + size], theirs[other_start : other_start + size]
        trusted = size if max(len(window), len(other_window)) < size else size // 2
        blocks = [
            (block.a, block.b, min(block.size, trusted - max(block.a, block.b)))
            for block in Levenshtein.opcodes(window, other_window).as_matching_blocks()
            if block.size and max(block.a, block.b) < trusted
        ]
        is_convincing = sum(length for _, _, length in blocks if length > 3) > _WINDOW // 4
        if not is_convincing and trusted < size < _WIDEST_WINDOW:
            size *= 2
            continue
        yield from ((start + a, other_start + b, length) for a, b, length in blocks)
        a, b, length = blocks[-1] if blocks and is_convincing else (trusted, trusted, 0)
        start, other_start, size = start + a + length, other_start + b + length, _WINDOW
