"""Decorators that add the options which several commands share.

A group of options reaches the command's function as one dictionary: see `option_group`.
"""

from collections.abc import Callable
from typing import Any

import click

from ngramdb.cli.command import GroupedOption, Heading, grouped, option_group, shared_option
from ngramdb.inputs.formats.registry import FORMATS
from ngramdb.inputs.options import ERROR_MODES, LABEL_ORIGINS, SPLITS
from ngramdb.settings import DEFAULT_MEMORY, DEFAULT_SMOOTHING
from ngramdb.tokens.registry import is_tokenizer, unknown_tokenizer

PATH = click.Path(readable=False)  # for the shell's completion only; the API checks the path


def comma_list(convert: Callable[[str], Any]) -> Callable[[Any, Any, str | None], Any]:
    """Return a click callback that parses `1,2,3` into a list, with `convert` for each number."""

    def parse(_context: Any, _option: Any, text: str | None) -> list[Any] | None:
        try:
            return None if text is None else [convert(item) for item in text.split(",")]
        except ValueError:
            raise click.BadParameter(
                f"expected numbers separated by commas, not {text!r}"
            ) from None

    return parse


def _parse_mix(
    _context: Any, _option: Any, text: str | None
) -> dict[str, float] | list[str] | None:
    """Parse `a=0.3,b=0.7` into weights by model name, or `a,b` into a list of names."""
    if text is None:
        return None
    items = [item.strip() for item in text.split(",")]
    if "=" not in text:
        return items
    try:
        weights = {name: float(weight) for name, weight in (item.rsplit("=", 1) for item in items)}
    except ValueError:
        weights = {}
    if len(weights) < len(items):
        raise click.BadParameter("expected each model once with a weight, as in news=0.3,books=0.7")
    return weights


def _check_tokenizer(_context: Any, _option: Any, name: str | None) -> str | None:
    """Return the value of `--tokenizer`, or raise `BadParameter` if no tokenizer has that name."""
    if name is not None and not is_tokenizer(name):
        raise click.BadParameter(unknown_tokenizer(name))
    return name


def _tokenizer_option(default: str) -> GroupedOption:
    """Describe `--tokenizer`, with the default that its help text is to show."""
    return grouped(
        "--tokenizer",
        metavar="NAME",
        callback=_check_tokenizer,
        help="Split text with this tokenizer: words, whitespace, verbatim, chars, hf:NAME or "
        f"spm:PATH.  [default: {default}]",
    )


store_argument = click.argument("store", type=PATH)

json_flag = shared_option(
    Heading.OUTPUT, "--json", "as_json", is_flag=True, help="Print JSON, one object a line."
)
csv_flag = shared_option(
    Heading.OUTPUT, "--csv", "as_csv", is_flag=True, help="Print CSV that a spreadsheet can open."
)

model_name = shared_option(
    Heading.MODEL,
    "-m",
    "--model",
    metavar="NAME",
    help='Use this model of the store.  [default: the one named "default", or the only one]',
)
mix = shared_option(
    Heading.MODEL,
    "--mix",
    metavar="A=W,B=W",
    callback=_parse_mix,
    help="Mix several models, with weights that sum to 1. Names alone, as in A,B, get equal "
    "weights.",
)
adapt_flag = shared_option(
    Heading.MODEL,
    "--adapt",
    is_flag=True,
    help="Let the model learn from each document while reading it.",
)

estimator = option_group(
    "estimator",
    Heading.ESTIMATOR,
    grouped("--order", type=int, help="Use n-grams up to this length.  [default: the store's]"),
    grouped(
        "-s",
        "--smoothing",
        metavar="NAME",
        help="Turn counts into probabilities with this estimator: mle, laplace, add-delta, "
        "interpolated, count-interpolated, witten-bell, absolute, original-kneser-ney, "
        f"kneser-ney, good-turing or stupid-backoff.  [default: {DEFAULT_SMOOTHING}]",
    ),
    grouped("--delta", type=float, help="With -s add-delta, add this much to every count."),
    grouped(
        "--lambdas",
        metavar="A,B,C",
        callback=comma_list(float),
        help="With -s interpolated, give the orders these weights, from the unigram up.",
    ),
    grouped(
        "--uniform-weight",
        type=float,
        help="With --lambdas, give this weight to the uniform distribution, 1/V.",
    ),
    grouped(
        "--vocab-size",
        type=int,
        help="Use this number as the vocabulary size V, to reproduce a textbook's example.",
    ),
)

_LOWERCASE = grouped("--lowercase", is_flag=True, help="Read all text in lower case.")
ingest_settings = option_group(
    "settings",
    Heading.NEW_STORE,
    grouped("--order", type=int, help="Count n-grams up to this length, 1 to 10.  [default: 3]"),
    _tokenizer_option("words"),
    _LOWERCASE,
    grouped(
        "--vocab",
        type=PATH,
        help="Fix the vocabulary to this file's tokens, one a line. Any other becomes <unk>.",
    ),
)
import_settings = option_group(
    "settings",
    Heading.NEW_STORE,
    grouped("--order", type=int, help="Hold n-grams up to this length.  [default: FILE's order]"),
    _tokenizer_option("verbatim"),
    _LOWERCASE,
)
model_file_settings = option_group(
    "settings", Heading.MODEL_FILE, _tokenizer_option("verbatim"), _LOWERCASE
)

input_paths = shared_option(
    Heading.READING,
    "-i",
    "--input",
    "paths",
    type=PATH,
    multiple=True,
    help="Read this file or folder, or - for standard input. It can be repeated.",
)
reading = option_group(
    "reading",
    Heading.READING,
    grouped(
        "--include", metavar="GLOB", multiple=True, help="In folders, read only files that match."
    ),
    grouped("--exclude", metavar="GLOB", multiple=True, help="In folders, skip files that match."),
    grouped(
        "--format",
        type=click.Choice(FORMATS),
        help="Read the files in this format.  [default: by their extensions]",
    ),
    grouped(
        "--split",
        type=click.Choice(SPLITS),
        help="Take each line as a sentence, or find the sentences in prose.  [default: lines]",
    ),
    grouped(
        "--language",
        metavar="CODE",
        help="With --split sentences, follow this language's rules.  [default: en]",
    ),
    grouped(
        "--text-column",
        metavar="COLUMN",
        multiple=True,
        help="Take a table's text from this column, given by name or by number from 1. It can be "
        "repeated.  [default: text]",
    ),
    grouped("--no-header", is_flag=True, help="Read a table's first row as data."),
    grouped(
        "--delimiter",
        metavar="CHAR",
        help="Split a table's rows into cells at this character.  [default: detected]",
    ),
    grouped("--label-column", metavar="COLUMN", help="Take each row's label from this column."),
    grouped(
        "--label-from",
        type=click.Choice(LABEL_ORIGINS),
        help="Label each file with its folder's name, or with its own.",
    ),
    grouped(
        "--encoding", metavar="NAME", help="Read the files in this encoding.  [default: utf-8]"
    ),
    grouped(
        "--errors",
        type=click.Choice(ERROR_MODES),
        help="Refuse bytes that can't be decoded, or replace them with U+FFFD.  [default: strict]",
    ),
)

preload_flag = shared_option(
    Heading.RESOURCES,
    "--preload",
    is_flag=True,
    help="Load the model into memory first, which pays off for millions of tokens.",
)
_MEMORY = grouped(
    "--memory",
    metavar="SIZE",
    help=f"Work within this much memory, such as 2G.  [default: {DEFAULT_MEMORY}]",
)
_SPILL_DIR = grouped("--spill-dir", type=PATH, help="Put temporary files in this folder.")
_JOBS = grouped("--jobs", type=int, help="Use this many threads.  [default: the cores, up to 4]")
jobs = option_group("resources", Heading.RESOURCES, _JOBS)
memory_and_jobs = option_group("resources", Heading.RESOURCES, _MEMORY, _JOBS)
memory_and_spill_dir = option_group("resources", Heading.RESOURCES, _MEMORY, _SPILL_DIR)
all_resources = option_group("resources", Heading.RESOURCES, _MEMORY, _SPILL_DIR, _JOBS)
