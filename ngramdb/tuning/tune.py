"""Fitting an estimator's parameters, or a mixture's weights, on held-out text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import cast

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import ModelError, require
from ngramdb.inputs.texts import Texts
from ngramdb.lm.building import adapting_key, counted_models, language_model
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.mixture import Mixture
from ngramdb.lm.spec import model_named
from ngramdb.lm.stored import StoreOrigin
from ngramdb.messages import option, warn
from ngramdb.query.batch import corpus_windows
from ngramdb.query.perplexity import perplexity_of, require_perplexity
from ngramdb.results import ProgressCallback, Tuning
from ngramdb.smoothing.counts import Level
from ngramdb.smoothing.fitting import mixture_weights
from ngramdb.smoothing.registry import names_with
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.writing.log import Plan
from ngramdb.tokens.normalizing import clean_label
from ngramdb.tuning.held_out import require_held_out


def tune(
    stored: StoreOrigin,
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

        def held_out() -> Iterator[Array]:
            """Yield the text's windows in batches, and then refuse it if it wasn't held out."""
            ids = []
            for windows, _ in corpus_windows(chosen, texts, progress):
                ids.append(windows[-1].copy())
                yield windows
            if not force:
                require_held_out(snapshot, spec, np.concatenate(ids))

        if len(names) > 1:
            tuning = _tune_mixture(cast(Mixture, chosen), names, held_out())
        else:
            (model,) = counted_models(snapshot, spec)
            tuning = _tune_estimator(model, held_out())
    if len(names) > 1:
        if save is not None:
            _save_mixture(stored, plan, save, tuning.parameters["weights"])
        return tuning
    with stored.database.transaction(plan) as transaction:
        assert transaction.before
        # The revision stays that of the counts that were fitted, so that later changes show.
        row = replace(model.row, id=model_named(transaction.before, model.row.name).id)
        transaction.save_parameters(row, tuning.smoothing, tuning.order, tuning.parameters)
    return tuning


def _require_room(snapshot: Snapshot, name: str, models: list[str]) -> None:
    """Raise an error unless a mixture of some models can be saved under a name."""
    require(len(models) > 1, f"{option('save')} keeps a mixture, so give {option('mix')} too")
    require(name, f"{option('save')} needs a name")
    if name in snapshot.models:
        raise ModelError(f"there is a model {name!r} already; give {option('save')} another name")
    for model in models:
        model_named(snapshot, model)


def _save_mixture(stored: StoreOrigin, plan: Plan, name: str, weights: dict[str, float]) -> None:
    with stored.database.transaction(plan) as transaction:
        assert transaction.before
        _require_room(transaction.before, name, list(weights))  # the store may have changed
        transaction.save_mixture(name, weights)


def reset_tuning(stored: StoreOrigin, adapts: bool, plan: Plan) -> None:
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


def _tune_estimator(model: CountedModel, batches: Iterable[Array]) -> Tuning:
    """Return the parameters that make held-out text likeliest, with the perplexities."""
    kind = type(model.estimator)
    require(kind.tunable, f"{kind.name} has nothing to tune; choose from {names_with('tunable')}")
    parts = list(map(model.levels, batches))
    levels = list(map(_joined, zip(*parts, strict=True)))
    try:
        before = perplexity_of(model.estimator.probability(levels, model.uniform))
    except ModelError:  # it has no parameters until it is tuned
        before = None
    tallies = model.estimator.counts_of_counts
    estimator_with = partial(kind, model.order, model.estimator.vocab_size, tallies)
    parameters = estimator_with({}).fit(levels, model.uniform)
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
