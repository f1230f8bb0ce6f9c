"""Commands that show what a store holds, or export it."""

from dataclasses import fields, replace
from functools import wraps
from typing import Any

import click

import ngramdb
from ngramdb.cli import options
from ngramdb.cli.command import Arguments, Callback, Utf8Text, command, flag, hide, option
from ngramdb.cli.options import PATH, open_store_or_file, pass_model
from ngramdb.cli.output import (
    format_value,
    print_csv,
    print_json,
    print_parameters,
    print_result,
    print_results,
    print_summary,
    print_table,
    print_written,
    progress_bars,
)
from ngramdb.cli.records import Records, pass_records, print_each
from ngramdb.cli.searching import stopwords_option
from ngramdb.errors import warn
from ngramdb.modelfiles.export_options import CASES, export_formats
from ngramdb.results import row_fields

_MODELS_IN_DETAIL = 10  # with more models than this, `info` shows only their totals
_EXCERPT_CHARS = 60


@command
@options.store_argument
@option("-m --model NAME", "Describe only this model.")
@options.model_file_settings
@options.json_flag
def info(store: str, model: str | None, settings: Arguments, as_json: bool) -> None:
    """Show a store's settings, models and tuned parameters.

    \b
    Example:
      ngramdb info news.db
    """
    with open_store_or_file(store, settings) as opened:
        result = opened.info(model) if isinstance(opened, ngramdb.Store) else opened.info()
    if isinstance(opened, ngramdb.Model) and model is not None:
        warn("a model file holds one model, so -m is ignored; leave it out")
    print_result(result, as_json, "order", "tokenizer", "lowercase", "fixed_vocab", "tokens_only")
    if as_json:
        return
    print()
    print_results(result.models, False, "name", "documents", "sentences", "tokens", "vocab_size")
    if result.mixtures:
        print()
        print_table(["mixture", "weights"], result.mixtures.items())
    if len(result.models) > _MODELS_IN_DETAIL:
        print("\nChoose a model with -m to see its n-grams, discounts and parameters.")
        return
    print()
    rows = (
        [each.name, order, ngrams, _format_discounts(each, order)]
        for each in result.models
        for order, ngrams in enumerate(each.ngrams, 1)
    )
    print_table(["model", "order", "ngrams", "kneser-ney discounts"], rows)
    for each in result.models:
        _print_advice_and_tuning(each)


def _print_advice_and_tuning(model: ngramdb.ModelInfo) -> None:
    """Print which estimator a model with cut-off counts uses, and any parameters tuned for it."""
    name = format_value(model.name)
    if model.advised_smoothing:
        print(
            f"\n{name} has counts that were cut off, so Kneser-Ney's discounts don't apply, "
            f"and queries default to -s {model.advised_smoothing}."
        )
    for saved in model.tuned:
        stale = " (the counts have changed since)" if saved.stale else ""
        print(f"\nTuned for {name}: {saved.smoothing}, order {saved.order}{stale}")
        print_parameters(saved.parameters)


def _format_discounts(model: ngramdb.ModelInfo, order: int) -> str:
    """Return one order's discounts as text, marked if they are the fallback values."""
    if model.imported:
        return "none: no counts"
    discounts = model.discounts[order - 1]
    values = format_value(discounts.values)
    return f"{values} (fallback)" if discounts.fallback else values


@command
@options.store_argument
@option("-m --model NAME", "List only this model's sources.")
@options.json_flag
def sources(store: str, model: str | None, as_json: bool) -> None:
    """List the files and other sources that were added to a store.

    \b
    Example:
      ngramdb sources news.db
    """
    with ngramdb.open(store) as opened:
        found = opened.sources(model)
    print_results(found, as_json, "name", "model", "documents", "sentences", "words")


@command
@options.store_argument
@option("-m --model NAME", "List only this model's documents.")
@options.where("List only")
@option("-k", "Show at most this many documents.", default=20)
@option(
    "--max-chars",
    f"Cut each text to this length.  [default: {_EXCERPT_CHARS} in a table]",
    type=int,
)
@option(
    "-o --output OUT",
    "Write all of them to this table or .txt file instead.",
    name="out",
    type=PATH,
)
@options.json_flag
def documents(
    store: str, k: int, max_chars: int | None, out: str | None, as_json: bool, **choice: Any
) -> None:
    """List a store's documents, with their fields and text.

    A document is a text file, a table row or an added string.

    \b
    Example:
      ngramdb documents news.db --where "year >= 2020" -o recent.jsonl
    """
    if out is not None:
        if max_chars is not None:
            raise click.UsageError("-o writes whole texts, so leave out --max-chars")
        with ngramdb.open(store) as opened, progress_bars() as progress:
            written = opened.write_documents(out, progress=progress, **choice)
        print_written(written, as_json)
        return
    with ngramdb.open(store) as opened:
        if as_json or max_chars is not None:
            found = opened.documents(k, max_chars=max_chars, **choice)
        else:
            starts = opened.documents(k, max_chars=_EXCERPT_CHARS + 1, **choice)
            found = [replace(each, text=_excerpt(each.text)) for each in starts]
    print_results(found, as_json, *(each.name for each in fields(ngramdb.Document)))


def _excerpt(text: str) -> str:
    """Return the start of a text, with an ellipsis if there is more."""
    return text if len(text) <= _EXCERPT_CHARS else text[:_EXCERPT_CHARS] + "…"


@command
@options.store_argument
@pass_records(keep=False)
def tokenize(store: str, records: Records) -> None:
    """Show the tokens into which a store splits each text.

    \b
    Example:
      ngramdb tokenize news.db "Don't panic, it's 3.14."
    """
    with ngramdb.open(store) as opened:
        print_each(
            records,
            lambda burst: (opened.tokenize(record.text) for record in burst),
            print_plain=lambda tokens: print(format_value(" ".join(tokens))),
            json_fields=lambda tokens, _: {"tokens": tokens},
        )


@command
@pass_model
@click.argument("ngram")
@options.without_estimator
@options.without_model_files
@hide("order", "vocab_size")
@options.json_flag
def count(lm: "ngramdb.Model", ngram: str, as_json: bool) -> None:
    """Print how often an n-gram occurs.

    \b
    Example:
      ngramdb count news.db "of the"
    """
    found = lm.count(ngram)
    print_summary({"count": found}, as_json, found)


def _order_as_length(function: Callback) -> Callback:
    """Pass `--order` on as `length`, and not to the model, whose own order it may exceed."""

    @wraps(function)
    def with_length(order: int | None, **arguments: Any) -> None:
        function(order=None, length=order, **arguments)

    return with_length


@command
@_order_as_length
@pass_model
@option("-k", "List this many n-grams.", default=10)
@option("--after TEXT", "List only n-grams that start with these tokens.", default="")
@option("--before TEXT", "List only n-grams that end with these tokens.", default="")
@options.json_flag
@options.where("Count only in")
@flag("--words-only", "Leave out the n-grams that hold punctuation or a marker.")
@stopwords_option
@options.without_estimator
@options.without_model_files
@hide("vocab_size")
@options.all_resources
def top(lm: "ngramdb.Model", length: int | None, as_json: bool, **arguments: Any) -> None:
    """List the commonest n-grams.

    --order sets their length, up to 10. By default that is the store's order, or
    one more than the tokens of --after and --before. With --where, or above the
    store's order, they are counted from the text, and so are their documents.

    \b
    Example:
      ngramdb top news.db --after "of the" -k 5
      ngramdb top news.db --order 4 --words-only --where "year >= 2020"
    """
    with progress_bars() as progress:
        found = lm.top(order=length, progress=progress, **arguments)
    documents = ["documents"] if any(each.documents for each in found) else []
    print_results(found, as_json, "ngram", "count", *documents)


@command
@options.store_argument
@click.argument("query")
@options.model_name
@options.mix
@options.estimator
@options.csv_flag
@options.json_flag
def sql(
    store: str, query: str, estimator: Arguments, as_csv: bool, as_json: bool, **arguments: Any
) -> None:
    """Run a read-only SQL query.

    It can call prob(word, context) and score(text). -m, --mix and the
    estimator's options choose the model for those two alone: the views always
    hold every model.

    \b
    Example:
      ngramdb sql news.db "SELECT w2, count FROM ngrams_2 WHERE w1 = 'the'"
    """
    with ngramdb.open(store) as opened:
        rows = opened.sql(query, **arguments, **estimator)
        if as_json:
            print_json(row_fields(rows.columns, rows))
        else:
            (print_csv if as_csv else print_table)(rows.columns, rows)


@command
@pass_model
@click.argument("out", type=PATH)
@option(
    "--format",
    "Write OUT in this format.  [default: by its extension, or else arpa]",
    type=click.Choice(export_formats()),
)
@option(
    "--min-count A,B,C",
    "Drop the n-grams that are rarer than these counts, one for each order. Unigrams all stay.",
    type=Utf8Text(options.comma_list(int)),
)
@option(
    "--max-ngrams",
    "Drop the least useful n-grams, by relative entropy, until this many are left.",
    type=int,
)
@option(
    "--max-size SIZE", "Drop the least useful n-grams until the file fits this size, such as 20M."
)
@option(
    "--prune",
    "Drop each n-gram whose loss raises perplexity by less than this share, "
    "such as 1e-7, as SRILM's -prune does.",
    type=float,
)
@option("--quantize BITS", "Give each value of a kenlm-trie this many bits, such as 8.", type=int)
@option(
    "--vocab FILE",
    "Limit the model to this lexicon, with a word a line, perhaps followed by its pronunciation.",
    type=PATH,
)
@option("--case", "Respell the words in this letter case.", type=click.Choice(CASES))
@hide("vocab_size")
@options.memory_and_spill_dir
@options.json_flag
def export(
    lm: "ngramdb.Model", out: str, min_count: list[int] | None, as_json: bool, **shaping: Any
) -> None:
    """Write a model to a file that other tools can read.

    OUT is compressed if it ends in .gz, .bz2, .xz or .zst. A mixture is written
    as one back-off model. --format kenlm writes a probing binary, and
    --format kenlm-trie a smaller trie.

    \b
    Example:
      ngramdb export news.db news.arpa.gz --format arpa --min-count 1,1,2
      ngramdb export asr.db asr.trie -m tuned --format kenlm-trie --quantize 8 --max-size 20M
    """
    with progress_bars() as progress:
        lm.export(out, min_count=min_count or (), progress=progress, **shaping)
    print_result({"written": out}, as_json)
