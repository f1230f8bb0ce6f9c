"""Drawing the result of `compare` as a chart."""

import math
import os
from collections.abc import Sequence
from typing import BinaryIO

from ngramdb._util.extras import extra
from ngramdb.errors import require
from ngramdb.messages import option
from ngramdb.results import Comparison
from ngramdb.settings import StrPath

_EXTENSIONS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_MARKERS = "os^vD<>Ph*"


def require_chart(path: StrPath) -> None:
    """Raise an error unless a chart can be drawn in a file with this name."""
    require(
        os.fspath(path).lower().endswith(_EXTENSIONS),
        f"{option('plot')} needs a file name that ends in one of {', '.join(_EXTENSIONS)}",
    )
    extra("matplotlib", "plot", option("plot"))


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
    figure.savefig(file, format=os.fspath(path).rpartition(".")[2].lower(), dpi=120)
