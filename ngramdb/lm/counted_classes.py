"""The models of a store as classes, looked up and smoothed many at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from ngramdb._util.arrays import Array, IdCache
from ngramdb.errors import ModelError
from ngramdb.lm.building import counted_model
from ngramdb.lm.classes import Classes
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.messages import option
from ngramdb.smoothing.counts import Level, Numbers
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.vocabulary import StoredVocabulary

_WINDOWS_AT_ONCE = 300_000  # over all classes


def classes_of(snapshot: Snapshot, spec: ModelSpec) -> Classes:
    """Return a store's models that have text, as classes. They are kept until the next commit."""
    return snapshot.cached((Classes, spec), lambda: CountedClasses(snapshot, spec))


class CountedClasses(Classes):
    """A store's counted models as classes.

    Below each class's unigram lies the Laplace unigram of all the classes together. With 1/V there,
    the smallest class would win every text of rare words.
    """

    models: list[CountedModel]

    def __init__(self, snapshot: Snapshot, spec: ModelSpec) -> None:
        rows = [row for row in snapshot.models.values() if row.tokens]
        if len(rows) < 2:
            raise ModelError(
                f"classifying takes two or more models with text, and the store has {len(rows)}; "
                f"ingest with {option('label_from')} or {option('label_column')}, or with "
                f"{option('model')} for each class"
            )
        spec = spec.for_classes(snapshot)
        spec.check_order(snapshot, rows)
        self._snapshot, self._ids = snapshot, [row.id for row in rows]
        vocabulary = StoredVocabulary(snapshot, self._ids)
        self._pooled_counts = IdCache(partial(snapshot.unigrams, self._ids))
        self._pooled_total = sum(row.tokens for row in rows) + (spec.vocab_size or len(vocabulary))
        self._smoother = lru_cache(1)(self._new_smoother)
        super().__init__(
            [row.name for row in rows],
            [row.documents for row in rows],
            [counted_model(snapshot, row, vocabulary, spec, self._base) for row in rows],
            lambda ids: self._pooled_counts(ids) > 0,
        )

    def probabilities(self, windows: Array) -> Iterator[Array]:
        first, size = self.models[0].estimator, windows.shape[1]
        at_once = _WINDOWS_AT_ONCE // max(size, 1)
        if first.weighs_contexts or at_once < 2 or not size:
            yield from super().probabilities(windows)
            return
        for start in range(0, len(self.models), at_once):
            ids = self._ids[start : start + at_once]
            models = np.repeat(np.array(ids, np.int32), size)
            levels = self._snapshot.levels(models, np.tile(windows, len(ids)), first.raw_from)
            by_class = [level.map(lambda values: values.reshape(-1, size)) for level in levels]
            yield self._smoother(start, len(ids))(by_class, self._base(windows[-1]))

    def _new_smoother(self, start: int, number: int) -> Callable[[Sequence[Level], Numbers], Array]:
        """Return the function that smooths `number` classes at once, from the class `start` on."""
        estimators = [model.estimator for model in self.models[start : start + number]]
        return estimators[0].together(estimators)

    def _base(self, ids: Array) -> Array:
        """Return each token's Laplace unigram probability over all the classes."""
        return np.asarray((self._pooled_counts(ids) + 1) / self._pooled_total)
