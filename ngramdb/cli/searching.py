"""Commands that search the text that a store keeps."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any

import click

import ngramdb
from ngramdb._util.arguments import finite_number
from ngramdb.cli import options
from ngramdb.cli.command import Arguments, Heading, command, flag, option
from ngramdb.cli.output import (
    RecordPrinter,
    format_field,
    format_value,
    print_csv,
    print_json,
    print_results,
    print_summary,
    print_table,
    print_written,
    printable,
    progress_bars,
)
from ngramdb.cli.records import (
    DOCUMENT_COLUMN,
    Burst,
    Records,
    output_options,
    pass_records,
    print_each,
    with_records,
    write_output,
)
from ngramdb.results import match_cells
from ngramdb.settings import MEASURES, SIDES, SORTS

_PLACE_WIDTH, _FIELDS_WIDTH = 22, 20  # the most terminal columns for a match's place and fields
_LINES_MEASURED = 200  # the first so many decide how wide the columns are
_WHITE_SPACE = re.compile(r"\s+")
_FREQUENCY_COLUMNS = "group", "count", "documents", "words", "per_million"

_result_limit = option("-k", "Show at most this many results.", default=20)
_model_filter = option(
    "-m --model NAME",
    "Search only this model's text. It can be repeated.  [default: every model's]",
    multiple=True,
)
_regex_flag = flag("--regex", "Read each part of PATTERN as a regular expression for one token.")
_document_filter = options.where("Search only")
_always_words_only = flag("--words-only", "Leave out punctuation and markers, as is always done.")
stopwords_option = option(
    "--stopwords FILE",
    "Leave out the n-grams that start or end with a word of this file, in any letter case.",
    type=options.PATH,
)


@command
@options.store_argument
@click.argument("pattern")
@option("-k", "Give at most this many results.  [default: 20, or all with -o]", type=int)
@option("--width", "Show this many tokens on either side of a match.", default=8)
@flag("--count", "Print the number of matches instead.")
@flag("--top", "List the commonest matches instead.")
@_model_filter
@_document_filter
@options.memory_and_jobs
@options.csv_flag
@options.json_flag
@_regex_flag
@flag("--ignore-case", "Match in any letter case.")
@option("--near WORD", "Keep only the matches that have WORD close by, in their sentence.")
@option("--window", "With --near, how many tokens away WORD may be.", default=4)
@option("--sort", "Order all the matches by this part of their lines.", type=click.Choice(SORTS))
@option("--seed", "With --sort random, choose another order.", type=int)
@option("--skip N", "Pass over this many results first.", default=0)
@flag("--all", "Show all of the results, as they come.")
@option("--around N", "Show N characters of the document on either side instead.", type=int)
@option(
    "--by EXPRESSION", "Count the matches for each value of a field, or of SQL such as year/10*10."
)
@option(
    "-o --output OUT",
    "Write the results to this table file.",
    Heading.OUTPUT,
    "out",
    type=options.PATH,
)
@option(
    "--plot FILE", "With --by, also draw a chart in this file.", Heading.OUTPUT, type=options.PATH
)
def search(store: str, as_csv: bool, as_json: bool, **arguments: Any) -> None:
    """Show each match of a word or a pattern in its context.

    In PATTERN, * alone is any one token, win* starts with win, *ness ends with
    ness, and \\* is a literal star. <s> and </s> match a sentence's start and end.

    \b
    Example:
      ngramdb search news.db "as * as" --top
      ngramdb search news.db "*ness" --ignore-case --sort right -o lines.csv
      ngramdb search news.db inflation --by year --plot inflation.png
    """
    with ngramdb.open(store) as opened, progress_bars() as progress:
        # A bar would be drawn over the lines as they come.
        is_streamed = arguments["all"] and not arguments["out"]
        found: Any = opened.search(progress=None if is_streamed else progress, **arguments)
        if isinstance(found, Iterator):
            _print_matches(found, as_csv, as_json)
            return
    if isinstance(found, int):
        print_summary({"count": found}, as_json, found)
    elif isinstance(found, ngramdb.Written):
        print_written(found, as_json)
    elif arguments["by"]:
        if not as_json:
            found = [
                replace(each, group=format_field(each.group)) if type(each.group) is bool else each
                for each in found
            ]
        print_results(found, as_json, *_FREQUENCY_COLUMNS, as_csv=as_csv)
    elif arguments["top"]:
        print_results(found, as_json, "ngram", "count", as_csv=as_csv)
    else:
        _print_matches(found, as_csv, as_json)
        if len(found) == (arguments["k"] or 20) and sys.stdout.isatty() and not (as_csv or as_json):
            print(f"For more, pass --skip {arguments['skip'] + len(found)}, -k, --all or --count.")


def _print_matches(matches: Iterable["ngramdb.Match"], as_csv: bool, as_json: bool) -> None:
    """Print concordance lines. For people, they are in their documents' wording if that is kept."""
    matches = iter(matches)
    first = list(islice(matches, _LINES_MEASURED))
    matches = chain(first, matches)
    if as_json:
        print_json(matches)
    elif as_csv:
        columns = list(match_cells(ngramdb.Match("", "", 0, "", "", "")))
        print_csv(columns, (list(match_cells(each).values()) for each in matches))
    elif sys.stdout.isatty():
        _print_aligned(matches, first)
    else:
        columns = ["model", "source", "sentence", "left", "match", "right", "line", "fields"]
        print_table(columns, map(_match_row, matches))


def _match_row(match: "ngramdb.Match") -> list[object]:
    place = match.model, match.source, match.sentence
    return [*place, *map(str.strip, _parts(match)), match.line, match.fields]


def _parts(match: "ngramdb.Match") -> list[str]:
    """Return a line's left context, match and right context, each on one line."""
    parts = match.original or (f"{match.left} ", match.match, f" {match.right}")
    return [printable(_WHITE_SPACE.sub(" ", part)) for part in parts]


def _print_aligned(matches: Iterable["ngramdb.Match"], first: list["ngramdb.Match"]) -> None:
    """Print the matches aligned in one column, with their contexts cut to fit the terminal."""
    from rich.cells import cell_len, set_cell_size
    from rich.console import Console
    from rich.text import Text

    def fit_end(text: str, size: int) -> str:
        """Return the end of a text, cut or padded on the left to `size` terminal columns."""
        return set_cell_size(text[::-1], size)[::-1]

    def widest(texts: Iterable[str], most: int) -> int:
        return min(max(map(cell_len, texts), default=0), most)

    console = Console()
    place_width = widest(map(_place, first), _PLACE_WIDTH)
    fields_width = widest(map(_fields, first), _FIELDS_WIDTH)
    middle = widest((_parts(each)[1] for each in first), console.width // 3)
    side = max((console.width - place_width - fields_width - middle - 1) // 2, 0)
    for each in matches:
        left, match, right = _parts(each)
        about = fit_end(_place(each), place_width) + set_cell_size(_fields(each), fields_width)
        text = Text.assemble((about, "dim"), f" {fit_end(left, side)}", (match, "bold"), right)
        console.print(text, no_wrap=True, overflow="crop")
    if not first:
        print("No matches.")


def _place(match: "ngramdb.Match") -> str:
    name = "/".join(PurePath(match.source).parts[-2:])
    return printable(f"{name}:{match.line or match.sentence}")


def _fields(match: "ngramdb.Match") -> str:
    return "".join(f" {format_value(value)}" for value in (match.fields or {}).values())


@command
@options.store_argument
@pass_records()
@option("-n", "Look for runs of this many tokens.", default=13)
@flag("--loose", "Compare words alone, whatever their case and the punctuation between them.")
@option(
    "--min-tokens",
    "Look for a document, text column or list item that is shorter than -n, on either side, only "
    "if it has this many tokens.  [default: 8, or any for a whole document of the input]",
    type=int,
)
@flag(
    "--match-unknown",
    "Let each word that the store doesn't know match any other such word, as --max-share does.",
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
    store: str, records: Records, max_share: float | None, output: Arguments, **arguments: Any
) -> None:
    """Show how much of each document is in the store.

    A document is an argument, a text file or a table row.

    \b
    Example:
      ngramdb overlap news.db -i benchmark.jsonl --text-column question --keep id
      ngramdb overlap tests.db -i crawl/ --loose --max-share 0 -o clean/
    """
    arguments["match_unknown"] |= max_share is not None
    with ngramdb.open(store) as opened:
        writer = partial(opened.write_overlap, max_share=max_share, **arguments)
        if write_output(records, output, writer):
            return
        most = 1 if max_share is None else finite_number(max_share, "max_share")
        # Each run scans the whole store, so a pipe's pauses are ignored.
        (documents,) = records.bursts(documents=True, joined=True)
        with progress_bars() as progress:

            def passing(burst: Burst) -> Iterator[ngramdb.Overlap | None]:
                found = opened.overlap(burst, progress=progress, **arguments)
                return (each if each.share <= most else None for each in found)

            if max_share is None or records.as_json:
                columns = "tokens", "share", "longest", "source", "sentence", DOCUMENT_COLUMN
                print_each(records, passing, columns, bursts=[documents])
            else:
                printer = RecordPrinter()
                pairs = with_records(passing, printer.print_header_of(documents))
                printer.print(record for _, record in pairs)


@command
@options.store_argument
@click.argument("word", metavar="[PATTERN]", required=False)
@_result_limit
@option("--window", "Count the words up to this many places on either side of a match.", default=4)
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
@option("--side", "Count the words on this side only.", type=click.Choice(SIDES), default="both")
@_regex_flag
@flag("--ignore-case", "Match in any letter case, and add up the spellings of each word.")
@_always_words_only
@stopwords_option
def collocations(store: str, as_csv: bool, as_json: bool, **arguments: Any) -> None:
    """List the words that tend to occur near a pattern.

    PATTERN is as for search. Without it, list the most strongly associated pairs of adjacent words.

    \b
    Example:
      ngramdb collocations news.db rates --window 2
    """
    with ngramdb.open(store) as opened, progress_bars() as progress:
        found = opened.collocations(progress=progress, **arguments)
    print_results(found, as_json, "ngram", "count", "score", as_csv=as_csv)


@command
@options.store_argument
@option("-m --model NAME", "List the keywords of this model. It can be repeated.", multiple=True)
@options.where("List the keywords of")
@option(
    "--against NAME",
    "Compare with this model, or with the list of counts in this file.  [default: all the other "
    "models' text, or with --where the other documents']",
)
@option("--order", "List n-grams of this length.", default=1)
@_result_limit
@options.memory_and_jobs
@options.csv_flag
@options.json_flag
@flag("--ignore-case", "Add up the spellings of each word.")
@option("--against-where SQL", "Compare with the documents that meet this condition.")
@_always_words_only
@stopwords_option
def keywords(store: str, as_csv: bool, as_json: bool, **arguments: Any) -> None:
    """List the n-grams typical of a model or some documents.

    \b
    Example:
      ngramdb keywords topics.db -m sport --against politics
      ngramdb keywords news.db --where "year >= 2020" --against-where "year < 2000"
    """
    with ngramdb.open(store) as opened, progress_bars() as progress:
        is_file = (against := arguments["against"]) and os.path.isfile(against)
        if is_file and against not in (each.name for each in opened.info().models):
            arguments["against"] = Path(against)
        found = opened.keywords(progress=progress, **arguments)
    columns = "ngram", "count", "other_count", "log_likelihood", "log_ratio", "documents"
    print_results(found, as_json, *columns, as_csv=as_csv)
