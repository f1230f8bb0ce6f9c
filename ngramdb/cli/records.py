"""The options and the printing of commands that give one result for each record.

A record is a TEXT argument, a line or a table row; for some commands it is a whole document. Such
a command takes its input with `@pass_records()`, and hands `print_each` its function and columns.
"""

import os
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import wraps
from itertools import tee
from typing import Any, NamedTuple, TypeVar

import click

import ngramdb
from ngramdb.cli import options
from ngramdb.cli.command import Arguments, Callback, Decorator, Heading, flag, option, option_group
from ngramdb.cli.options import open_corpus
from ngramdb.cli.output import print_json, print_table, print_written, progress_bars
from ngramdb.errors import warn
from ngramdb.results import fields_of

Result = TypeVar("Result")
Burst = Iterator["ngramdb.Record"]  # records that arrive without a pause between them

_PAUSE_SECONDS = 0.05  # when a pipe is silent this long, the records so far are answered
_EXCERPT_CHARS = 40

_keep_option = option(
    "--keep COLUMN",
    "Copy this column of the input to the output. It can be repeated.",
    Heading.OUTPUT,
    multiple=True,
)


@dataclass(frozen=True)
class Records:
    """What a command line says about the records to read, and about how to print their results."""

    texts: tuple[str, ...]
    paths: tuple[str, ...]
    reading: Arguments
    as_json: bool
    keep: tuple[str, ...] = ()

    @property
    def labelled(self) -> bool:
        """Whether the reading options give each record a label."""
        return bool(self.reading.keys() & {"label_column", "label_from"})

    def source(self) -> "list[ngramdb.Record] | ngramdb.Corpus":
        """Return the TEXT arguments as records, or else the corpus of `-i` or of standard input."""
        if self.texts and (self.paths or self.keep or self.labelled):
            raise click.UsageError(
                "TEXT is the text itself; for files, columns and labels, use -i PATH alone"
            )
        for text in filter(os.path.isfile, self.texts):
            warn(f"{text!r} is read as text; to read that file, use -i")
        if self.texts:
            return [
                ngramdb.Record(text, "argument", number, raw=text or " ")
                for number, text in enumerate(self.texts, 1)
            ]
        if not self.paths and sys.stdin and sys.stdin.isatty():
            raise click.UsageError("give some TEXT, or -i PATH")
        return open_corpus(self.paths, self.reading | {"keep": self.keep})

    def bursts(self, documents: bool = False, joined: bool = False) -> Iterator[Burst]:
        """Yield the records in runs that end where a pipe pauses, flushing the output after each.

        That lets another program write a line and wait for its answer. Arguments and ordinary
        files come as one run. With `documents`, a text file is one record, not one for each line.
        With `joined` there is always one run, so that no pause ends a document being adapted to.
        """
        source = self.source()
        if isinstance(source, list):
            yield iter(source)
            return
        records = source.documents() if documents else iter(source)
        if joined or all(file.size is not None for file in source.files):
            yield records
            return
        for burst in _between_pauses(records):
            yield burst
            sys.stdout.flush()


def _between_pauses(items: Iterator[Result]) -> Iterator[Iterator[Result]]:
    """Split slowly arriving items into runs, ending each when none comes for a while.

    No item may be None. Each run must be used up before the next is asked for.
    """
    arrived: queue.Queue[Result | BaseException | None] = queue.Queue(256)
    ended = False

    def produce() -> None:
        """Put each item on the queue, and then None, or the error that ended the items."""
        try:
            for item in items:
                arrived.put(item)
            arrived.put(None)
        except BaseException as error:
            arrived.put(error)

    def run(item: Result | BaseException | None) -> Iterator[Result]:
        """Yield `item` and those that follow it, until a pause or the end of all items."""
        nonlocal ended
        with suppress(queue.Empty):
            while item is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item
                item = arrived.get(timeout=_PAUSE_SECONDS)
            ended = True

    threading.Thread(target=produce, daemon=True).start()  # its input may never end
    while not ended:
        yield run(arrived.get())


def pass_records(keep: bool = True, labels: bool = False) -> Decorator:
    """Return a decorator that adds TEXT, `-i`, `--keep`, the reading options and `--json`.

    The command's function gets them all as one `Records`, named `records`. With `keep=False`, the
    command has no `--keep`. With `labels`, its help shows the options that give labels.
    """

    def decorate(function: Callback) -> Callback:
        @wraps(function)
        def given_records(
            texts: tuple[str, ...],
            paths: tuple[str, ...],
            reading: Arguments,
            as_json: bool,
            **arguments: Any,
        ) -> None:
            kept = tuple(dict.fromkeys(arguments.pop("keep", ())))  # a record has each once
            records = Records(texts, paths, reading, as_json, kept)
            function(records=records, **arguments)

        decorated = options.reading(options.json_flag(given_records))
        decorated = options.input_paths(_keep_option(decorated) if keep else decorated)
        decorated = decorated if labels else options.without_labels(decorated)
        return click.argument("texts", metavar="[TEXT]...", nargs=-1)(decorated)

    return decorate


def output_options(adds: str, to_folder: bool = True) -> Decorator:
    """Return a decorator that adds `-o` and its companions, given the name of the usual column.

    The command's function gets those that were given as `output`, ready for `write_output`.
    """
    where = "table file, or to a file each in this folder/," if to_folder else "table file,"
    listed = [
        option(
            "-o --output OUT",
            f"Write the whole rows to this {where} with the column `{adds}` added.",
            name="out",
            type=options.PATH,
        ),
        option(
            "--add-column NAME",
            "With -o, rename the added column. NAME=KEY adds that key of --json instead, and can "
            "be repeated.",
            multiple=True,
        ),
        option("--dask ADDRESS", "With -o and a folder, give the files to this Dask cluster."),
        flag(
            "--force",
            "With -o and a folder, replace even files that this job didn't write, wrote from "
            "another input, or that have been edited.",
        ),
    ]
    return option_group("output", Heading.OUTPUT, *(listed if to_folder else listed[:2]))


def write_output(
    records: Records,
    output: Arguments,
    writer: Callable[..., Any],
    report: Callable[[Any, bool], None] = print_written,
) -> bool:
    """If `-o` was given, call a `write_…` method and report its result. Return whether it was."""
    if "out" not in output:
        if output:
            raise click.UsageError(f"--{next(iter(output)).replace('_', '-')} goes with -o")
        return False
    if records.keep:
        raise click.UsageError("-o writes every column; drop --keep")
    with progress_bars() as progress, ExitStack() as stack:
        # While this thread parses rows, a worker would wait 5 ms for the GIL after each numpy call.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-4)
        written = writer(records.source(), progress=progress, **output)
    report(written, records.as_json)
    return True


class ComputedColumn(NamedTuple):
    """A table column whose cell is worked out from a result and its record."""

    name: str
    cell: Callable[[Any, "ngramdb.Record"], object]


def _document_name(_result: object, record: "ngramdb.Record") -> str:
    """Return the path of a record that is a whole file, and the first words of any other."""
    return " ".join(record.text[:_EXCERPT_CHARS].split()) if record.raw else record.source


DOCUMENT_COLUMN = ComputedColumn("document", _document_name)


def print_each(
    records: Records,
    function: Callable[[Burst], Iterable[Result | None]],
    columns: Sequence[str | ComputedColumn] = (),
    *,
    print_plain: Callable[[Result], None] | None = None,
    json_fields: Callable[[Result, "ngramdb.Record"], Arguments] = lambda each, _: fields_of(each),
    bursts: Iterable[Burst] | None = None,
) -> None:
    """Apply a function to the records, and print each result with its record's kept columns.

    Args:
        records: The command's input, and its choice of JSON lines or a table.
        function: Lazily gives one result for each record, in order, or None to leave one out.
        columns: The table's columns. A string names a field of the result.
        print_plain: Prints one result, for a command that shows something other than a table.
        json_fields: Gives a result's JSON object. By default that has all the result's fields.
        bursts: The records, in runs that each get one call of `function`. By default they are
            `records.bursts()`.
    """
    header = [*records.keep, *(each if isinstance(each, str) else each.name for each in columns)]
    for number, burst in enumerate(records.bursts() if bursts is None else bursts):
        pairs = with_records(function, burst)
        if records.as_json:
            print_json(_with_kept(json_fields(result, record), record) for result, record in pairs)
        elif print_plain:
            for result, _ in pairs:
                print_plain(result)
        else:
            rows = (_row(result, record, columns) for result, record in pairs)
            print_table(header, rows, continued=number > 0)


def with_records(
    function: Callable[[Burst], Iterable[Result | None]], burst: Burst
) -> Iterator[tuple[Result, "ngramdb.Record"]]:
    """Return each record's result with the record, leaving out those whose result is None."""
    originals, copies = tee(burst)
    pairs = zip(function(copies), originals, strict=True)
    return ((result, record) for result, record in pairs if result is not None)


def _row(
    result: object, record: "ngramdb.Record", columns: Sequence[str | ComputedColumn]
) -> list[object]:
    """Return a record's kept cells, and then its result's cell for each column."""
    cells = [
        getattr(result, each) if isinstance(each, str) else each.cell(result, record)
        for each in columns
    ]
    return [*record.kept.values(), *cells]


def _with_kept(fields: Arguments, record: "ngramdb.Record") -> Arguments:
    """Return a record's kept columns and then `fields`. A column that clashes is `kept_NAME`."""
    kept = {f"kept_{name}" if name in fields else name: cell for name, cell in record.kept.items()}
    return kept | fields
