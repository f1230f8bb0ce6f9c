"""The options that several commands share, and the opening of what they name.

A group of options reaches the command's function as one dictionary: see `option_group`.
"""

import glob
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any

import click

import ngramdb
from ngramdb.cli.command import (
    Arguments,
    Callback,
    Decorator,
    Heading,
    Option,
    Utf8Text,
    flag,
    hide,
    option,
    option_group,
)
from ngramdb.files import FORMATS
from ngramdb.files.options import ERROR_MODES, LABEL_ORIGINS, SPLITS
from ngramdb.settings import DEFAULT_MEMORY, DEFAULT_SMOOTHING, SMOOTHING_FOR_CUT_LISTS
from ngramdb.text import is_tokenizer, unknown_tokenizer

PATH = click.Path(readable=False)  # for the shell's completion only; the API checks the path


def comma_list(convert: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    """Return a function that parses `1,2,3` into a list, with `convert` for each number."""

    def parse(text: str) -> list[Any]:
        try:
            return [convert(item) for item in text.split(",")]
        except ValueError:
            message = f"expected numbers separated by commas, not {text!r}"
            raise click.BadParameter(message) from None

    return parse


def _parse_mix(text: str) -> dict[str, float] | list[str]:
    """Parse `a=0.3,b=0.7` into weights by model name, or `a,b` into a list of names."""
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


def _check_tokenizer(name: str) -> str:
    """Return the value of `--tokenizer`, or raise `BadParameter` if no tokenizer has that name."""
    if not is_tokenizer(name):
        raise click.BadParameter(unknown_tokenizer(name))
    return name


def _tokenizer_option(default: str) -> Option:
    """Describe `--tokenizer`, with the default that its help text is to show."""
    return option(
        "--tokenizer NAME",
        "Split text with this tokenizer: words, whitespace, verbatim, chars, hf:NAME or "
        f"spm:PATH.  [default: {default}]",
        type=Utf8Text(_check_tokenizer),
    )


store_argument = click.argument("store", type=PATH)

json_flag = flag("--json", "Print JSON, one object a line.", Heading.OUTPUT, name="as_json")
csv_flag = flag("--csv", "Print CSV that a spreadsheet can open.", Heading.OUTPUT, name="as_csv")

dry_run_flag = flag("--dry-run", "Write nothing, and list the sources that would change.")
readmit_flag = flag("--readmit", "Let the removed documents in this input come back.")
note = option("--note TEXT", "Put this remark in the store's log.")

model_name = option(
    "-m --model NAME",
    'Use this model or saved mixture.  [default: the one named "default", or the only one]',
    Heading.MODEL,
)
skip_missing = flag(
    "--skip-missing",
    "Leave out the models of --mix that have no text yet, unless that is the heaviest.",
    Heading.MODEL,
)
mix = option(
    "--mix A=W,B=W",
    "Mix several models, with weights that sum to 1. Names alone, as in A,B, get equal weights.",
    Heading.MODEL,
    type=Utf8Text(_parse_mix),
)
adapt_flag = flag(
    "--adapt", "Let the model learn from each document while reading it.", Heading.MODEL
)

estimator = option_group(
    "estimator",
    Heading.ESTIMATOR,
    option("--order N", "Use n-grams up to this length.  [default: the store's]", type=int),
    option(
        "-s --smoothing NAME",
        "Use this estimator: mle, laplace, add-delta, "
        "interpolated, count-interpolated, witten-bell, absolute, original-kneser-ney, "
        f"kneser-ney, good-turing or stupid-backoff.  [default: {DEFAULT_SMOOTHING}, or "
        f"{SMOOTHING_FOR_CUT_LISTS} for counts that were cut off]",
    ),
    option("--delta X", "With -s add-delta, add this much to every count.", type=float),
    option(
        "--lambdas A,B,C",
        "With -s interpolated, give the orders these weights, from the unigram up.",
        type=Utf8Text(comma_list(float)),
    ),
    option(
        "--uniform-weight X",
        "With -s interpolated, give this weight to 1/V. tune holds it fixed.",
        type=float,
    ),
    option(
        "--vocab-size N",
        "Take this number for V, as a textbook's example does.",
        type=int,
    ),
)

_LOWERCASE = flag("--lowercase", "Read all text in lower case.")
tokens_only_flag = flag("--tokens-only", "Keep the documents' tokens, but not their wording.")
_VOCAB = option(
    "--vocab",
    "Fix the vocabulary to this file's tokens, one a line. Any other becomes <unk>.",
    type=PATH,
)
ingest_settings = option_group(
    "settings",
    Heading.NEW_STORE,
    option("--order", "Count n-grams up to this length, 1 to 10.  [default: 3]", type=int),
    _tokenizer_option("words"),
    _LOWERCASE,
    _VOCAB,
    tokens_only_flag,
)
merge_settings = option_group(
    "settings",
    Heading.NEW_STORE,
    option("--order", "Count n-grams up to this length, 1 to 10.  [default: OTHER's]", type=int),
    _tokenizer_option("OTHER's"),
    _LOWERCASE,
    flag("--no-lowercase", "Read all text in its own case, even if OTHER is lower-cased."),
    _VOCAB,
    tokens_only_flag,
)
import_settings = option_group(
    "settings",
    Heading.NEW_STORE,
    option("--order", "Hold n-grams up to this length.  [default: FILE's order]", type=int),
    _tokenizer_option("verbatim"),
    _LOWERCASE,
)
model_file_settings = option_group(
    "settings", Heading.MODEL_FILE, _tokenizer_option("verbatim"), _LOWERCASE
)


def where(what: str) -> Option:
    """Describe `--where`, given what the command does with the documents that it chooses."""
    return option(
        "--where SQL",
        f'{what} the documents that meet this condition on their fields, such as "year < 1900".',
    )


input_paths = option(
    "-i --input",
    "Read this file or folder, or - for standard input. It can be repeated.",
    Heading.READING,
    name="paths",
    type=PATH,
    multiple=True,
)
_COUNT_FORMATS = "counts", "web1t", "google-books"  # which only `ingest` reads


def _reading(formats: Iterable[str]) -> Decorator:
    """Describe the options for reading files, given the formats that the help is to list."""
    return option_group(
        "reading",
        Heading.READING,
        option("--include GLOB", "In folders and archives, read only these.", multiple=True),
        option("--exclude GLOB", "In folders and archives, skip these.", multiple=True),
        option(
            "--format NAME",
            f"Read the files as one of {', '.join(formats)}.  [default: by their extensions]",
            type=click.Choice(FORMATS),
        ),
        option(
            "--split",
            "Take each line as a sentence, or find the sentences in prose. auto finds them in "
            "formats such as PDF, and in text that is wrapped at a margin, unless each line gets "
            "a result.  [default: auto]",
            type=click.Choice(SPLITS),
        ),
        option("--language CODE", "Find sentences by this language's rules.  [default: en]"),
        option(
            "--text-column COLUMN",
            "Take the text from this column, by name or number. It can be repeated.  "
            "[default: text]",
            multiple=True,
        ),
        option(
            "--records PATH",
            "Take the rows from this list in a JSON object.  [default: its only list of objects]",
        ),
        flag("--no-header", "Read a table's first row as data."),
        option("--delimiter CHAR", "Split rows at this character.  [default: detected]"),
        option("--label-column COLUMN", "Take each row's label from this column."),
        option(
            "--label-from",
            "Label each file with its folder's name, or with its own.",
            type=click.Choice(LABEL_ORIGINS),
        ),
        option("--encoding NAME", "Read the files in this encoding.  [default: utf-8]"),
        option(
            "--errors",
            "Refuse bytes that don't decode, or replace them.  [default: strict]",
            type=click.Choice(ERROR_MODES),
        ),
    )


reading = _reading(name for name in FORMATS if name not in _COUNT_FORMATS)
reading_with_counts = _reading(FORMATS)

without_labels = hide("label_column", "label_from")
without_model_files = hide("tokenizer", "lowercase")
without_estimator = hide("mix", "skip_missing", "smoothing", "delta", "lambdas", "uniform_weight")

preload_flag = flag(
    "--preload",
    "Load the model into memory first, which pays off for millions of tokens.",
    Heading.RESOURCES,
)
_MEMORY = option(
    "--memory SIZE", f"Work within this much memory, such as 2G.  [default: {DEFAULT_MEMORY}]"
)
_SPILL_DIR = option("--spill-dir", "Put temporary files in this folder.", type=PATH)
_JOBS = option("--jobs", "Use this many threads.  [default: the cores, up to 4]", type=int)
memory_and_jobs = option_group(None, Heading.RESOURCES, _MEMORY, _JOBS)
memory_and_spill_dir = option_group(None, Heading.RESOURCES, _MEMORY, _SPILL_DIR)
all_resources = option_group(None, Heading.RESOURCES, _MEMORY, _SPILL_DIR, _JOBS)


def pass_model(function: Callback) -> Callback:
    """Add STORE and the options that choose a model, and pass the open model on as `lm`.

    STORE may also be a model file. If the command has `--preload` or `--adapt`, they are applied
    here, and don't reach its function.
    """

    @store_argument
    @model_name
    @mix
    @skip_missing
    @estimator
    @model_file_settings
    @wraps(function)
    def with_model(
        store: str, model: str | None, estimator: Arguments, settings: Arguments, **arguments: Any
    ) -> None:
        mix, skip_missing = arguments.pop("mix"), arguments.pop("skip_missing")
        preload = arguments.pop("preload", False)
        adapt = arguments.pop("adapt", False)
        with open_store_or_file(store, settings, lazy=True) as opened:
            if not isinstance(opened, ngramdb.Model):
                lm = opened.model(
                    model,
                    mix=mix,
                    skip_missing=skip_missing,
                    preload=preload,
                    adapt=adapt,
                    **estimator,
                )
            elif model or mix or estimator:
                raise ngramdb.ModelError(
                    "a model file holds one finished model and no counts, so -m, --mix and the "
                    "estimator's options don't apply; to mix it, import it into a store"
                )
            else:
                lm = opened.adapting() if adapt else opened
            function(lm=lm, **arguments)

    return with_model


def open_store_or_file(
    path: str, settings: Arguments, lazy: bool = False
) -> "AbstractContextManager[ngramdb.Store | ngramdb.Model]":
    """Open a model file with `settings`, or else an existing store that doesn't contradict them."""
    if ngramdb.is_model_file(path):
        return nullcontext(ngramdb.load(path, **settings, lazy=lazy))
    if settings and os.path.exists(path):
        return ngramdb.open_or_create(path, **settings)
    return ngramdb.open(path)


def open_corpus(paths: Sequence[str], reading: Arguments) -> "ngramdb.Corpus":
    """Return the corpus of the files and folders typed, or of standard input if there are none."""
    return ngramdb.read(expand_wildcards(paths) or "-", **reading)


def expand_wildcards(paths: Sequence[str], windows: bool = os.name == "nt") -> list[str]:
    """Return the paths, with `~` and wildcards expanded on Windows, whose shells don't do that.

    click can expand arguments too, but it would also expand the stars in SQL and in text.
    """
    if not windows:
        return list(paths)
    return [
        match for path in paths for match in sorted(glob.glob(os.path.expanduser(path))) or [path]
    ]
