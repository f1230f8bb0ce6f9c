"""Building the language model that a `ModelSpec` asks for, from one snapshot of a store."""

from collections.abc import Callable
from functools import partial

from ngramdb._util.arrays import Array, IdCache
from ngramdb.errors import ModelError
from ngramdb.lm.classes import Classes
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.imported import ImportedModel
from ngramdb.lm.mixture import Mixture, parts_of
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.lm.vocabulary import StoredVocabulary, Vocabulary
from ngramdb.lm.widened import Widened
from ngramdb.messages import option
from ngramdb.smoothing.registry import estimator_named
from ngramdb.storage.lookup.base import Lookup, ModelRow
from ngramdb.storage.lookup.imported import ImportedTables
from ngramdb.storage.lookup.snapshot import Snapshot


def language_model(lookup: Lookup, spec: ModelSpec) -> LanguageModel:
    """The model or mixture, which is kept with its caches until the store changes."""
    return lookup.cached(spec, lambda: build_model(lookup, spec))


def build_model(
    lookup: Lookup, spec: ModelSpec, imported: Callable[[ModelRow], LanguageModel] | None = None
) -> LanguageModel:
    """The model or mixture, built anew. `imported` supplies such parts, if not the snapshot."""
    rows, weights = zip(*spec.models(lookup), strict=True)
    vocabulary = StoredVocabulary(lookup, [row.id for row in rows])
    models: list[LanguageModel] = []
    for row in rows:
        if row.imported_order:
            model = imported(row) if imported else _imported(lookup, row, spec)
            models.append(Widened(model, vocabulary) if len(rows) > 1 else model)
        else:
            models.append(_counted(lookup, row, vocabulary, spec))
    return Mixture(models, weights) if len(models) > 1 else models[0]


def require_counts(row: ModelRow) -> None:
    """Refuse an imported model."""
    if row.imported_order:
        raise ModelError(
            f"this needs counts, and the model {row.name!r} was imported with only probabilities"
        )


def _imported(lookup: Lookup, row: ModelRow, spec: ModelSpec) -> ImportedModel:
    assert isinstance(lookup, Snapshot)
    return ImportedModel(ImportedTables(lookup, row), spec.order_of(lookup, [row]))


def counted_parts(model: LanguageModel) -> list[CountedModel]:
    """The models with counts that a model or mixture is made of."""
    return [part for part, _ in parts_of(model) if isinstance(part, CountedModel)]


def classes_of(lookup: Lookup, spec: ModelSpec) -> Classes:
    """Every model that has text, as a class."""
    return lookup.cached((Classes, spec), lambda: _build_classes(lookup, spec))


def _build_classes(lookup: Lookup, spec: ModelSpec) -> Classes:
    rows = [row for row in lookup.models.values() if row.tokens]
    if len(rows) < 2:
        raise ModelError(
            f"classifying takes two or more models with text, and the store has {len(rows)}; "
            f"ingest with {option('label_from')} or {option('label_column')}, or with "
            f"{option('model')} for each class"
        )
    spec.check_order(lookup, rows)
    ids = [row.id for row in rows]
    vocabulary = StoredVocabulary(lookup, ids)
    pooled_counts = IdCache(partial(lookup.unigrams, ids))
    pooled_total = sum(row.tokens for row in rows) + (spec.vocab_size or len(vocabulary))

    def base(tokens: Array) -> Array:
        """With 1/V below the unigram, the smallest class would win every text of rare words."""
        laplace: Array = (pooled_counts(tokens) + 1) / pooled_total
        return laplace

    return Classes(
        [row.name for row in rows],
        [row.documents for row in rows],
        [_counted(lookup, row, vocabulary, spec, base) for row in rows],
        lambda tokens: pooled_counts(tokens) > 0,
    )


def _counted(
    lookup: Lookup,
    row: ModelRow,
    vocabulary: Vocabulary,
    spec: ModelSpec,
    base: Callable[[Array], Array] | None = None,
) -> CountedModel:
    if not row.tokens:
        raise ModelError(f"the model {row.name!r} is empty; ingest some text into it")
    kind, order = estimator_named(spec.smoothing), spec.order_of(lookup, [row])
    parameters = dict(spec.parameters)
    if kind.tunable and not parameters:
        for saved in lookup.saved_parameters(row):
            if (saved.smoothing, saved.order) == (spec.smoothing, order):
                parameters = saved.parameters
    size = spec.vocab_size or len(vocabulary)
    estimator = kind(order, size, lookup.counts_of_counts(row.id), parameters)
    return CountedModel(lookup, row, vocabulary, estimator, base)
