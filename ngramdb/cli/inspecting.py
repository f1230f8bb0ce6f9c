"""Commands that show what a store holds."""

from itertools import chain
from typing import Any

import click

import ngramdb
from ngramdb.as_json import row_fields
from ngramdb.cli import options
from ngramdb.cli.options import PATH, Arguments
from ngramdb.cli.output import (
    print_count,
    print_csv,
    print_json,
    print_parameters,
    print_result,
    print_results,
    print_table,
    require_one_form,
    shown,
)
from ngramdb.cli.terminal import progress_bars
from ngramdb.finished.export_options import export_formats

commands = click.Group()

_MODELS_IN_DETAIL = 10


@commands.command()
@options.store
@options.model
@options.file_settings
@options.as_json
def info(store: str, model: str | None, settings: Arguments, as_json: bool) -> None:
    """Show settings, models and parameters.

    \b
    Example:
      ngramdb info news.db
    """
    if ngramdb.is_model_file(store):
        result = ngramdb.load(store, **settings).info()
    else:
        with options.open_store(store, settings) as opened:
            result = opened.info(model)
    print_result(result, as_json, "order", "tokenizer", "lowercase", "fixed_vocab")
    if as_json:
        return
    print()
    print_results(result.models, False, "name", "documents", "sentences", "tokens", "vocab_size")
    if len(result.models) > _MODELS_IN_DETAIL:
        print("\nChoose a model with -m to see its n-grams, discounts and parameters.")
        return
    print()
    print_table(
        ["model", "order", "ngrams", "kneser-ney discounts"],
        (
            [
                each.name,
                n,
                ngrams,
                "none: no counts" if each.imported else _discounts(each.discounts[n - 1]),
            ]
            for each in result.models
            for n, ngrams in enumerate(each.ngrams, 1)
        ),
    )
    for each in result.models:
        if each.advised_smoothing:
            print(
                f"\n{shown(each.name)} has no count of 1, so it was cut off and Kneser-Ney's "
                f"discounts don't apply; query it with -s {each.advised_smoothing}."
            )
        for saved in each.tuned:
            stale = " (the counts have changed since)" if saved.stale else ""
            print(f"\nTuned for {shown(each.name)}: {saved.smoothing}, order {saved.order}{stale}")
            print_parameters(saved.parameters)


def _discounts(discounts: ngramdb.Discounts) -> str:
    values = shown(discounts.values)
    return f"{values} (fallback)" if discounts.fallback else values


@commands.command()
@options.store
@options.model
@options.as_json
def sources(store: str, model: str | None, as_json: bool) -> None:
    """List the sources.

    \b
    Example:
      ngramdb sources news.db
    """
    with ngramdb.open(store) as opened:
        found = opened.sources(model)
    print_results(found, as_json, "name", "model", "documents", "sentences", "words")


@commands.command()
@options.store
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@options.inputs
@options.reading
@options.as_json
def tokenize(
    store: str, texts: tuple[str, ...], inputs: tuple[str, ...], reading: Arguments, as_json: bool
) -> None:
    """Show how the store reads a text.

    \b
    Example:
      ngramdb tokenize news.db "Don't panic, it's 3.14."
    """
    with ngramdb.open(store) as opened:
        for record in chain.from_iterable(options.record_bursts(texts, inputs, reading)):
            tokens = opened.tokenize(record.text)
            if as_json:
                print_json([{"tokens": tokens}])
            else:
                print(shown(" ".join(tokens)))


@commands.command()
@options.query
@click.argument("ngram")
@options.as_json
def count(lm: "ngramdb.Model", ngram: str, as_json: bool) -> None:
    """Print one n-gram's count.

    \b
    Example:
      ngramdb count news.db "of the"
    """
    print_count(lm.count(ngram), as_json)


@commands.command()
@options.query
@click.option("-k", type=int, default=10, show_default=True, help="How many.")
@click.option("--after", metavar="TEXT", default="", help="Only n-grams that start with this.")
@click.option("--before", metavar="TEXT", default="", help="Only n-grams that end with this.")
@options.as_json
def top(lm: "ngramdb.Model", k: int, after: str, before: str, as_json: bool) -> None:
    """List the commonest n-grams.

    \b
    Example:
      ngramdb top news.db --after "of the" -k 5
    """
    print_results(lm.top(k, after=after, before=before), as_json, "ngram", "count")


@commands.command()
@options.store
@click.argument("query")
@options.model
@options.mix
@options.smoothing
@options.as_csv
@options.as_json
def sql(
    store: str, query: str, estimator: Arguments, as_csv: bool, as_json: bool, **chosen: Any
) -> None:
    """Run a read-only SQL query.

    It can call prob(word, context) and score(text). -m, --mix and the
    estimator's options choose the model for those two alone: the views always
    hold every model.

    \b
    Example:
      ngramdb sql news.db "SELECT w2, count FROM ngrams_2 WHERE w1 = 'the'"
    """
    require_one_form(as_csv, as_json)
    with ngramdb.open(store) as opened:
        rows = opened.sql(query, **chosen, **estimator)
        if as_json:
            print_json(row_fields(rows.columns, rows))
        else:
            (print_csv if as_csv else print_table)(rows.columns, rows)


@commands.command()
@options.query
@click.argument("out", type=PATH)
@click.option(
    "--format",
    type=click.Choice(export_formats()),
    help="[default: by extension, else arpa]",
)
@click.option(
    "--min-count",
    metavar="A,B,C",
    callback=options.comma_list(int),
    help="Per order, drop n-grams that are rarer than this.",
)
@click.option("--max-ngrams", type=int, help="Prune by relative entropy to so many n-grams.")
@click.option("--max-size", metavar="SIZE", help="Prune so to this size, such as 20M.")
@click.option("--prune", type=float, help="Prune so by SRILM's threshold, such as 1e-7.")
@options.memory
@options.as_json
def export(
    lm: "ngramdb.Model",
    out: str,
    format: str | None,
    min_count: list[int] | None,
    work: Arguments,
    as_json: bool,
    **limits: Any,
) -> None:
    """Write a model for other tools.

    OUT is compressed if it ends in .gz, .bz2, .xz or .zst. A mixture is written
    as one back-off model. --format kenlm writes a probing binary.

    \b
    Example:
      ngramdb export news.db news.arpa.gz --format arpa --min-count 1,1,2
      ngramdb export asr.db asr.bin --mix general=0.7,calls=0.3 --format kenlm --max-size 20M
    """
    with progress_bars() as progress:
        lm.export(out, format, min_count=min_count or (), progress=progress, **limits, **work)
    print_result({"written": out}, as_json)
