"""Standard output: JSON lines, CSV, tables on a terminal, and tab-separated text in a pipe."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any

import click

import ngramdb
from ngramdb.as_json import fields_of, strict_json
from ngramdb.cli.terminal import printable

_EXCERPT_CHARS = 40
_ROWS_PER_TABLE = 200  # a terminal gets long results in parts, as they come
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_UNESCAPED_CONTROL = re.compile("[\x7f-\x9f\u2028\u2029]")


def with_kept(fields: dict[str, Any], kept: dict[str, Any]) -> dict[str, Any]:
    return {
        f"kept_{name}" if name in fields else name: cell for name, cell in kept.items()
    } | fields


def print_json(results: Iterable[Any]) -> None:
    for result in results:
        line = json.dumps(strict_json(result), ensure_ascii=False)
        print(_UNESCAPED_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", line))


def require_one_form(as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise click.UsageError("give either --csv or --json, not both")


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    writer, terminal = csv.writer(sys.stdout), sys.stdout.isatty()

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            text = printable(value) if terminal else value
            return f"'{text}" if _FORMULA.match(value) else text
        return value.hex() if isinstance(value, bytes) else value

    writer.writerows(map(cell, row) for row in chain([columns], rows))


def print_results(results: Iterable[Any], as_json: bool, *columns: str) -> None:
    """Whole results as JSON, or else a table of some of their fields."""
    if as_json:
        print_json(results)
    else:
        print_table(columns, ([getattr(row, name) for name in columns] for row in results))


def print_result(result: Any, as_json: bool, *names: str) -> None:
    """One result, as JSON or as a field a line."""
    if as_json:
        print_json([result])
        return
    fields = result if isinstance(result, Mapping) else fields_of(result)
    width = max(map(len, names or fields))
    for name in names or fields:
        print(f"{name:<{width}}  {shown(fields[name])}")


def document_name(record: "ngramdb.Record") -> str:
    """A whole file goes by its path, and anything else by its first words."""
    return " ".join(record.text[:_EXCERPT_CHARS].split()) if record.raw else record.source


def print_count(count: int, as_json: bool) -> None:
    """A bare number, for a shell to use."""
    if as_json:
        print_json([{"count": count}])
    else:
        print(count)


def print_parameters(parameters: dict[str, Any]) -> None:
    """Tuned parameters, with a line for each order where they differ by order."""
    for name, value in parameters.items():
        if isinstance(value, list) and isinstance(value[0], list):
            for order, row in enumerate(value, 1):
                text = f"{len(row)} buckets" if len(row) > 10 else shown(row)
                print(f"  {name}, order {order}: {text}")
        else:
            print(f"  {name}: {shown(value)}")


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], more: bool = False) -> None:
    """`more` continues the last table, so a pipe gets no second header."""
    rows = iter(rows)
    first = list(islice(rows, 1))  # an error comes before any header
    if not sys.stdout.isatty():
        for row in chain([] if more else [columns], first, rows):
            print("\t".join(map(shown, row)))
        return
    part = first + list(islice(rows, _ROWS_PER_TABLE - 1))
    if part or not more:
        _draw(columns, part)
    while part := list(islice(rows, _ROWS_PER_TABLE)):
        _draw(columns, part)


def _draw(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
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
        table.add_row(*(Text(shown(value)) for value in row))
    Console().print(table)


def shown(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}" if 0.01 <= abs(value) < 1e9 or value == 0 else f"{value:.4g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    if isinstance(value, Mapping):
        return "; ".join(f"{shown(key)}={shown(item)}" for key, item in value.items())
    return value.hex() if isinstance(value, bytes) else printable(str(value))


class RecordPrinter:
    """Prints records as their file has them, under their table's header."""

    def __init__(self) -> None:
        self._header: str | None = None

    def under_header(self, records: Iterable["ngramdb.Record"]) -> Iterator["ngramdb.Record"]:
        """Pass all the records through, so that the header is printed even if none of them is."""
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
            self._write(record.raw)

    @cached_property
    def _terminal(self) -> bool:
        return sys.stdout.isatty()

    def _write(self, raw: str) -> None:
        if self._terminal:
            raw = "\n".join(map(printable, raw.rstrip("\r\n").split("\n")))
        sys.stdout.write(raw if raw.endswith(("\n", "\r")) else raw + "\n")
