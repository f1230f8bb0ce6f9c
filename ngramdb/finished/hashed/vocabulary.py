"""Words that are known by their hashes, so that text is scored without a string for each token."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.cells import PADDING
from ngramdb.finished.hashed.hash_table import buckets, built, word_ids
from ngramdb.finished.hashed.keys import word_key, word_keys
from ngramdb.finished.listing import FIRST_WORD_ID
from ngramdb.finished.loops import loops
from ngramdb.tokens.runs import LINE_END
from ngramdb.tokens.symbols import CAPITAL_UNKNOWN, NO_ID, RESERVED, START_ID, STOP_ID, UNKNOWN_ID
from ngramdb.tokens.tokenizer import Tokenizer, without_empty_sentences
from ngramdb.tokens.vocabulary import OOV, Vocabulary, with_prefix

LINE_END_ID = NO_ID  # the id that marks a line end while text is being read

_ALIGNED_BUCKET = np.dtype([("key", "<u8"), ("id", "<u8")])
_SPACE_FACTOR = 4  # nearly every word is then found at the first probe


class HashedVocabulary(Vocabulary):
    """The words of a model in hash tables, which are looked up by their hashes.

    `keys` has each word's hash, by KenLM's id. `read_words` gives the words themselves, and is
    called only if they are needed. Our ids are KenLM's, moved past the reserved ones, and
    `kenlm_ids` turns ours back into KenLM's. As in KenLM, a sentence marker that the model lacks
    is scored as `<unk>`.
    """

    def __init__(self, keys: Array, read_words: Callable[[], list[str]]) -> None:
        self.keys, self.read_words = keys, read_words
        self._lacking = [marker for marker in RESERVED if word_key(marker.encode()) not in keys]
        self._keys = np.append(keys, word_keys(self._lacking)) if self._lacking else keys
        # The entry after the last is the one that OOV, being -1, picks out.
        self._rows = np.zeros(FIRST_WORD_ID + len(keys) + 1, np.int32)  # in `_keys`, by our id
        self._rows[FIRST_WORD_ID:-1] = np.arange(len(keys))
        self._own_ids = np.arange(FIRST_WORD_ID, FIRST_WORD_ID + len(self._keys))
        for marker, id in RESERVED.items():
            row = np.argmax(self._keys == word_key(marker.encode()))
            self._rows[id], self._own_ids[row] = row, id
        self.kenlm_ids = self._rows * (self._rows < len(keys)) if self._lacking else self._rows

    def __len__(self) -> int:
        return len(self._own_ids) - 1

    @cached_property
    def table(self) -> Array:
        """Return the hash table that gives our id for a word's hash."""
        keys = np.append(self._keys, word_keys([CAPITAL_UNKNOWN, LINE_END]))
        ids = np.append(self._own_ids, [UNKNOWN_ID, LINE_END_ID])
        return built(buckets(_ALIGNED_BUCKET, keys, ids), _SPACE_FACTOR)

    def encode(self, tokens: Sequence[str]) -> Array:
        ids = word_ids(self.table, word_keys(tokens))
        ids[ids == LINE_END_ID] = OOV
        return ids

    def encode_text(self, tokenizer: Tokenizer, text: str) -> tuple[Array, Array]:
        if (spaced := tokenizer.spaced(text)) is None:
            return super().encode_text(tokenizer, text)
        data = b"".join([b" ", spaced.replace(b"\n", b" \0 "), b" ", PADDING])
        ids = loops("hashed").read_words(data, self.table)
        line_ends = np.flatnonzero(ids == LINE_END_ID)
        ids[line_ends] = STOP_ID
        ids[ids == START_ID] = STOP_ID
        is_end = ids == STOP_ID
        return without_empty_sentences(ids, is_end, is_end, line_ends, mid_sentence=False)

    def decode(self, ids: Array) -> list[str]:
        return [self._words[id] for id in self._rows.take(ids).tolist()]

    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        return with_prefix(self.ids, lambda id: self._words[self._rows[id]], prefix)[:limit]

    @cached_property
    def ids(self) -> Array:
        ids = self._own_ids[sorted(range(len(self._words)), key=self._words.__getitem__)]
        return np.asarray(ids[ids != START_ID], np.int32)

    @cached_property
    def _words(self) -> list[str]:
        return self.read_words() + self._lacking
