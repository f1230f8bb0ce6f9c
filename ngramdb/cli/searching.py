"""Commands that search the text that a store keeps."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import compress, tee
from pathlib import PurePath
from typing import Any, cast

import click

import ngramdb
from ngramdb.cli import options
from ngramdb.cli.command import Arguments, command, flag, option
from ngramdb.cli.output import (
    RecordPrinter,
    print_count,
    print_csv,
    print_results,
    refuse_csv_with_json,
)
from ngramdb.cli.records import (
    DOCUMENT_COLUMN,
    Records,
    output_options,
    pass_records,
    print_each,
    write_output,
)
from ngramdb.cli.terminal import printable, progress_bars
from ngramdb.pipeline.band import Band
from ngramdb.settings import MEASURES

_result_limit = option("-k", "Show at most this many results.", default=20)
_model_filter = option(
    "-m --model NAME", "Search only this model's text.  [default: every model's]"
)
_document_filter = options.where("Search only")

_PLACE_WIDTH = 22  # terminal columns for a match's source and sentence number


@command
@options.store_argument
@click.argument("pattern")
@_result_limit
@option("--width", "Show this many tokens on either side of a match.", default=8)
@flag("--count", "Print the number of matches instead.")
@flag("--top", "List the commonest matches instead.")
@_model_filter
@_document_filter
@options.memory_and_jobs
@options.csv_flag
@options.json_flag
def search(store: str, resources: Arguments, as_csv: bool, as_json: bool, **arguments: Any) -> None:
    """Show each match of a word or a pattern in its context.

    In PATTERN, * alone is any one token, win* is any token that starts with win,
    and \\* is a literal star. <s> and </s> match a sentence's start and end.

    \b
    Example:
      ngramdb search news.db "as * as" --top
    """
    with ngramdb.open(store) as opened, progress_bars() as progress:
        found = opened.search(progress=progress, **arguments, **resources)
    if isinstance(found, int):
        print_count(found, as_json)
    elif arguments["top"]:
        _print_found(found, as_csv, as_json, "ngram", "count")
    elif as_csv or as_json or not sys.stdout.isatty():
        columns = "model", "source", "sentence", "left", "match", "right"
        place = ("document", "line", "fields") if as_csv else ()
        _print_found(found, as_csv, as_json, *columns, *place)
    else:
        _print_concordance(cast(list[ngramdb.Match], found))
        if len(found) == arguments["k"]:
            print(f"The first {len(found):,}. Raise -k for more, or use --count.")


def _print_found(results: Iterable[object], as_csv: bool, as_json: bool, *columns: str) -> None:
    """Print whole results as JSON lines, or else the named fields as CSV or as a table."""
    refuse_csv_with_json(as_csv, as_json)
    if as_csv:
        print_csv(columns, ([getattr(row, name) for name in columns] for row in results))
    else:
        print_results(results, as_json, *columns)


def _print_concordance(lines: list[ngramdb.Match]) -> None:
    """Print the matches aligned in one column, with their contexts cut to fit the terminal."""
    from rich.cells import cell_len, set_cell_size
    from rich.console import Console
    from rich.text import Text

    def fit_end(text: str, size: int) -> str:
        """Return the end of a text, cut or padded on the left to `size` terminal columns."""
        return set_cell_size(printable(text)[::-1], size)[::-1]

    console = Console()
    middle = min(
        max((cell_len(printable(line.match)) for line in lines), default=0), console.width // 3
    )
    side = max((console.width - _PLACE_WIDTH - middle - 3) // 2, 0)
    for line in lines:
        place = fit_end(
            f"{'/'.join(PurePath(line.source).parts[-2:])}:{line.sentence}", _PLACE_WIDTH
        )
        match, right = printable(line.match), printable(line.right)
        text = Text.assemble(
            (place, "dim"), f" {fit_end(line.left, side)} ", (match, "bold"), f" {right}"
        )
        console.print(text, no_wrap=True, overflow="crop")
    if not lines:
        print("No matches.")


@command
@options.store_argument
@pass_records()
@option("-n", "Look for runs of this many tokens.", default=13)
@flag("--loose", "Compare words alone, whatever their case and the punctuation between them.")
@option(
    "--min-tokens",
    "Look for a document shorter than -n, on either side, only if it has this many tokens.",
    type=int,
)
@option(
    "--max-share",
    "Keep only the documents with at most this share, and print them unchanged. 0 keeps those "
    "without any match.",
    type=float,
)
@_model_filter
@_document_filter
@output_options("overlap")
@options.memory_and_jobs
def overlap(
    store: str,
    records: Records,
    max_share: float | None,
    output: Arguments,
    resources: Arguments,
    **arguments: Any,
) -> None:
    """Show how much of each document is in the store.

    A document is an argument, a text file or a table row.

    \b
    Example:
      ngramdb overlap news.db -i benchmark.jsonl --text-column question --keep id
      ngramdb overlap tests.db -i crawl/ --loose --min-tokens 8 --max-share 0 -o clean/
    """
    arguments |= resources
    with ngramdb.open(store) as opened:
        writer = partial(opened.write_overlap, max_share=max_share, **arguments)
        if not write_output(records, output, writer):
            with progress_bars() as progress:
                find = partial(opened.overlap, progress=progress, **arguments)
                _print_overlap(records, find, Band("share", None, max_share))


def _print_overlap(
    records: Records, find: Callable[..., Iterator[ngramdb.Overlap]], band: Band
) -> None:
    """Print the overlap of each document or, if the band has limits, the documents that pass."""
    source = records.source()
    documents = iter(source) if isinstance(source, list) else source.documents()
    if band and not records.as_json:
        printer = RecordPrinter()
        originals, copies = tee(printer.print_header_of(documents))
        printer.print(compress(originals, (each.share in band for each in find(copies))))
        return
    print_each(
        records,
        lambda burst: (each if each.share in band else None for each in find(burst)),
        ["tokens", "share", "longest", "source", "sentence", DOCUMENT_COLUMN],
        bursts=[documents],  # each call scans the whole store, so ignore a pipe's pauses
    )


@command
@options.store_argument
@click.argument("word", required=False)
@_result_limit
@option("--window", "Count the words up to this many places on either side of WORD.", default=4)
@option(
    "--measure",
    "Rank by this measure of association.",
    type=click.Choice(MEASURES),
    default="logdice",
)
@option("--min-count", "Leave out pairs that occur together fewer times than this.", default=5)
@_model_filter
@_document_filter
@options.memory_and_jobs
@options.csv_flag
@options.json_flag
def collocations(
    store: str, resources: Arguments, as_csv: bool, as_json: bool, **arguments: Any
) -> None:
    """List the words that tend to occur near WORD.

    Without WORD, list the most strongly associated pairs of adjacent words.

    \b
    Example:
      ngramdb collocations news.db rates --window 2
    """
    with ngramdb.open(store) as opened, progress_bars() as progress:
        found = opened.collocations(progress=progress, **arguments, **resources)
    _print_found(found, as_csv, as_json, "ngram", "count", "score")


@command
@options.store_argument
@option("-m --model NAME", "List the keywords of this model.")
@options.where("List the keywords of")
@option(
    "--against NAME",
    "Compare with this model's text.  [default: all the other models', or with --where the "
    "other documents']",
)
@option("--order", "List n-grams of this length.", default=1)
@_result_limit
@options.memory_and_jobs
@options.csv_flag
@options.json_flag
def keywords(
    store: str, resources: Arguments, as_csv: bool, as_json: bool, **arguments: Any
) -> None:
    """List the n-grams typical of a model or some documents.

    \b
    Example:
      ngramdb keywords topics.db -m sport --against politics
    """
    with ngramdb.open(store) as opened, progress_bars() as progress:
        found = opened.keywords(progress=progress, **arguments, **resources)
    _print_found(
        found, as_csv, as_json, "ngram", "count", "other_count", "log_likelihood", "log_ratio"
    )
