"""Commands that give probabilities, and fit and compare estimators."""

import math
import re
from collections import UserString
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import click

import ngramdb
from ngramdb._util.arguments import split_options
from ngramdb.cli import options
from ngramdb.cli.command import Arguments, command, flag, option
from ngramdb.cli.options import PATH, open_corpus, pass_model
from ngramdb.cli.output import (
    RecordPrinter,
    format_value,
    print_csv,
    print_parameters,
    print_result,
    print_results,
    print_table,
    progress_bars,
)
from ngramdb.cli.records import (
    Burst,
    Records,
    output_options,
    pass_records,
    print_each,
    with_records,
    write_output,
)
from ngramdb.results import prob_fields, score_fields
from ngramdb.settings import ResourceOptions

_TOKEN_COLUMNS = "token", "start", "end", "prob", "log10_prob", "matched", "oov"
_NUMBER = re.compile(r"[-+][0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?")


@command
@pass_model
@click.argument("word")
@option(
    "--context TEXT", "Give the tokens before WORD. Write <s> for a sentence's start.", default=""
)
@flag("--explain", "Show each order's counts, weight and share of the probability.")
@options.adapt_flag
@options.preload_flag
@options.json_flag
def prob(lm: "ngramdb.Model", word: str, context: str, explain: bool, as_json: bool) -> None:
    """Print a word's probability after a context.

    \b
    Example:
      ngramdb prob news.db minister --context "the prime" --explain
    """
    if not explain:
        print_result(prob_fields(lm.prob(word, context)), as_json)
        return
    result = lm.explain(word, context)
    print_result(result, as_json, "prob", "log10_prob", "oov", "smoothing")
    if not as_json:
        print(f"V = {result.vocab_size:,}: {result.vocabulary}\n")
        _print_terms(result.terms)


def _print_terms(terms: list[ngramdb.Term]) -> None:
    """Print a table of what each order contributes to an explained probability."""
    columns = ["model", "order", "context", "counts", "c(h,w)", "c(h)", "own", "backoff", "share"]
    rows: list[list[object]] = []
    for term in terms:
        if term.listed is not None:
            backoff = None if term.listed else term.backoff
            figures = ["listed" if term.listed else "absent", None, None, term.own, backoff]
        elif term.order:
            kind = "adjusted" if term.adjusted else "raw"
            figures = [kind, term.count, term.context_count, term.own, term.backoff]
        else:
            figures = ["1/V", None, None, term.own, None]
        rows.append([term.model, term.order, term.context, *figures, f"{term.share:.1%}"])
    first = 0 if len({term.model for term in terms}) > 1 else 1  # one model needs no name
    print_table(columns[first:], (row[first:] for row in rows))


@command
@pass_model
@pass_records()
@flag("--per-token", "Show each token's probability.")
@flag("--no-bos", "Don't start each text with <s>.")
@flag("--no-eos", "Don't score the </s> at the end of each text.")
@option(
    "--max-perplexity",
    "Keep only the records with at most this perplexity, and print them unchanged.",
    type=float,
)
@option(
    "--min-perplexity",
    "Keep only the records with at least this perplexity, and print them unchanged.",
    type=float,
)
@option(
    "--best N",
    "Keep only this many records, or a share such as 10%: those with the lowest perplexity, or "
    "with --against the highest difference.",
)
@option(
    "--max-unknown SHARE",
    "Count a record as infinitely perplexing if more than this share of its letters is in unknown "
    "tokens. Without another limit, drop such records.  [default: 0.5]",
    type=float,
)
@option(
    "--against NAME",
    "Add each text's difference: how much likelier it is under the model than under this one.",
)
@output_options("perplexity")
@options.adapt_flag
@options.preload_flag
@options.all_resources
@options.csv_flag
def score(
    lm: "ngramdb.Model",
    records: Records,
    per_token: bool,
    no_bos: bool,
    no_eos: bool,
    against: str | None,
    output: Arguments,
    as_csv: bool,
    **others: Any,
) -> None:
    """Print the probability and perplexity of each text.

    A text is an argument, a line or a table row.

    \b
    Example:
      ngramdb score news.db "their rates rose" "there rates rose"
      ngramdb score news.db -i shard.parquet --max-perplexity 300 -o kept.parquet
      ngramdb score both.db -m news --against web -i crawl/ --best 10% -o picked/
    """
    resources, limits = split_options(others, ResourceOptions)
    scoring: Arguments = resources | {"bos": not no_bos, "eos": not no_eos, "against": against}
    limits = {name: limit for name, limit in limits.items() if limit is not None}
    if (per_token or as_csv) and "out" in output:
        raise click.UsageError("-o writes the input's rows; drop --per-token and --csv")
    if write_output(records, output, partial(lm.write_scores, **limits, **scoring)):
        return
    printer = RecordPrinter()  # it prints the records that pass as their file has them
    if not limits or records.as_json or per_token or as_csv:
        _print_scores(lm, records, per_token, as_csv, limits, scoring)
    elif "best" in limits:
        printer.print(printer.print_header_of(lm.filter(records.source(), **limits, **scoring)))
    else:
        for burst in records.bursts(joined=lm.adapts):
            printer.print(lm.filter(printer.print_header_of(burst), **limits, **scoring))


def _print_scores(
    lm: "ngramdb.Model",
    records: Records,
    per_token: bool,
    as_csv: bool,
    limits: Arguments,
    scoring: Arguments,
) -> None:
    """Print the score of each record that passes some `limits`."""
    arguments: Arguments = scoring | {"per_token": per_token}
    bursts, against = records.bursts(joined=lm.adapts), scoring["against"]
    passing: Callable[[Burst], Iterator[ngramdb.Score | None]] = partial(lm.score_many, **arguments)
    if "best" in limits:
        if lm.adapts:
            raise click.UsageError("to see the scores of --best under --adapt, write them with -o")
        bursts = iter([lm.filter(records.source(), **limits, **scoring)])
    elif limits:
        passing = partial(lm.filter_scores, **arguments, **limits)
    difference = ["difference"] if against else []
    columns = ["log10_prob", "perplexity", *difference, "tokens", "oovs", "text"]
    if as_csv:
        pairs = chain.from_iterable(with_records(passing, burst) for burst in bursts)
        _print_scores_as_csv(pairs, records.keep, None if per_token else columns)
        return
    print_each(
        records,
        passing,
        columns,
        print_plain=_print_token_scores if per_token else None,
        json_fields=lambda result, _: score_fields(result, per_token, against),
        bursts=bursts,
    )


def _print_scores_as_csv(
    pairs: Iterable[tuple[ngramdb.Score, "ngramdb.Record"]],
    keep: Sequence[str],
    columns: list[str] | None,
) -> None:
    """Print a row with some `columns` for each text or, without them, a row for each token."""
    own = ["source", "line", *(columns or ["position", "wording", *_TOKEN_COLUMNS, "bits"])]

    def rows() -> Iterator[list[object]]:
        for score, record in pairs:
            start = [*map(_kept_cell, record.kept.values()), record.source, record.line]
            if columns:
                yield [*start, *(getattr(score, name) for name in columns)]
            for position, token in enumerate(score.per_token or [], 1):
                cells = (getattr(token, name) for name in _TOKEN_COLUMNS)
                bits = 0 - token.log10_prob / math.log10(2)  # never -0.0
                yield [*start, position, score.text[token.start : token.end], *cells, bits]

    print_csv([*(f"kept_{name}" if name in own else name for name in keep), *own], rows())


def _kept_cell(value: object) -> object:
    """Return a kept value. A signed number, which CSV gives as text, is kept from being escaped."""
    return UserString(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value


def _print_token_scores(result: ngramdb.Score) -> None:
    """Print a text with its log probability, and then a table of its tokens' scores."""
    print(f"{format_value(result.text)}: log10_prob {format_value(result.log10_prob)}")
    print_results(result.per_token or [], False, "token", "prob", "log10_prob", "matched", "oov")


@command
@pass_model
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@options.adapt_flag
@options.preload_flag
@options.all_resources
@options.reading
@options.without_labels
@options.json_flag
def perplexity(
    lm: "ngramdb.Model", paths: tuple[str, ...], reading: Arguments, as_json: bool, **resources: Any
) -> None:
    """Print the perplexity of a corpus as a whole.

    \b
    Example:
      ngramdb perplexity news.db heldout.txt
    """
    with progress_bars() as progress:
        result = lm.perplexity(open_corpus(paths, reading), progress=progress, **resources)
    print_result(result, as_json)


@command
@pass_model
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1)
@flag("--reset", "Drop the saved parameters instead of fitting new ones.")
@option("--save NAME", "Keep the mixture and its weights in the store, for use as -m NAME.")
@flag("--force", "Tune even if the text's longer sentences are mostly in the model.")
@options.note
@options.adapt_flag
@options.reading
@options.without_labels
@options.without_model_files
@options.json_flag
def tune(
    lm: "ngramdb.Model",
    paths: tuple[str, ...],
    reset: bool,
    save: str | None,
    force: bool,
    note: str | None,
    reading: Arguments,
    as_json: bool,
) -> None:
    """Fit an estimator's parameters to held-out text.

    The parameters are saved for this model and order. With --mix A,B the best
    weights for the mixture are printed instead, and --save keeps them. With
    --adapt, the parameters of adapting are fitted and saved instead.

    \b
    Example:
      ngramdb tune news.db heldout.txt -s kneser-ney
    """
    if reset:
        if save is not None:
            raise click.UsageError("give either --reset or --save, not both")
        if paths:
            raise click.UsageError("give either --reset or some held-out text, not both")
        lm.reset_tuning(note=note)
        print_result({"reset": lm.smoothing, "order": lm.order}, as_json)
        return
    if not paths:
        raise click.UsageError("give the PATH of some held-out text, or --reset")
    with progress_bars() as progress:
        corpus = open_corpus(paths, reading)
        result = lm.tune(corpus, progress=progress, note=note, save=save, force=force)
    print_result(result, as_json, "smoothing", "order", "perplexity_before", "perplexity")
    if not as_json:
        print("parameters")
        print_parameters(result.parameters)
        if result.alone:
            print("perplexity of each alone, over all their words")
            print_parameters(result.alone)


@command
@pass_model
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@option("--plot", "Also draw a chart in this .png, .svg or .pdf file.", type=PATH)
@options.reading
@options.without_labels
@options.without_estimator
@options.without_model_files
@options.json_flag
def compare(
    lm: "ngramdb.Model", paths: tuple[str, ...], plot: str | None, reading: Arguments, as_json: bool
) -> None:
    """Rank every estimator and order by held-out perplexity.

    \b
    Example:
      ngramdb compare news.db heldout.txt --plot estimators.png
    """
    with progress_bars() as progress:
        results = lm.compare(open_corpus(paths, reading), plot=plot, progress=progress)
    columns = "smoothing", "order", "perplexity", "perplexity_without_oovs", "tuned"
    print_results(results, as_json, *columns)
