"""Fitting an estimator's parameters, a mixture's weights or a cache's, on held-out text."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from typing import cast

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb.db.log import Plan
from ngramdb.db.snapshot import Snapshot
from ngramdb.errors import ModelError, option, require, warn
from ngramdb.files.corpus import Texts, estimated_tokens
from ngramdb.lm.adapting import DocumentScorer, scored_in_order, text_weights
from ngramdb.lm.building import Builder, adapting_key, adapting_parameters, language_model
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.encoding import corpus_windows, require_text
from ngramdb.lm.held_out import require_held_out
from ngramdb.lm.mixture import Mixture
from ngramdb.lm.score import perplexity_of, require_perplexity
from ngramdb.lm.smoothing import names_with
from ngramdb.lm.smoothing.cache import CacheParameters, fitted, with_cache
from ngramdb.lm.smoothing.estimator import Level, mixture_weights
from ngramdb.lm.spec import ModelSpec, model_named
from ngramdb.lm.stored import StoredModel
from ngramdb.results import ProgressCallback, Tuning
from ngramdb.text.normalizing import clean_label


def tune(
    stored: StoredModel,
    texts: Texts,
    plan: Plan,
    progress: ProgressCallback | None,
    save: str | None,
    force: bool,
) -> Tuning:
    """Fit and save an estimator's parameters, or find a mixture's weights, on held-out text."""
    spec = stored.spec
    with stored.database.snapshot() as snapshot:
        require_perplexity(chosen := language_model(snapshot, spec))
        names = [row.name for row, _ in spec.models(snapshot)]
        if save is not None:
            _require_room(snapshot, save := clean_label(save), names)
        if not isinstance(chosen, Mixture):
            (model,) = Builder(snapshot).counted_models(spec)
            name, tunable = model.smoothing, names_with("tunable")
            require(model.estimator.tunable, f"{name} has nothing to tune; choose from {tunable}")
        windows = [batch for batch, _ in corpus_windows(chosen, texts, progress)]
        ids = np.concatenate([batch[-1] for batch in windows])
        if not force:
            require_held_out(snapshot, spec, ids)
        with stored.open_in(snapshot, len(ids)) as fast:
            if isinstance(fast, CountedModel):
                tuning = _tune_estimator(fast, spec, windows)
            else:
                tuning = _tune_mixture(cast(Mixture, fast), names, windows)
    if len(names) == 1 or save:
        with stored.database.transaction(plan) as transaction:
            assert transaction.before
            if save:
                _require_room(transaction.before, save, names)  # the store may have changed
                transaction.save_mixture(save, tuning.parameters["weights"])
            else:
                # The revision stays that of the counts that were fitted, so later changes show.
                row = replace(model.row, id=model_named(transaction.before, model.row.name).id)
                transaction.save_parameters(row, tuning.smoothing, tuning.order, tuning.parameters)
    return tuning


def tune_adapting(
    stored: StoredModel, texts: Texts, plan: Plan, progress: ProgressCallback | None, force: bool
) -> Tuning:
    """Fit the cache's half-life and weights on held-out documents, and save them."""
    tokens = estimated_tokens(texts)
    with stored.database.snapshot() as snapshot, stored.open_in(snapshot, tokens) as model:
        require_perplexity(model)
        before = adapting_parameters(snapshot, stored.spec)
        meter = ProgressMeter(progress, "scoring", None, "tokens")
        documents, parts = DocumentScorer(before), []
        for items, batch, logs in scored_in_order(model, texts):
            parts.append((10**logs, batch.ids, documents.document_numbers(items, batch)))
            meter.advance(len(logs))
        require_text(meter.done)
        probabilities, ids, numbers = map(np.concatenate, zip(*parts, strict=True))
        if not force:
            require_held_out(snapshot, stored.spec, ids)

    weights_with = partial(text_weights, ids, numbers, True)  # for any half-life

    def perplexity_with(cache: CacheParameters) -> float:
        return perplexity_of(with_cache(probabilities, weights_with(cache.half_life), cache.alphas))

    best = fitted(probabilities, weights_with)
    parameters = asdict(best)
    with stored.database.transaction(plan) as transaction:
        assert transaction.before
        row, name, order = adapting_key(transaction.before, stored.spec)
        transaction.save_parameters(row, name, order, parameters)
    return Tuning(name, order, parameters, perplexity_with(best), perplexity_with(before))


def reset_tuning(stored: StoredModel, adapts: bool, plan: Plan) -> None:
    """Drop the parameters that were saved for the chosen model, estimator and order.

    With `adapts`, drop those for adapting instead, which are the only ones that a mixture has.
    """
    spec = stored.spec
    with stored.database.transaction(plan) as transaction:
        before = transaction.before
        assert before
        (row, _), *others = spec.models(before)
        if adapts:
            transaction.save_parameters(*adapting_key(before, spec), None)
        elif others:
            warn(
                "nothing was dropped for the mixture; for one model's parameters give "
                f"{option('model')}, for adapting {option('adapt', True)}, and for a saved mixture "
                "use remove"
            )
        else:
            smoothing, order = spec.smoothing_of(before, [row]), spec.order_of(before, [row])
            transaction.save_parameters(row, smoothing, order, None)


def _require_room(snapshot: Snapshot, name: str, models: list[str]) -> None:
    """Raise an error unless a mixture of some models can be saved under a name."""
    require(len(models) > 1, f"{option('save')} keeps a mixture, so give {option('mix')} too")
    require(name, f"{option('save')} needs a name")
    if name in snapshot.models:
        raise ModelError(f"there is a model {name!r} already; give {option('save')} another name")
    for model in models:
        model_named(snapshot, model)


def _tune_estimator(model: CountedModel, spec: ModelSpec, batches: Iterable[Array]) -> Tuning:
    """Return the parameters that make held-out text likeliest, with the perplexities."""
    kind = type(model.estimator)
    levels = list(map(_joined, zip(*map(model.levels, batches), strict=True)))
    try:
        before = perplexity_of(model.estimator.probability(levels, model.uniform))
    except ModelError:  # it has no parameters until it is tuned
        before = None
    tallies = model.estimator.counts_of_counts
    estimator_with = partial(kind, model.order, model.estimator.vocab_size, tallies)
    parameters = estimator_with(dict(spec.parameters)).fit(levels, model.uniform)
    tuned = perplexity_of(estimator_with(parameters).probability(levels, model.uniform))
    return Tuning(kind.name, model.order, parameters, tuned, before)


def _tune_mixture(mixture: Mixture, names: list[str], batches: Iterable[Array]) -> Tuning:
    """Return the weights that make held-out text likeliest, with the perplexities."""
    parts = np.hstack(
        [
            [model.probabilities(windows[-model.order :])[0] for model, _ in mixture.parts]
            for windows in batches
        ]
    )
    weights = mixture_weights(list(parts))
    return Tuning(
        mixture.smoothing,
        mixture.order,
        {"weights": dict(zip(names, weights, strict=True))},
        perplexity_of(np.array(weights) @ parts),
        perplexity_of(np.array([weight for _, weight in mixture.parts]) @ parts),
        dict(zip(names, map(perplexity_of, parts), strict=True)),
    )


def _joined(parts: Sequence[Level]) -> Level:
    """Return one order's levels for several batches of windows as a single level."""
    names = [each.name for each in fields(Level) if each.name not in ("order", "weights")]
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Level(parts[0].order, **joined)
