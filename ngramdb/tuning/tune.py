"""Fitting parameters on held-out text."""

from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from functools import partial

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb._util.progress import ProgressMeter
from ngramdb.errors import ModelError, require
from ngramdb.inputs.texts import Texts, as_many
from ngramdb.lm.adapted import AdaptedModel
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.mixture import Mixture
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec, model_named
from ngramdb.lm.stored import build_model, cache_key, cache_parameters, require_counts
from ngramdb.query.batch import Batch, corpus_windows, require_text
from ngramdb.query.documents import Documents
from ngramdb.query.perplexity import PerplexityTotals, require_perplexity
from ngramdb.results import ProgressCallback, Tuning
from ngramdb.smoothing.cache import CacheParameters, Weights, fitted, interpolated
from ngramdb.smoothing.counts import Level
from ngramdb.smoothing.fitting import mixture_weights
from ngramdb.smoothing.registry import names_with
from ngramdb.storage.database import Database


def tune(
    database: Database, spec: ModelSpec, texts: Texts, progress: ProgressCallback | None
) -> Tuning:
    """Fit and save an estimator's parameters, or find a mixture's weights."""
    with database.snapshot() as snapshot:
        model = build_model(snapshot, spec)
        require_perplexity(model)
        if isinstance(model, Mixture):
            names = [row.name for row, _ in spec.models(snapshot)]
            return _tune_mixture(model, names, texts, progress)
        require_counts(spec.models(snapshot)[0][0])
        assert isinstance(model, CountedModel)
        tuning = _tune_estimator(model, texts, progress)
    with database.transaction() as transaction:
        assert transaction.before
        row = replace(model.row, id=model_named(transaction.before, model.row.name).id)
        transaction.save_parameters(row, tuning.smoothing, tuning.order, tuning.parameters)
    return tuning


def tune_cache(
    database: Database, spec: ModelSpec, texts: Texts, progress: ProgressCallback | None
) -> Tuning:
    """Fit and save how a model adapts to documents."""
    with database.snapshot() as snapshot:
        model, before = build_model(snapshot, spec), cache_parameters(snapshot, spec)
        require_perplexity(model)
        probabilities, ids, numbers = _read_documents(model, texts, progress)

    def weights_with(half_life: float) -> Weights:
        return AdaptedModel(model, CacheParameters(half_life)).weights(ids, numbers, True, len(ids))

    def perplexity_with(cache: CacheParameters) -> float:
        return _perplexity(interpolated(probabilities, weights_with(cache.half_life), cache.alphas))

    best = fitted(probabilities, weights_with)
    parameters = asdict(best)
    with database.transaction() as transaction:
        assert transaction.before
        row, name, order = cache_key(transaction.before, spec)
        transaction.upgrade()  # a release that reads only format 1 would take the row for damage
        transaction.save_parameters(row, name, order, parameters)
    return Tuning(name, order, parameters, perplexity_with(best), perplexity_with(before))


def reset_cache(database: Database, spec: ModelSpec) -> None:
    """Drop what `tune_cache` saved."""
    with database.transaction() as transaction:
        assert transaction.before
        transaction.save_parameters(*cache_key(transaction.before, spec), None)


def _read_documents(
    model: LanguageModel, texts: Texts, progress: ProgressCallback | None
) -> list[Array]:
    """Each token's own probability, its id, and the number of its document."""
    documents, meter = Documents(), ProgressMeter(progress, "scoring", None, "tokens")
    parts = []
    for some in documents.batches(as_many(texts), model.batch_chars):
        batch = Batch.of(model, some)
        parts.append(
            (10 ** model.log10_probabilities(batch.ids), batch.ids, documents.numbers(batch))
        )
        meter.advance(len(batch.ids))
    require_text(meter.done)
    return list(map(np.concatenate, zip(*parts, strict=True)))


def reset_tuning(database: Database, spec: ModelSpec) -> None:
    """Drop what `tune` saved."""
    with database.transaction() as transaction:
        assert transaction.before
        for row, _ in spec.models(transaction.before):
            order = spec.order_of(transaction.before, [row])
            transaction.save_parameters(row, spec.smoothing, order, None)


def _tune_estimator(model: CountedModel, texts: Texts, progress: ProgressCallback | None) -> Tuning:
    kind = type(model.estimator)
    require(kind.tunable, f"{kind.name} has nothing to tune; choose from {names_with('tunable')}")
    parts = [model.levels(windows) for windows, _ in corpus_windows(model, texts, progress)]
    levels = list(map(_joined, zip(*parts, strict=True)))
    try:
        before = _perplexity(model.estimator.probability(levels, model.uniform))
    except ModelError:  # it has no parameters until it is tuned
        before = None
    tallies = model.lookup.counts_of_counts(model.row.id)
    estimator_with = partial(kind, model.order, model.estimator.vocab_size, tallies)
    parameters = estimator_with({}).fit(levels, model.uniform)
    tuned = _perplexity(estimator_with(parameters).probability(levels, model.uniform))
    return Tuning(kind.name, model.order, parameters, tuned, before)


def _tune_mixture(
    mixture: Mixture, names: list[str], texts: Texts, progress: ProgressCallback | None
) -> Tuning:
    parts = np.hstack(
        [
            [model.probabilities(windows[-model.order :])[0] for model, _ in mixture.parts]
            for windows, _ in corpus_windows(mixture, texts, progress)
        ]
    )
    weights = mixture_weights(list(parts))
    return Tuning(
        mixture.smoothing,
        mixture.order,
        {"weights": dict(zip(names, weights, strict=True))},
        _perplexity(np.array(weights) @ parts),
        _perplexity(np.array([weight for _, weight in mixture.parts]) @ parts),
        dict(zip(names, map(_perplexity, parts), strict=True)),
    )


def _joined(parts: Sequence[Level]) -> Level:
    names = [each.name for each in fields(Level) if each.name not in ("order", "weights")]
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Level(parts[0].order, **joined)


def _perplexity(probabilities: Array) -> float:
    no_oovs = np.zeros(len(probabilities), bool)
    return PerplexityTotals.of(log10s(probabilities), no_oovs).result().perplexity
