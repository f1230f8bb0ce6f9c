"""Building the language model that a `ModelSpec` asks for, from one snapshot of a store."""

from collections.abc import Callable

from ngramdb._util.arrays import Array
from ngramdb.errors import ModelError
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.imported import ImportedModel
from ngramdb.lm.mixture import Mixture, parts_of
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.lm.widened import Widened
from ngramdb.smoothing.cache import ADAPTED, CacheParameters
from ngramdb.smoothing.registry import estimator_named
from ngramdb.storage.lookup.base import Lookup, ModelRow
from ngramdb.storage.lookup.imported import ImportedTables
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.vocabulary import StoredVocabulary
from ngramdb.tokens.vocabulary import Vocabulary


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
            models.append(counted_model(lookup, row, vocabulary, spec))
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


def counted_model(
    lookup: Lookup,
    row: ModelRow,
    vocabulary: Vocabulary,
    spec: ModelSpec,
    base: Callable[[Array], Array] | None = None,
) -> CountedModel:
    """One model, with the parameters given, or else those tuned, or else the defaults."""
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


def cache_key(lookup: Lookup, spec: ModelSpec) -> tuple[ModelRow, str, int]:
    """The model, name and order under which a cache's tuned parameters are saved.

    A mixture's are kept with the first of its models, under a name that lists the others.
    """
    first, *others = sorted((row for row, _ in spec.models(lookup)), key=lambda row: row.name)
    name = " with ".join([spec.smoothing + ADAPTED, *(row.name for row in others)])
    return first, name, spec.order_of(lookup, [first, *others])


def cache_parameters(lookup: Lookup, spec: ModelSpec) -> CacheParameters:
    """Those that were tuned, or else the defaults."""
    row, name, order = cache_key(lookup, spec)
    for saved in lookup.saved_parameters(row):
        if (saved.smoothing, saved.order) == (name, order):
            return CacheParameters(**saved.parameters)
    return CacheParameters()
