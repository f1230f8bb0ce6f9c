"""Building the language model that a `ModelSpec` asks for, from one snapshot of a store."""

from collections.abc import Callable
from functools import partial

from ngramdb._util.arrays import Array
from ngramdb.errors import ModelError
from ngramdb.finished.tables import BackoffTables
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.finished import FinishedModel
from ngramdb.lm.mixture import Mixture
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.smoothing.cache import ADAPTED, CacheParameters
from ngramdb.smoothing.registry import estimator_named
from ngramdb.storage.lookup.base import Lookup, ModelRow
from ngramdb.storage.lookup.imported import ImportedTables
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.vocabulary import StoredVocabulary
from ngramdb.tokens.vocabulary import Vocabulary

TablesOf = Callable[[ModelRow, int], BackoffTables]  # gives an imported model's, up to an order


def language_model(snapshot: Snapshot, spec: ModelSpec) -> LanguageModel:
    """Return the model or mixture of a spec. It is kept, with its caches, until the next commit."""
    return snapshot.cached(
        spec, lambda: build_model(snapshot, spec, partial(ImportedTables, snapshot))
    )


def build_model(lookup: Lookup, spec: ModelSpec, tables_of: TablesOf) -> LanguageModel:
    """Return a new model or mixture over some counts, which may be on disk or in memory."""
    if spec.is_mixture:
        return build_mixture(lookup, spec, tables_of)
    ((row, _),) = spec.models(lookup)
    return _one_model(lookup, row, StoredVocabulary(lookup, [row.id]), spec, tables_of)


def build_mixture(lookup: Lookup, spec: ModelSpec, tables_of: TablesOf) -> Mixture:
    """Return a new mixture of a spec's models, over the union of their vocabularies."""
    rows, weights = zip(*spec.models(lookup), strict=True)
    vocabulary = StoredVocabulary(lookup, [row.id for row in rows])
    models = [_one_model(lookup, row, vocabulary, spec, tables_of) for row in rows]
    return Mixture(models, weights, vocabulary)


def _one_model(
    lookup: Lookup, row: ModelRow, vocabulary: Vocabulary, spec: ModelSpec, tables_of: TablesOf
) -> LanguageModel:
    if row.imported_order:
        tables = tables_of(row, spec.order_of(lookup, [row]))
        return FinishedModel(row.name, tables, lookup.tokenizer)
    return counted_model(lookup, row, vocabulary, spec)


def counted_models(lookup: Lookup, spec: ModelSpec) -> list[CountedModel]:
    """Return each of a spec's models over their joint vocabulary. None may be imported."""
    rows = spec.counted_rows(lookup)
    vocabulary = StoredVocabulary(lookup, [row.id for row in rows])
    return [counted_model(lookup, row, vocabulary, spec) for row in rows]


def counted_model(
    lookup: Lookup,
    row: ModelRow,
    vocabulary: Vocabulary,
    spec: ModelSpec,
    base: Callable[[Array], Array] | None = None,
) -> CountedModel:
    """Return one counted model, with the parameters given, or else tuned, or else the defaults."""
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


def adapting_key(lookup: Lookup, spec: ModelSpec) -> tuple[ModelRow, str, int]:
    """Return the model, name and order under which a spec's parameters for adapting are saved.

    A mixture's are kept with the first of its models, under a name that lists the others.
    """
    first, *others = sorted((row for row, _ in spec.models(lookup)), key=lambda row: row.name)
    name = " with ".join([spec.smoothing + ADAPTED, *(row.name for row in others)])
    return first, name, spec.order_of(lookup, [first, *others])


def adapting_parameters(lookup: Lookup, spec: ModelSpec) -> CacheParameters:
    """Return the parameters for adapting that were tuned for a spec, or else the defaults."""
    row, name, order = adapting_key(lookup, spec)
    for saved in lookup.saved_parameters(row):
        if (saved.smoothing, saved.order) == (name, order):
            return CacheParameters(**saved.parameters)
    return CacheParameters()
