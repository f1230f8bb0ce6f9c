"""Printing results, warnings and progress, with users' text escaped for a terminal."""

import json
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import ngramdb
from ngramdb.errors import FLAG, spelled
from ngramdb.results import OUTCOMES, Progress, ProgressCallback, fields_of, strict_json

_SHORT_FLAGS = {"k": "-k", "model": "-m", "n": "-n", "smoothing": "-s"}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_ROWS_PER_TABLE = 200  # a terminal shows a long result in parts, without waiting for its end
_UNESCAPED_CONTROL = re.compile("[\x7f-\x9f\u2028\u2029]")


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


def print_json(results: Iterable[Any]) -> None:
    """Print each result as one line of JSON, with all control characters escaped."""

    def plain(value: Any) -> Any:
        return fields_of(value) if hasattr(value, "__dataclass_fields__") else strict_json(value)

    encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=plain)
    for result in results:
        try:
            line = encoder.encode(result)
        except ValueError:  # it holds an infinity or NaN, which is too rare to look for first
            line = encoder.encode(strict_json(result))
        if "\x7f" in line or not line.isascii():
            line = _UNESCAPED_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", line)
        print(line)


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a header and rows as CSV.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    from ngramdb.files.delimited import result_cell, write_csv  # only this needs its imports

    terminal = sys.stdout.isatty()

    def cell(value: Any) -> Any:
        value = result_cell(value)
        return printable(value) if terminal and isinstance(value, str) else value

    rows = iter(rows)
    first = list(islice(rows, 1))  # so that an early error is not preceded by a header
    write_csv(sys.stdout, (list(map(cell, row)) for row in chain([columns], first, rows)))


def print_results(
    results: Iterable[Any], as_json: bool, *columns: str, as_csv: bool = False
) -> None:
    """Print whole results as JSON lines, or else the fields in `columns`, as a table or as CSV."""
    if as_json:
        print_json(results)
    else:
        rows = ([getattr(row, name) for name in columns] for row in results)
        (print_csv if as_csv else print_table)(columns, rows)


def print_result(result: Any, as_json: bool, *names: str) -> None:
    """Print one whole result as JSON, or else the named fields (by default all), one a line."""
    if as_json:
        print_json([result])
        return
    fields = result if isinstance(result, Mapping) else fields_of(result)
    width = max(map(len, names or fields))
    for name in names or fields:
        print(f"{name:<{width}}  {format_value(fields[name])}")


def print_summary(result: Any, as_json: bool, summary: object) -> None:
    """Print one whole result as JSON, or else a summary of it."""
    if as_json:
        print_json([result])
    else:
        print(summary)


def print_changes(changes: ngramdb.Changes, as_json: bool) -> None:
    """Print how many sources a write added, updated or removed, and how much text it counted."""
    if changes.planned and not as_json:
        print_results(changes.planned, False, "name", "model", "change")
    counts = [f"{n:,} {name}" for name in OUTCOMES if (n := getattr(changes, name))]
    summary = f"Sources: {', '.join(counts) or 'none'}."
    if changes.words:
        summary += f" Counted {changes.words:,} words in {changes.sentences:,} sentences."
    if changes.wrapped:
        summary += f" Read {changes.wrapped:,} file(s) as wrapped prose."
    if changes.removed_documents and (changes.updated or changes.planned):
        summary += f" Removed {changes.removed_documents:,} document(s)."
    if changes.withheld:
        summary += f" Left out {changes.withheld:,} removed document(s)."
    remark = "" if changes.planned is None else "Dry run, so nothing was written. "
    print_summary(changes, as_json, remark + summary)


def print_written(written: ngramdb.Written, as_json: bool) -> None:
    """Print a summary of the rows that were written, without the figures that don't apply."""
    shown = {"written": written.written, "records": written.records, "kept": written.kept}
    if os.path.isdir(written.written):
        shown |= {"files": written.files, "skipped": written.skipped}
    fields = fields_of(written)
    if written.unreadable:
        shown["unreadable"] = written.unreadable
    else:  # most commands never look for any
        del fields["unreadable"]
    if written.percentiles:
        pairs = enumerate(written.percentiles, 1)
        shown["percentiles"] = "  ".join(f"{10 * n}%: {value:g}" for n, value in pairs)
    print_result(fields if as_json else shown, as_json)


def print_parameters(parameters: dict[str, Any]) -> None:
    """Print tuned parameters, one a line, or one order a line where they differ by order."""
    for name, value in parameters.items():
        if isinstance(value, list) and isinstance(value[0], list):
            for order, row in enumerate(value, 1):
                text = f"{len(row)} buckets" if len(row) > 10 else format_value(row)
                print(f"  {name}, order {order}: {text}")
        else:
            print(f"  {name}: {format_value(value)}")


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[Any]], continued: bool = False
) -> None:
    """Print rows as an aligned table on a terminal, and as tab-separated text anywhere else.

    `continued` says that the rows belong to the table printed last, so a pipe gets no new header.
    """
    rows = iter(rows)
    first = list(islice(rows, 1))  # so that an early error is not preceded by a header
    if not sys.stdout.isatty():
        for row in chain([] if continued else [columns], first, rows):
            print("\t".join(map(format_value, row)))
        return
    part = first + list(islice(rows, _ROWS_PER_TABLE - 1))
    if part or not continued:
        _draw_table(columns, part)
    while part := list(islice(rows, _ROWS_PER_TABLE)):
        _draw_table(columns, part)


def _draw_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Draw one table on the terminal, with numbers aligned right and long text wrapped."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text  # plain strings would be read as markup

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(columns):
        numeric = any(isinstance(row[place], int | float) for row in rows)
        table.add_column(
            Text(printable(name)),
            justify="right" if numeric else "left",
            no_wrap=numeric,
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(format_value(value)) for value in row))
    Console().print(table)


def format_value(value: Any) -> str:
    """Return a value as printable text for a table's cell, with floats rounded and None blank."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}" if 0.01 <= abs(value) < 1e9 or value == 0 else f"{value:.4g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(format_value, value))
    if isinstance(value, Mapping):
        return "; ".join(f"{format_value(key)}={format_field(item)}" for key, item in value.items())
    return value.hex() if isinstance(value, bytes) else printable(str(value))


def format_field(value: Any) -> str:
    """Return a field's value as `format_value` does, but a truth value as a condition spells it."""
    return str(value).lower() if isinstance(value, bool) else format_value(value)


class RecordPrinter:
    """A printer of records exactly as their file has them, under their table's header."""

    def __init__(self) -> None:
        self._header: str | None = None
        self._is_terminal = sys.stdout.isatty()

    def print_header_of(self, records: Iterable["ngramdb.Record"]) -> Iterator["ngramdb.Record"]:
        """Yield every record unchanged, having printed the header of the first.

        Call it before filtering, so that the header is printed even if no record passes. It raises
        `InputError` if a later file has another header.
        """
        for record in records:
            if self._header is None:
                self._header = record.header
                if record.header:
                    self._write(record.header)
            if record.header.strip() != self._header.strip():
                raise ngramdb.InputError(
                    f"{record.source} has another header than the first file, so their rows "
                    "can't go in one table; filter it apart"
                )
            yield record

    def print(self, records: Iterable["ngramdb.Record"]) -> None:
        for record in records:
            self._write(record.raw or record.source)  # a whole file is shown by its path

    def _write(self, raw: str) -> None:
        """Print a record's raw text with a line end, escaping control characters on a terminal."""
        if self._is_terminal:
            raw = "\n".join(map(printable, raw.rstrip("\r\n").split("\n")))
        sys.stdout.write(raw if raw.endswith(("\n", "\r")) else raw + "\n")
