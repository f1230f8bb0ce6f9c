"""The vocabulary of some of a store's models."""

from collections.abc import Sequence
from functools import lru_cache, partial

from ngramdb._util.arrays import Array
from ngramdb.storage.lookup.base import LONGEST_CACHED_LIST, Lookup
from ngramdb.tokens.symbols import NO_ID, STOP_ID
from ngramdb.tokens.vocabulary import OOV, Vocabulary, outermost


class StoredVocabulary(Vocabulary):
    """The union of the vocabularies of some of a store's models, under the store's ids."""

    def __init__(self, lookup: Lookup, models: Sequence[int]) -> None:
        super().__init__()
        self._lookup, self._models = lookup, models
        self._size = lookup.vocab_size(models)
        self._first = lru_cache(64)(partial(lookup.vocabulary, models))
        self._with_any = lru_cache(16)(partial(lookup.vocabulary_with_any, models))

    def __len__(self) -> int:
        return self._size

    def encode(self, tokens: Sequence[str]) -> Array:
        ids = self._lookup.ids(tokens)
        if len(self._models) < len(self._lookup.models):  # all of them would hold every token
            ids[(ids > STOP_ID) & ~self._lookup.holds(self._models, ids)] = NO_ID
        ids[ids == NO_ID] = OOV
        return ids

    def decode(self, ids: Array) -> list[str]:
        return self._lookup.texts(ids)

    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        if limit is not None and limit <= LONGEST_CACHED_LIST:
            return self._first(prefix, limit)
        return self._lookup.vocabulary(self._models, prefix, limit)

    def starting_with_any(self, prefixes: tuple[str, ...]) -> Array:
        return self._with_any(outermost(prefixes))
