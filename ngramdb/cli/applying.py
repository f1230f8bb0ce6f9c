"""Commands that put a model to work."""

import sys
from itertools import chain, islice, tee
from typing import Any

import click

import ngramdb
from ngramdb._util.arguments import whole_number
from ngramdb.as_json import fields_of
from ngramdb.cli import options
from ngramdb.cli.options import Arguments
from ngramdb.cli.output import (
    document_name,
    print_json,
    print_result,
    print_results,
    print_table,
    shown,
    with_kept,
)
from ngramdb.cli.terminal import printable

commands = click.Group()

_RANKS_SHOWN = 10
_LABELS_IN_MATRIX = 10


@commands.command()
@options.query
@click.argument("context", default="")
@click.option("-k", type=int, default=10, show_default=True, help="How many.")
@click.option("--prefix", metavar="TEXT", default="", help="Only tokens that start with this.")
@click.option("--fuzzy", is_flag=True, help="The prefix may have a typo, or the wrong case.")
@click.option("--words-only", is_flag=True, help="No punctuation, and no </s>.")
@options.adapt
@options.preload
@options.as_json
def predict(lm: "ngramdb.Model", context: str, k: int, as_json: bool, **wanted: Any) -> None:
    """List the likeliest next tokens.

    \b
    Example:
      ngramdb predict news.db "the prime" --prefix m -k 5
    """
    print_results(lm.predict(context, k, **wanted), as_json, "token", "prob")


@commands.command()
@options.query
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@options.inputs
@options.keep
@options.preload
@options.reading
@options.as_json
def correct(
    lm: "ngramdb.Model",
    texts: tuple[str, ...],
    inputs: tuple[str, ...],
    keep: tuple[str, ...],
    reading: Arguments,
    as_json: bool,
) -> None:
    """Mend the spelling of each argument, line or table row.

    Spacing, punctuation, capitals, numbers and addresses stay as typed.

    \b
    Example:
      ngramdb correct news.db "Teh prime minster said"
    """
    if keep and not as_json:
        raise click.UsageError("--keep goes with --json")
    for burst in options.record_bursts(texts, inputs, reading, keep):
        records, copies = tee(burst)
        results = lm.correct_many(copies)
        if as_json:
            pairs = zip(results, records, strict=True)
            print_json(with_kept(fields_of(result), record.kept) for result, record in pairs)
        else:
            for result in results:
                print(printable(result.corrected) if sys.stdout.isatty() else result.corrected)


@commands.command()
@options.query
@options.inputs
@click.option("--group", metavar="COLUMN", required=True, help="Which utterance a row is for.")
@click.option("--score-column", metavar="COLUMN", help="The recogniser's score; higher is better.")
@click.option("--lm-weight", default=1.0, show_default=True, help="The weight of ln P.")
@click.option("--word-bonus", default=0.0, show_default=True, help="What each word adds.")
@options.preload
@options.reading
@options.as_json
def rescore(
    lm: "ngramdb.Model", inputs: tuple[str, ...], reading: Arguments, as_json: bool, **how: Any
) -> None:
    """Choose the best row of each group of an n-best list.

    \b
    Example:
      ngramdb rescore lm.arpa -i nbest.csv --group id --score-column acoustic
    """
    best = lm.rescore(options.source((), inputs, reading), **how)
    print_results(best, as_json, "group", "total", "log10_prob", "line", "text")


@commands.command()
@options.query
@click.option("-n", type=int, default=1, show_default=True, help="How many sentences.")
@click.option("--prompt", metavar="TEXT", default="", help="How each sentence starts.")
@click.option("--seed", type=int, help="The same seed and counts give the same text.")
@click.option("--temperature", default=1.0, show_default=True, help="Lower is safer; 0 is greedy.")
@click.option("--top-k", type=int, help="Draw from the k likeliest tokens.")
@click.option("--top-p", type=float, help="Draw from the likeliest tokens with this total.")
@click.option("--min-tokens", default=1, show_default=True, help="The shortest sentence.")
@click.option("--max-tokens", default=100, show_default=True, help="The longest sentence.")
@click.option("--novel", is_flag=True, help="Never give a training sentence.")
@options.preload
@options.as_json
def generate(lm: "ngramdb.Model", n: int, as_json: bool, **sampling: Any) -> None:
    """Sample sentences.

    \b
    Example:
      ngramdb generate news.db -n 3 --prompt "the bank" --seed 1
    """
    samples = islice(lm.samples(**sampling), whole_number(n, "n"))
    if as_json:
        print_json(samples)
    else:
        for sample in samples:
            print(shown(sample.text))


@commands.command()
@options.store
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@options.inputs
@options.keep
@click.option(
    "--prior",
    type=click.Choice(["documents", "uniform"]),
    default="documents",
    show_default=True,
    help="Each class's share of the documents, or equal shares.",
)
@options.smoothing
@options.reading
@options.as_json
def classify(
    store: str,
    texts: tuple[str, ...],
    inputs: tuple[str, ...],
    keep: tuple[str, ...],
    prior: str,
    estimator: Arguments,
    reading: Arguments,
    as_json: bool,
) -> None:
    """Rank the models for each document.

    A document is an argument, a text file or a table row. Given labels, this
    reports the accuracy instead.

    \b
    Example:
      ngramdb classify topics.db "economic growth slows down"
    """
    bursts = options.record_bursts(texts, inputs, reading, keep, documents=True)
    with ngramdb.open(store) as opened:
        if reading.keys() & {"label_column", "label_from"}:
            labelled = ((each.text, each.label or "") for each in chain.from_iterable(bursts))
            _report(opened.accuracy(labelled, prior=prior, **estimator), as_json)
            return
        for number, burst in enumerate(bursts):
            records, copies = tee(burst)
            results = opened.classify_many(copies, prior=prior, **estimator)
            pairs = zip(results, records, strict=True)
            if as_json:
                print_json(
                    with_kept(fields_of(result) | {"source": r.source, "line": r.line}, r.kept)
                    for result, r in pairs
                )
            elif len(texts) == 1:
                ranks = next(results).scores[:_RANKS_SHOWN]
                print_results(ranks, False, "label", "mean_log10_prob", "posterior")
            else:
                columns = [*keep, "label", "posterior", "document"]
                print_table(columns, (_row(*pair) for pair in pairs), more=number > 0)


def _row(result: ngramdb.Classification, record: "ngramdb.Record") -> list[object]:
    posterior = result.scores[0].posterior if result.label else None
    return [*record.kept.values(), result.label, posterior, document_name(record)]


def _report(result: ngramdb.Accuracy, as_json: bool) -> None:
    print_result(result, as_json, "accuracy", "total")
    if as_json:
        return
    print()
    print_results(result.classes, False, "label", "documents", "precision", "recall")
    print()
    rows = result.confusion.items()
    if len(labels := list(next(iter(result.confusion.values())))) <= _LABELS_IN_MATRIX:
        print_table(["true \\ chosen", *labels], ([true, *row.values()] for true, row in rows))
    else:
        mistakes = ([t, c, n] for t, row in rows for c, n in row.items() if n and t != c)
        print_table(["true", "chosen", "documents"], mistakes)
