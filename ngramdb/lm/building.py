"""Building the language model that a `ModelSpec` asks for, from one snapshot of a store."""

from collections.abc import Callable
from typing import Any

from ngramdb._util.arrays import Array
from ngramdb.db.imported import ImportedTables
from ngramdb.db.lookup import ModelRow
from ngramdb.db.snapshot import Snapshot, StoredVocabulary
from ngramdb.errors import ModelError, option, require
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.finished import FinishedModel
from ngramdb.lm.mixture import Mixture
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.smoothing import estimator_named
from ngramdb.lm.smoothing.cache import ADAPTED, CacheParameters
from ngramdb.lm.spec import ModelSpec
from ngramdb.modelfiles.hashed_tables import EXACT_FLOATS, hashed_tables
from ngramdb.text.vocabulary import Vocabulary


def language_model(snapshot: Snapshot, spec: ModelSpec) -> LanguageModel:
    """Return the model or mixture of a spec. It is kept, with its caches, until the next commit."""
    return snapshot.cached(spec, lambda: build_model(snapshot, spec))


def build_model(snapshot: Snapshot, spec: ModelSpec, preload: bool = False) -> LanguageModel:
    """Return a new model, or a new mixture over the union of its models' vocabularies.

    With `preload` it is copied into memory, and needs nothing more from the store.
    """
    own = [row for row, _ in spec.models(snapshot)]
    model = _over(_vocabulary(snapshot, own, preload), snapshot, spec, preload, len(own) > 1)
    if spec.against is not None:
        require(
            spec.models(snapshot) != spec.rival.models(snapshot),
            f"{option('against')} names the model that is scoring; give another",
        )
        union = _vocabulary(snapshot, spec.all_rows(snapshot), preload)
        model.contrast = tuple(_over(union, snapshot, s, preload, True) for s in (spec, spec.rival))
    return model


def _vocabulary(snapshot: Snapshot, rows: list[ModelRow], preload: bool) -> Vocabulary:
    """Return the union of some models' vocabularies."""
    stored = StoredVocabulary(snapshot, [row.id for row in rows])
    return stored.in_memory() if preload else stored


def _over(
    vocabulary: Vocabulary, snapshot: Snapshot, spec: ModelSpec, preload: bool, as_mixture: bool
) -> LanguageModel:
    """Return a spec's model over a vocabulary. Only a mixture's may be wider than its own."""

    def part(row: ModelRow) -> LanguageModel:
        model = built(row)
        if not preload:
            model.lasting = snapshot.lasting(row)
        return model

    def built(row: ModelRow) -> LanguageModel:
        if row.imported_order:
            imported = ImportedTables(snapshot, row, spec.order_of(snapshot, [row]))
            tables = hashed_tables(imported, EXACT_FLOATS) if preload else imported
            return FinishedModel(row.name, tables, snapshot.tokenizer)
        model = counted_model(snapshot, row, vocabulary, spec)
        if preload:
            model.preload(snapshot, with_hashed_copy=not as_mixture)
        return model

    rows, weights = zip(*spec.models(snapshot), strict=True)
    return Mixture(list(map(part, rows)), weights, vocabulary) if as_mixture else part(rows[0])


def counted_models(snapshot: Snapshot, spec: ModelSpec) -> list[CountedModel]:
    """Return each of a spec's models over their joint vocabulary. None may be imported."""
    rows = spec.counted_rows(snapshot)
    vocabulary = StoredVocabulary(snapshot, [row.id for row in rows])
    return [counted_model(snapshot, row, vocabulary, spec) for row in rows]


def counted_model(
    snapshot: Snapshot,
    row: ModelRow,
    vocabulary: Vocabulary,
    spec: ModelSpec,
    base: Callable[[Array], Array] | None = None,
) -> CountedModel:
    """Return one counted model, with the parameters given, or else tuned, or else the defaults."""
    if not row.tokens:
        raise ModelError(f"the model {row.name!r} is empty; ingest some text into it")
    kind = estimator_named(spec.smoothing_of(snapshot, [row]))
    order = spec.order_of(snapshot, [row])
    parameters = dict(spec.parameters)
    if kind.tunable and not parameters:
        parameters = _saved(snapshot, row, kind.name, order)
    size = spec.vocab_size or len(vocabulary)
    estimator = kind(order, size, snapshot.counts_of_counts(row.id), parameters)
    return CountedModel(snapshot, row, vocabulary, estimator, base)


def adapting_key(snapshot: Snapshot, spec: ModelSpec) -> tuple[ModelRow, str, int]:
    """Return the model, name and order under which a spec's parameters for adapting are saved.

    A mixture's are kept with the first of its models, under a name that lists the others.
    """
    first, *others = sorted((row for row, _ in spec.models(snapshot)), key=lambda row: row.name)
    smoothing = spec.smoothing_of(snapshot, [first, *others])
    name = " with ".join([smoothing + ADAPTED, *(row.name for row in others)])
    return first, name, spec.order_of(snapshot, [first, *others])


def adapting_parameters(snapshot: Snapshot, spec: ModelSpec) -> CacheParameters:
    """Return the parameters for adapting that were tuned for a spec, or else the defaults."""
    return snapshot.cached(
        (CacheParameters, spec),
        lambda: CacheParameters(**_saved(snapshot, *adapting_key(snapshot, spec))),
    )


def _saved(snapshot: Snapshot, row: ModelRow, name: str, order: int) -> dict[str, Any]:
    """Return the parameters that tuning saved under a name and order, which may be none."""
    saved = snapshot.saved_parameters(row)
    return {(each.smoothing, each.order): each.parameters for each in saved}.get((name, order), {})
