"""Fitting parameters on held-out text, and comparing estimators on it."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from ngramdb.arrays import Array
from ngramdb.errors import ModelError, require
from ngramdb.results import Comparison, ProgressCallback, Tuning
from ngramdb.smoothing.counts import Level
from ngramdb.smoothing.registry import ESTIMATORS, names_with
from ngramdb.smoothing.search import mixture_weights
from ngramdb.storage.database import Database
from ngramdb.tasks.choice import Choice, model_named
from ngramdb.tasks.evaluate import Tally, corpus_windows, require_perplexity
from ngramdb.tasks.scorer import Scorer
from ngramdb.text.corpus import Texts


def tune(
    database: Database, choice: Choice, texts: Texts, progress: ProgressCallback | None
) -> Tuning:
    with database.snapshot() as snapshot:
        scorer = Scorer(snapshot, choice)  # its own, since fitting changes the estimator
        require_perplexity(scorer)
        if len(scorer.components) > 1:
            return _tune_mixture(scorer, texts, progress)
        tuning = _tune_estimator(scorer, texts, progress)
    with database.transaction() as transaction:
        assert transaction.before
        tuned = scorer.components[0].model
        model = replace(tuned, id=model_named(transaction.before, tuned.name).id)
        transaction.save_parameters(model, tuning.smoothing, tuning.order, tuning.parameters)
    return tuning


def reset(database: Database, choice: Choice) -> None:
    with database.transaction() as transaction:
        assert transaction.before
        models, order = choice.resolve(transaction.before)
        for model, _ in models:
            transaction.save_parameters(model, choice.smoothing, order, None)


def _tune_estimator(scorer: Scorer, texts: Texts, progress: ProgressCallback | None) -> Tuning:
    kind, (component,) = scorer.kind, scorer.components
    require(kind.tunable, f"{kind.name} has nothing to tune; choose from {names_with('tunable')}")
    parts = [
        scorer.levels(component, batch) for batch, _ in corpus_windows(scorer, texts, progress)
    ]
    levels, base = list(map(_joined, zip(*parts, strict=True))), 1 / scorer.vocab_size
    tallies = scorer.lookup.counts_of_counts(component.model.id)
    try:
        before = _perplexity(component.estimator.probability(levels, base))
    except ModelError:  # it has no parameters until it is tuned
        before = None
    parameters = kind(scorer.order, scorer.vocab_size, tallies, {}).fit(levels, base)
    after = kind(scorer.order, scorer.vocab_size, tallies, parameters).probability(levels, base)
    return Tuning(kind.name, scorer.order, parameters, _perplexity(after), before)


def _tune_mixture(scorer: Scorer, texts: Texts, progress: ProgressCallback | None) -> Tuning:
    parts = np.hstack(
        [
            [scorer.probabilities_of(component, batch) for component in scorer.components]
            for batch, _ in corpus_windows(scorer, texts, progress)
        ]
    )
    weights = mixture_weights(list(parts))
    names = [component.model.name for component in scorer.components]
    return Tuning(
        scorer.kind.name,
        scorer.order,
        {"weights": dict(zip(names, weights, strict=True))},
        _perplexity(np.array(weights) @ parts),
        _perplexity(np.array([component.weight for component in scorer.components]) @ parts),
    )


def _joined(parts: Sequence[Level]) -> Level:
    figures = [field.name for field in fields(Level) if field.name not in ("order", "weights")]
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in figures}
    return replace(parts[0], **joined)  # type: ignore[arg-type]


def _perplexity(probabilities: Array) -> float:
    tally = Tally()
    tally.add(probabilities, np.zeros(len(probabilities), bool))
    return tally.result().perplexity


def compare(
    database: Database, choice: Choice, texts: Texts, progress: ProgressCallback | None
) -> list[Comparison]:
    with database.snapshot() as snapshot:
        # Katz's levels are the raw ones, with its weights besides.
        raw = Scorer(snapshot, replace(choice, smoothing="good-turing", parameters=()))
        rivals = {
            Scorer(snapshot, _rival(choice, name, order, raw.order)): Tally()
            for order in range(1, raw.order + 1)
            for name, kind in ESTIMATORS.items()
            if kind.normalised
        }
        for batch, oov in corpus_windows(raw, texts, progress):
            counts = [
                (raw.levels(each, batch), snapshot.levels(each.model.id, batch, raw.order))
                for each in raw.components
            ]
            for scorer in list(rivals):
                try:
                    rivals[scorer].add(_mixed(scorer, counts), oov)
                except ModelError:  # it has no parameters until it is tuned
                    del rivals[scorer]
    results = []
    for scorer, tally in rivals.items():
        totals = tally.result()
        tuned = all(each.estimator.parameters for each in scorer.components)
        figures = totals.perplexity, totals.perplexity_without_oovs
        given = choice.parameters and scorer.kind.name == choice.smoothing
        results.append(Comparison(scorer.kind.name, scorer.order, *figures, tuned and not given))
    return sorted(results, key=lambda row: (row.perplexity_without_oovs, row.order, row.smoothing))


def _rival(choice: Choice, name: str, order: int, highest: int) -> Choice:
    """Given parameters hold for their own estimator, and lambdas for their own order."""
    applies = name == choice.smoothing and (order == highest or "delta" in dict(choice.parameters))
    parameters = choice.parameters if applies else ()
    return replace(choice, smoothing=name, order=order, parameters=parameters)


def _mixed(scorer: Scorer, counts: list[tuple[list[Level], list[Level]]]) -> Array:
    mixed = np.zeros(len(counts[0][0][0].count))
    for component, (raw, adjusted) in zip(scorer.components, counts, strict=True):
        cut = component.estimator.raw_from - 1
        levels = adjusted[:cut] + raw[cut : scorer.order]
        mixed += component.weight * component.estimator.probability(levels, 1 / scorer.vocab_size)
    return mixed
