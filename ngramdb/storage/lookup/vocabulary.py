"""The vocabulary of some of a store's models."""

import operator
from collections.abc import Sequence
from functools import lru_cache, partial

from ngramdb._util.arrays import Array
from ngramdb.storage.damage import damaged
from ngramdb.storage.lookup.base import LONGEST_CACHED_LIST
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.tokens.symbols import NO_ID, RESERVED, START, STOP_ID
from ngramdb.tokens.vocabulary import OOV, Vocabulary, WordList, outermost


class StoredVocabulary(Vocabulary):
    """The union of the vocabularies of some of a store's models, under the store's ids."""

    def __init__(self, snapshot: Snapshot, models: Sequence[int]) -> None:
        self._snapshot, self._models = snapshot, models
        self._size = snapshot.vocab_size(models)
        self._first = lru_cache(64)(partial(snapshot.vocabulary, models))
        self._with_any = lru_cache(16)(partial(snapshot.vocabulary_with_any, models))

    def __len__(self) -> int:
        return self._size

    def encode(self, tokens: Sequence[str]) -> Array:
        ids = self._snapshot.ids(tokens)
        if len(self._models) < len(self._snapshot.models):  # all of them would hold every token
            ids[(ids > STOP_ID) & ~self._snapshot.holds(self._models, ids)] = NO_ID
        ids[ids == NO_ID] = OOV
        return ids

    def decode(self, ids: Array) -> list[str]:
        return self._snapshot.texts(ids)

    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        if limit is not None and limit <= LONGEST_CACHED_LIST:
            return self._first(prefix, limit)
        return self._snapshot.vocabulary(self._models, prefix, limit)

    def starting_with_any(self, prefixes: tuple[str, ...]) -> Array:
        return self._with_any(outermost(prefixes))

    def in_memory(self) -> WordList:
        """Return a copy that has the same ids, and needs nothing more from the store."""
        words = self.decode(self.ids)
        if any(map(operator.ge, words, words[1:])) or not RESERVED.keys() <= {START, *words}:
            raise damaged("a token is missing, repeated or out of order")
        return WordList(words, self.ids.tolist())
