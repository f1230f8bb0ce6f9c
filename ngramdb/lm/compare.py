"""Ranking every estimator at every order, from one pass over the counts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np

from ngramdb._util.arguments import chart_format
from ngramdb._util.arrays import log10s
from ngramdb._util.outfiles import not_an_input, output_file
from ngramdb.db.lookup import Lookup
from ngramdb.db.snapshot import Snapshot
from ngramdb.errors import ModelError
from ngramdb.files.corpus import Texts, estimated_tokens, paths_of
from ngramdb.lm.building import Builder
from ngramdb.lm.copying import LOOKUPS_TO_WEIGH, Copier
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.encoding import corpus_windows
from ngramdb.lm.score import PerplexityTotals
from ngramdb.lm.smoothing import ESTIMATORS
from ngramdb.lm.spec import ModelSpec
from ngramdb.lm.stored import StoredModel
from ngramdb.results import Comparison, ProgressCallback
from ngramdb.settings import Resources, StrPath

_MARKERS = "os^vD<>Ph*"


def compare(
    stored: StoredModel, texts: Texts, plot: StrPath | None, progress: ProgressCallback | None
) -> list[Comparison]:
    """Return every estimator's perplexity at every order, best first when OOVs are left out.

    With `plot`, also draw them in that file. A bad path is refused before the work is done.
    """
    if plot is not None:
        chart_format(plot)  # to refuse it before the work is done
        with output_file(plot, stored.guard(), not_an_input(paths_of(texts))) as file:
            _draw(results := compare(stored, texts, None, progress), file, plot)
        return results
    with stored.database.snapshot() as snapshot:
        results = _comparisons(snapshot, stored.spec, texts, progress)
    return sorted(results, key=lambda row: (row.perplexity_without_oovs, row.order, row.smoothing))


def _comparisons(
    snapshot: Snapshot, spec: ModelSpec, texts: Texts, progress: ProgressCallback | None
) -> list[Comparison]:
    """Score the text with every rival. A rival is one estimator and order for all the models."""
    weights = [weight for _, weight in spec.models(snapshot)]
    rows, builder = spec.counted_rows(snapshot), Builder(snapshot)
    live = _all_counts(spec, builder)
    highest = live[0][0].order
    copier = Copier(estimated_tokens(texts) * LOOKUPS_TO_WEIGH // 2, Resources.of())
    rivals = {
        tuple(builder.counted_models(_rival(spec, name, order, highest))): PerplexityTotals()
        for order in range(1, highest + 1)
        for name, kind in ESTIMATORS.items()
        if kind.normalised
    }
    for windows, oov in corpus_windows(live[0][0], texts, progress):
        lower = windows[1:] if highest > 1 else windows  # the highest order is never adjusted
        # Each model is copied twice.
        with copier.copy(snapshot, (compare, spec), 2 * rows, partial(_all_counts, spec)) as copy:
            counts = [(raw.levels(windows), other.levels(lower)) for raw, other in copy or live]
        for rival in list(rivals):
            try:
                mixed = np.zeros(len(oov))
                for weight, model, (raw, adjusted) in zip(weights, rival, counts, strict=True):
                    cut = model.estimator.raw_from - 1
                    levels = adjusted[:cut] + raw[cut : model.order]
                    mixed += weight * model.estimator.probability(levels, model.uniform)
                rivals[rival] += PerplexityTotals.of(log10s(mixed), oov)
            except ModelError:  # it has no parameters until it is tuned
                del rivals[rival]
    results = []
    for rival, totals in rivals.items():
        name, total = rival[0].smoothing, totals.result()
        given = spec.parameters and name == spec.smoothing
        tuned = not given and all(model.estimator.parameters for model in rival)
        results.append(
            Comparison(name, rival[0].order, total.perplexity, total.perplexity_without_oovs, tuned)
        )
    return results


def _all_counts(spec: ModelSpec, builder: Builder) -> list[tuple[CountedModel, Lookup]]:
    """Return each model under Katz's estimator, and its adjusted counts.

    Katz's levels are the raw ones, with its weights besides, so the two serve every estimator.
    """
    katz = builder.counted_models(replace(spec, smoothing="good-turing", parameters=()))
    return [(each, builder.lookup(each.row, max(each.order - 1, 1), each.order)) for each in katz]


def _rival(spec: ModelSpec, name: str, order: int, highest: int) -> ModelSpec:
    """Return the spec with another estimator and order.

    Parameters that were given apply only to their own estimator, and lambdas to their own order.
    """
    applies = name == spec.smoothing and (order == highest or "delta" in dict(spec.parameters))
    return replace(spec, smoothing=name, order=order, parameters=spec.parameters if applies else ())


def _draw(comparisons: Sequence[Comparison], file: BinaryIO, path: StrPath) -> None:
    """Draw perplexity against order: all estimators on the left, and the best on the right."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogFormatter

    curves: dict[str, dict[int, float]] = {}
    for row in comparisons:  # best first, which orders the legend
        if math.isfinite(row.perplexity_without_oovs):
            curves.setdefault(row.smoothing, {})[row.order] = row.perplexity_without_oovs
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    overview, detail = figure.subplots(1, 2)
    for axes, title in (overview, "All estimators"), (detail, "Within 60% of the best"):
        for marker, (name, curve) in zip(_MARKERS * 2, curves.items(), strict=False):
            axes.plot(*zip(*sorted(curve.items()), strict=True), marker=marker, label=name)
        axes.set(title=title, xlabel="Order", xticks=sorted({row.order for row in comparisons}))
        axes.grid(alpha=0.3)
    best = comparisons[0].perplexity_without_oovs
    overview.set(yscale="log", ylabel="Perplexity without OOVs (lower is better)")
    overview.yaxis.set_major_formatter(LogFormatter())
    overview.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    detail.set_ylim(0.97 * best, 1.6 * best)
    figure.legend(*overview.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(file, format=chart_format(path), dpi=120)
