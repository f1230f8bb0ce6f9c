"""Drawing frequencies by group as a chart."""

import math
import os
import warnings
from collections.abc import Sequence
from typing import Any, BinaryIO

from ngramdb._util.charts import save_chart
from ngramdb.errors import require
from ngramdb.messages import option, warn
from ngramdb.results import Frequency
from ngramdb.settings import StrPath

_MAX_BARS = 200
# Users' text is no formula, even between dollar signs, and stays text in an SVG file.
_STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none"}


def plot(groups: Sequence[Frequency], title: str, by: str, file: BinaryIO, path: StrPath) -> None:
    """Draw the matches per million words: as a line if the groups are numbers, or else as bars."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    named = [each for each in groups if each.group is not None]
    is_series = len(named) > 1 and all(_is_number(each.group) for each in named)
    require(
        is_series or len(groups) <= _MAX_BARS,
        f"{option('plot')} draws at most {_MAX_BARS} bars, and there are {len(groups):,} groups",
    )
    rate = "Matches per million words"
    with rc_context(_STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        height = 4.5 if is_series else 1.5 + 0.3 * len(groups)
        figure = Figure(figsize=(8, height), layout="constrained")
        axes = figure.subplots()
        if is_series:
            axes.plot([each.group for each in named], [each.per_million for each in named], "o-")
            if len(named) < len(groups):  # null sorts first
                axes.axhline(groups[0].per_million, color="grey", linestyle="--", label="(none)")
                axes.legend()
            axes.set(xlabel=_short(by), ylabel=rate, ylim=(0, None))
            is_whole = all(isinstance(each.group, int) for each in named)
            axes.xaxis.set_major_locator(MaxNLocator(integer=is_whole, steps=[1, 2, 5, 10]))
            axes.ticklabel_format(useOffset=False, style="plain")
        else:
            labels = ["(none)" if each.group is None else _short(each.group) for each in groups]
            axes.barh(range(len(groups)), [each.per_million for each in groups], tick_label=labels)
            axes.set(xlabel=rate, ylabel=_short(by), xlim=(0, None), ylim=(len(groups), -1))
        axes.set(title=_short(title), axisbelow=True)
        axes.grid(alpha=0.3)
        save_chart(figure, file, path)
    is_svg = os.fspath(path).lower().endswith(".svg")
    if not is_svg and any("missing from" in str(each.message) for each in caught):
        warn("matplotlib's font lacks some of the chart's characters; an .svg file keeps them")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _short(value: object) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= 40 else f"…{text[-39:]}"
