"""Warnings and progress bars on standard error, and the escaping of text for a terminal."""

import logging
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from ngramdb.errors import FLAG, spelled
from ngramdb.results import Progress, ProgressCallback

_SHORT_FLAGS = {"k": "-k", "model": "-m", "n": "-n", "smoothing": "-s"}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Return the text with control characters escaped, so that it can't steer a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shell_message(template: str) -> str:
    """Return a message of the library's, printable and with its options spelled as flags."""
    return printable(spelled(template, _as_flag))


def _as_flag(name: str, value: str | None) -> str:
    """Spell a keyword argument and its value as they are typed in a shell, as in `-s mle`."""
    flag = _SHORT_FLAGS.get(name) or "--" + name.replace("_", "-")
    return flag if value in (None, FLAG) else f"{flag} {value}"


class WarningPrinter(logging.Handler):
    """A logging handler that prints the library's warnings on standard error."""

    _last = ""

    def emit(self, record: logging.LogRecord) -> None:
        template = getattr(record, "template", record.getMessage())
        if template == self._last and not record.exc_info:  # as when several threads notice it
            return
        self._last = template
        print(f"Warning: {shell_message(template)}", file=sys.stderr, flush=True)
        if record.exc_info:
            traceback.print_exception(record.exc_info[1])


@contextmanager
def progress_bars() -> Iterator[ProgressCallback | None]:
    """Yield a callback that draws a bar for each stage, with its rate and the time left.

    Yield None instead if standard error is not a terminal.
    """
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress as rich
    from rich.console import Console

    bars = rich.Progress(
        rich.TextColumn("{task.description:<9}"),
        rich.BarColumn(20),
        rich.TextColumn("{task.fields[figures]}"),
        rich.TimeRemainingColumn(compact=True),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    stages: dict[str, rich.Task] = {}

    def show(progress: Progress) -> None:
        if progress.stage not in stages:
            bars.start()
            bars.add_task(progress.stage, total=None, figures="")
            stages[progress.stage] = bars.tasks[-1]
        task = stages[progress.stage]
        rate = f", {_abbreviate(task.speed)}/s" if task.speed else ""
        figures = f"{_abbreviate(progress.done)} {progress.unit}{rate}"
        total = progress.total and max(progress.total, progress.done)
        bars.update(task.id, completed=progress.done, total=total, figures=figures)

    try:
        yield show
    finally:
        if stages:
            bars.stop()


def _abbreviate(amount: float) -> str:
    """Return an amount in a short form, such as `950`, `1.2k` or `3.4M`."""
    for size, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if amount >= size:
            return f"{amount / size:.1f}{suffix}"
    return f"{amount:.0f}"
