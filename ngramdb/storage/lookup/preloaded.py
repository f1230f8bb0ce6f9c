"""Lookups in numpy arrays: one snapshot of some models, held in memory."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.rows import Rows
from ngramdb.results import SavedParameters
from ngramdb.smoothing.counts import CountsOfCounts, Level
from ngramdb.storage.damage import damaged
from ngramdb.storage.lookup.base import Followers, Lookup, ModelRow
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.trie import CountTrie
from ngramdb.tokens.symbols import NO_ID
from ngramdb.tokens.vocabulary import with_prefix


class Preloaded(Lookup):
    """A copy in memory of some models' counts, up to an order, and of their joint vocabulary.

    It serves one estimator, so it holds adjusted counts below the order `raw_from` and raw ones
    from there up. It gives those whichever kind is asked for.
    """

    def __init__(
        self, snapshot: Snapshot, models: Sequence[ModelRow], order: int, raw_from: int
    ) -> None:
        self.settings, self.models = snapshot.settings, snapshot.models
        self._ids = snapshot.token_table()
        size = max(self._ids.values()) + 1
        self._vocabulary = snapshot.vocabulary([model.id for model in models])
        self._held = np.zeros(size, bool)
        self._held[self._vocabulary] = True
        models = [model for model in models if not model.imported_order]
        self._tries = {m.id: CountTrie(snapshot, m.id, order, raw_from, size) for m in models}
        self._tallies = {model.id: snapshot.counts_of_counts(model.id) for model in models}
        self._saved = {model.id: snapshot.saved_parameters(model) for model in models}

    @cached_property
    def _texts(self) -> dict[int, str]:
        return {token: text for text, token in self._ids.items()}

    def ids(self, tokens: Sequence[str]) -> Array:
        return np.fromiter(map(self._ids.get, tokens, repeat(NO_ID)), np.int32, len(tokens))

    def texts(self, ids: Array) -> list[str]:
        try:
            return [self._texts[token] for token in ids.tolist()]
        except KeyError:
            raise damaged("the counts hold a token that has no text") from None

    def vocabulary(
        self, models: Sequence[int], prefix: str = "", limit: int | None = None
    ) -> Array:
        return with_prefix(self._vocabulary, self._texts.__getitem__, prefix)[:limit]

    def vocab_size(self, models: Sequence[int]) -> int:
        return len(self._vocabulary)

    def holds(self, models: Sequence[int], ids: Array) -> Array:
        return self._held.take(ids)

    def unigrams(self, models: Sequence[int], ids: Array) -> Array:
        pooled: Array = np.sum([self._tries[model].unigrams.take(ids) for model in models], axis=0)
        return pooled

    def counts_of_counts(self, model: int) -> CountsOfCounts:
        return self._tallies[model]

    def saved_parameters(self, model: ModelRow) -> list[SavedParameters]:
        return self._saved[model.id]

    def levels(self, model: int, windows: Array, raw_from: int) -> list[Level]:
        return self._tries[model].levels(windows)

    def ngram_levels(self, model: int, ngram: tuple[int, ...], raw_from: int) -> list[Level]:
        return self._tries[model].ngram_levels(ngram)

    def followers(self, model: int, contexts: Array, adjusted: bool) -> Followers:
        return self._tries[model].followers(contexts)

    def ngrams(self, model: int, n: int, adjusted: bool) -> Iterator[Rows]:
        return self._tries[model].ngrams(n)
