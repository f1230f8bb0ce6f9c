"""Drawing the result of `compare` as a chart."""

import math
from collections.abc import Sequence
from typing import BinaryIO

from ngramdb._util.charts import save_chart
from ngramdb.results import Comparison
from ngramdb.settings import StrPath

_MARKERS = "os^vD<>Ph*"


def plot(comparisons: Sequence[Comparison], file: BinaryIO, path: StrPath) -> None:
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
    save_chart(figure, file, path)
