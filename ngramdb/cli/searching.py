"""Commands that read the kept text."""

import sys
from collections.abc import Iterable
from itertools import tee
from pathlib import PurePath
from typing import Any, cast

import click

import ngramdb
from ngramdb.as_json import fields_of
from ngramdb.cli import options
from ngramdb.cli.options import Arguments
from ngramdb.cli.output import (
    document_name,
    print_count,
    print_csv,
    print_json,
    print_results,
    print_table,
    require_one_form,
    with_kept,
)
from ngramdb.cli.terminal import printable, progress_bars
from ngramdb.search.measures import MEASURES

commands = click.Group()

_how_many = click.option("-k", type=int, default=20, show_default=True, help="How many.")
_model = click.option("-m", "--model", metavar="NAME", help="Only this model's text.")

_PLACE_COLUMNS = 22


@commands.command()
@options.store
@click.argument("pattern")
@_how_many
@click.option("--width", default=8, show_default=True, help="Tokens of context on either side.")
@click.option("--count", is_flag=True, help="Print the number of matches instead.")
@click.option("--top", is_flag=True, help="List the commonest matches instead.")
@_model
@options.scanning
@options.as_csv
@options.as_json
def search(store: str, work: Arguments, as_csv: bool, as_json: bool, **how: Any) -> None:
    """Show a word or a pattern in its sentences.

    * alone is any one token, win* is any that starts so, \\* is the character,
    and <s> and </s> anchor.

    \b
    Example:
      ngramdb search news.db "as * as" --top
    """
    with ngramdb.open(store) as opened, progress_bars() as progress:
        found = opened.search(progress=progress, **how, **work)
    if isinstance(found, int):
        print_count(found, as_json)
    elif how["top"]:
        _print(found, as_csv, as_json, "ngram", "count")
    elif as_csv or as_json or not sys.stdout.isatty():
        _print(found, as_csv, as_json, "model", "source", "sentence", "left", "match", "right")
    else:
        _print_aligned(cast(list[ngramdb.Match], found))
        if len(found) == how["k"]:
            print(f"The first {len(found):,}. Raise -k for more, or use --count.")


def _print(results: Iterable[object], as_csv: bool, as_json: bool, *columns: str) -> None:
    require_one_form(as_csv, as_json)
    if as_csv:
        print_csv(columns, ([getattr(row, name) for name in columns] for row in results))
    else:
        print_results(results, as_json, *columns)


def _print_aligned(lines: list[ngramdb.Match]) -> None:
    """The matches stand in one column, and the contexts are cut to fit the terminal."""
    from rich.cells import cell_len, set_cell_size
    from rich.console import Console
    from rich.text import Text

    def ending(text: str, size: int) -> str:
        return set_cell_size(printable(text)[::-1], size)[::-1]

    console = Console()
    middle = min(
        max((cell_len(printable(line.match)) for line in lines), default=0), console.width // 3
    )
    side = max((console.width - _PLACE_COLUMNS - middle - 3) // 2, 0)
    for line in lines:
        place = ending(
            f"{'/'.join(PurePath(line.source).parts[-2:])}:{line.sentence}", _PLACE_COLUMNS
        )
        match, right = printable(line.match), printable(line.right)
        text = Text.assemble(
            (place, "dim"), f" {ending(line.left, side)} ", (match, "bold"), f" {right}"
        )
        console.print(text, no_wrap=True, overflow="crop")
    if not lines:
        print("No matches.")


@commands.command()
@options.store
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@options.inputs
@options.keep
@click.option("-n", default=13, show_default=True, help="The length of the runs to look for.")
@_model
@options.scanning
@options.reading
@options.as_json
def overlap(
    store: str,
    texts: tuple[str, ...],
    inputs: tuple[str, ...],
    keep: tuple[str, ...],
    work: Arguments,
    reading: Arguments,
    as_json: bool,
    **how: Any,
) -> None:
    """Show how much of each document is in the store.

    A document is an argument, a text file or a table row.

    \b
    Example:
      ngramdb overlap news.db -i benchmark.jsonl --text-column question --keep id
    """
    source = options.source(texts, inputs, reading, keep)
    records, copies = tee(source if isinstance(source, list) else source.documents())
    with ngramdb.open(store) as opened, progress_bars() as progress:
        pairs = zip(opened.overlap(copies, progress=progress, **how, **work), records, strict=True)
        if as_json:
            print_json(with_kept(fields_of(result), record.kept) for result, record in pairs)
        else:
            names = ["tokens", "share", "longest", "source", "sentence"]
            rows = (
                [
                    *record.kept.values(),
                    *(getattr(result, name) for name in names),
                    document_name(record),
                ]
                for result, record in pairs
            )
            print_table([*keep, *names, "document"], rows)


@commands.command()
@options.store
@click.argument("word", required=False)
@_how_many
@click.option("--window", default=4, show_default=True, help="Places on either side of WORD.")
@click.option("--measure", type=click.Choice(MEASURES), default="logdice", show_default=True)
@click.option("--min-count", default=5, show_default=True, help="The fewest times together.")
@_model
@options.scanning
@options.as_csv
@options.as_json
def collocations(store: str, work: Arguments, as_csv: bool, as_json: bool, **how: Any) -> None:
    """List a word's collocates, or the closest pairs.

    \b
    Example:
      ngramdb collocations news.db rates --window 2
    """
    with ngramdb.open(store) as opened, progress_bars() as progress:
        found = opened.collocations(progress=progress, **how, **work)
    _print(found, as_csv, as_json, "ngram", "count", "score")


@commands.command()
@options.store
@click.option("-m", "--model", metavar="NAME", required=True, help="The model to describe.")
@click.option("--against", metavar="NAME", help="[default: all the other models]")
@click.option("--order", default=1, show_default=True, help="The length of the n-grams.")
@_how_many
@options.scanning
@options.as_csv
@options.as_json
def keywords(store: str, work: Arguments, as_csv: bool, as_json: bool, **how: Any) -> None:
    """List what is typical of one model's text.

    \b
    Example:
      ngramdb keywords topics.db -m sport --against politics
    """
    with ngramdb.open(store) as opened, progress_bars() as progress:
        found = opened.keywords(progress=progress, **how, **work)
    _print(found, as_csv, as_json, "ngram", "count", "other_count", "log_likelihood", "log_ratio")
