"""Scoring one word at a time in a trie, in plain Python, which is faster than numpy for that."""

import struct
from bisect import bisect_left, bisect_right
from functools import lru_cache
from math import copysign

from ngramdb._util.arrays import Array
from ngramdb.finished.hashed.keys import word_key
from ngramdb.finished.hashed.vocabulary import HashedVocabulary
from ngramdb.finished.listing import LARGEST_LOG
from ngramdb.finished.packed.bits import Field
from ngramdb.finished.packed.orders import PackedOrder, damaged_trie
from ngramdb.finished.tables import DecoderState, Step, unsound_weight
from ngramdb.tokens.tokenizer import Tokenizer

_CACHED_WORDS = 500_000
_EIGHT_BYTES = struct.Struct("<Q")

_Node = tuple[float, float, int, int]  # probability, back-off, and the range of its children


class PackedStepper:
    """Scores words one by one for a decoder, straight from the records.

    A state has a pair for each earlier word that can still matter, the latest first: the word's id,
    and the back-off of the context that starts with it.
    """

    def __init__(
        self,
        vocabulary: HashedVocabulary,
        unigrams: Array,
        higher: list[PackedOrder],
        tokenizer: Tokenizer,
    ) -> None:
        self._keys, self._unigrams, self._tokenizer = vocabulary.keys.data, unigrams, tokenizer
        self._word = lru_cache(_CACHED_WORDS)(self._unigram)
        self._children = [lru_cache(_CACHED_WORDS // 10)(_Reader(each).child) for each in higher]

    def step(self, state: DecoderState, word: str | bytes) -> Step:
        """Return a word's log10 probability, matched length and OOV flag, and the next state."""
        id, (score, backoff, start, stop) = self._word(word)
        following: DecoderState = ((id, backoff),)
        matched = 1
        for (earlier, _), child in zip(state, self._children, strict=False):
            if not (node := child(start, stop, earlier)):
                score += sum(backoff for _, backoff in state[matched - 1 :])
                break
            score, backoff, start, stop = node
            matched += 1
            following += ((earlier, backoff),)
        if not score < LARGEST_LOG:
            raise unsound_weight()
        following = following[: len(self._children)]
        while following and not following[-1][1] and copysign(1, following[-1][1]) < 0:
            following = following[:-1]
        return score, matched, id == 0, following

    def _unigram(self, word: str | bytes) -> tuple[int, _Node]:
        """Return a word's id and its node."""
        key = word_key(word if isinstance(word, bytes) else self._tokenizer.spell(word).encode())
        id = bisect_left(self._keys, key, 1)
        if id == len(self._keys) or self._keys[id] != key:
            id = 0
        prob, backoff, start = self._unigrams.item(id)
        return id, (-abs(prob), backoff, start, self._unigrams.item(id + 1)[2])


class _Reader:
    """Reads single records of one order without numpy."""

    def __init__(self, order: PackedOrder) -> None:
        self._order, self._layout, self._width = order, order.layout, order.layout.width
        self._data, self._steps = order.data.data, order.steps.tolist() or [0]

    def child(self, start: int, stop: int, word: int) -> _Node | None:
        """Return the node of a word among the records from a start up to a stop, if it is there."""
        layout, order = self._layout, self._order
        if not start <= stop <= layout.count:
            raise damaged_trie("a pointer is out of range")
        record = bisect_left(range(stop), word, start, key=lambda at: self._field(at, layout.word))
        if record == stop or self._field(record, layout.word) != word:
            return None
        prob, backoff = self._field(record, layout.prob), self._field(record, layout.backoff)
        if order.prob_table is None:
            weights = struct.unpack("<2f", struct.pack("<2I", prob | 1 << 31, backoff))
        else:
            table = order.backoff_table
            weights = order.prob_table.item(prob), 0.0 if table is None else table.item(backoff)
        return weights[0], weights[1], self._pointer(record), self._pointer(record + 1)

    def _pointer(self, record: int) -> int:
        pointer, high = self._layout.pointer, bisect_right(self._steps, record) - 1
        return high << pointer.bits | self._field(record, pointer)

    def _field(self, record: int, field: Field) -> int:
        start = record * self._width + field[0]
        cell: int = _EIGHT_BYTES.unpack_from(self._data, start >> 3)[0]
        return cell >> (start & 7) & (1 << field[1]) - 1
