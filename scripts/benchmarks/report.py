"""The table of results, printed a row at a time, and its plot."""

import json
import os
import platform
import sqlite3
import time
from contextlib import contextmanager, suppress
from pathlib import Path

MEMORY_BUDGET = 512  # MB
COLUMNS = ["Measure", "ngramdb", "Beside", "Ratio", "Target", "Peak memory"]


def processor():
    """Return the name of this machine's processor."""
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def format_number(value):
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def verdict(value, at_most=None, at_least=None):
    """Return the Target cell of a row: the bound, if any, and whether the value meets it."""
    if at_most is None and at_least is None:
        return ""
    target = f"≥ {at_least:.3g}" if at_most is None else f"≤ {at_most:.3g}"
    if value is None:
        return f"{target}, not measured"
    met = value >= at_least if at_most is None else value <= at_most
    return f"{target}, {'met' if met else 'MISSED'}"


class Report:
    """The results, printed as Markdown tables.

    Rows are also kept in a JSON file, so that a plot can draw on several runs.
    """

    def __init__(self, path):
        self.path = path
        self.rows = json.loads(path.read_text("utf-8")) if path.exists() else {}
        print(
            f"{os.cpu_count()} cores of {processor()}, Python {platform.python_version()}, "
            f"SQLite {sqlite3.sqlite_version}"
        )

    @contextmanager
    def section(self, name):
        """Print a section's heading, and afterwards how long it took."""
        print(f"\n## {name}\n", flush=True)
        self._has_header = False
        start = time.perf_counter()
        yield
        print(f"\nThe section took {time.perf_counter() - start:.0f} s.", flush=True)

    def header(self, columns):
        """Start the section's table with other columns than the usual ones."""
        self._has_header = True
        self.cells(*columns)
        self.cells(*["---"] * len(columns))

    def cells(self, *cells):
        """Print a row of the section's table."""
        if not self._has_header:
            self.header(COLUMNS)
        print(f"| {' | '.join(cells)} |", flush=True)

    def row(self, measure, ours, theirs=None, peer="", *, unit="", megabytes=0, **target):
        """Print and save one measurement, with the peer's and their ratio if there is a peer.

        The target, `at_most` or `at_least`, bounds `ours / theirs`.
        """
        ratio = ours / theirs if theirs else None
        cells = [
            measure,
            f"{format_number(ours)} {unit}".strip(),
            f"{format_number(theirs)} {unit}".strip() + f", {peer}" if theirs else "",
            f"{ratio:.3g}" if theirs else "",
            verdict(ratio, **target),
            f"{megabytes:.0f} MB" if megabytes else "",
        ]
        self.cells(*cells)
        self.rows[f"{measure}, {peer}"] = {
            "measure": measure,
            "peer": peer,
            "unit": unit,
            "value": ours,
            "ratio": ratio,
        }
        self.path.write_text(json.dumps(self.rows, indent=1), "utf-8")

    def time(self, measure, ours, theirs=None, peer="", *, unit="s", **target):
        """Add a row that compares the times of two runs."""
        scale = {"s": 1, "ms": 1e3}[unit]
        times = [run and run.seconds * scale for run in (ours, theirs)]
        self.row(measure, *times, peer, unit=unit, megabytes=ours.megabytes, **target)

    def speed(self, measure, tokens, ours, theirs, peer, **target):
        """Add a row that compares two runs over the same tokens, in millions a second."""
        rates = [run and tokens / run.seconds / 1e6 for run in (ours, theirs)]
        self.row(measure, *rates, peer, unit="M tokens/s", megabytes=ours.megabytes, **target)

    def memory(self, measure, megabytes, budget=MEMORY_BUDGET):
        """Add a row that compares a peak of memory with the budget."""
        self.row(measure, megabytes, budget, "the budget", unit="MB", at_most=1)


def plot(rows, path):
    """Save a bar chart of ngramdb's time divided by KenLM's, for each row that has both."""
    from matplotlib.figure import Figure

    ratios = {
        row["measure"]: row["ratio"] if row["unit"] == "s" else 1 / row["ratio"]
        for row in rows.values()
        if row["ratio"] and row["peer"].startswith("KenLM") and row["unit"] in ("s", "M tokens/s")
    }
    figure = Figure(figsize=(10, 1 + 0.3 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:green" if ratio < 1 else "tab:orange" for ratio in ratios.values()]
    labels = [measure.replace("`", "") for measure in ratios]
    axes.bar_label(axes.barh(labels, list(ratios.values()), color=colours), fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("ngramdb's time divided by KenLM's (below 1, ngramdb is faster)")
    figure.savefig(path, dpi=100)
