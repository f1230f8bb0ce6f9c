"""Words that are known by their hashes, so that text is scored without a string for each token."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import InputError
from ngramdb.finished.formats.probing import HashTables
from ngramdb.finished.hashed.hash_table import ABSENT, buckets, built, find_slots
from ngramdb.finished.hashed.keys import word_key, word_keys
from ngramdb.finished.listing import FIRST_WORD_ID
from ngramdb.tokens.runs import LINE_END
from ngramdb.tokens.symbols import CAPITAL_UNKNOWN, NO_ID, RESERVED, START_ID, UNKNOWN_ID
from ngramdb.tokens.vocabulary import OOV, Vocabulary, with_prefix

LINE_END_ID = NO_ID  # what `runs.LINE_END` is read as

_ALIGNED_BUCKET = np.dtype([("key", "<u8"), ("id", "<u8")])
_SPACE_FACTOR = 4  # nearly every word is then found at the first probe


class HashedVocabulary(Vocabulary):
    """Our ids are KenLM's, moved past the reserved ones. `kenlm_ids` turns them back."""

    def __init__(self, tables: HashTables) -> None:
        super().__init__()
        self._tables, keys = tables, tables.word_keys
        # The entry after the last is the one that OOV, being -1, picks out.
        self.kenlm_ids = np.zeros(FIRST_WORD_ID + len(keys) + 1, np.int32)
        self.kenlm_ids[FIRST_WORD_ID:-1] = np.arange(len(keys))
        self._own_ids = np.arange(FIRST_WORD_ID, FIRST_WORD_ID + len(keys))
        for marker, id in RESERVED.items():
            if not len(found := np.flatnonzero(keys == word_key(marker.encode()))):
                raise InputError(f"the model file has no {marker}, or is damaged")
            self.kenlm_ids[id], self._own_ids[found[0]] = found[0], id

    def __len__(self) -> int:
        return len(self._own_ids) - 1

    @cached_property
    def table(self) -> Array:
        """From a word's key to our id."""
        keys = np.append(self._tables.word_keys, word_keys([CAPITAL_UNKNOWN, LINE_END]))
        ids = np.append(self._own_ids, [UNKNOWN_ID, LINE_END_ID])
        return built(buckets(_ALIGNED_BUCKET, keys, ids), _SPACE_FACTOR)

    def encode(self, tokens: Sequence[str]) -> Array:
        ids = word_ids(self.table, word_keys(tokens))
        ids[ids == LINE_END_ID] = OOV
        return ids

    def decode(self, ids: Array) -> list[str]:
        return [self._words[id] for id in self.kenlm_ids.take(ids).tolist()]

    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        return with_prefix(self.ids, lambda id: self._words[self.kenlm_ids[id]], prefix)[:limit]

    @cached_property
    def ids(self) -> Array:
        ids = self._own_ids[sorted(range(len(self._words)), key=self._words.__getitem__)]
        return np.asarray(ids[ids != START_ID], np.int32)

    @cached_property
    def _words(self) -> list[str]:
        return self._tables.words()


def word_ids(table: Array, keys: Array) -> Array:
    """Our ids of the words with some keys, or OOV."""
    slots = find_slots(table, keys)
    return np.where(slots == ABSENT, np.int32(OOV), table["id"][slots].astype(np.int32))
