"""Commands that give probabilities, and fit and compare estimators."""

from itertools import chain, tee

import click

import ngramdb
from ngramdb.as_json import prob_fields, score_fields
from ngramdb.cli import options
from ngramdb.cli.options import PATH, Arguments
from ngramdb.cli.output import (
    RecordPrinter,
    print_json,
    print_parameters,
    print_result,
    print_results,
    print_table,
    shown,
    with_kept,
)
from ngramdb.cli.terminal import progress_bars
from ngramdb.messages import warn
from ngramdb.pipeline.band import Band

commands = click.Group()


@commands.command()
@options.query
@click.argument("word")
@click.option("--context", metavar="TEXT", default="", help="Write <s> for a sentence's start.")
@click.option("--explain", is_flag=True, help="Show each order's counts, weight and share.")
@options.preload
@options.as_json
def prob(lm: "ngramdb.Model", word: str, context: str, explain: bool, as_json: bool) -> None:
    """Print a word's probability after a context.

    \b
    Example:
      ngramdb prob news.db minister --context "the prime" --explain
    """
    if not explain:
        probability = lm.prob(word, context)
        print_result(prob_fields(probability), as_json)
        return
    result = lm.explain(word, context)
    print_result(result, as_json, "prob", "log10_prob", "oov", "smoothing")
    if not as_json:
        print(f"V = {result.vocab_size:,}: {result.vocabulary}\n")
        _print_terms(result.terms)


def _print_terms(terms: list[ngramdb.Term]) -> None:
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
    first = 0 if len({term.model for term in terms}) > 1 else 1  # one model needs no column
    print_table(columns[first:], (row[first:] for row in rows))


@commands.command()
@options.query
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@options.inputs
@options.keep
@click.option("--per-token", is_flag=True, help="Show each token's probability.")
@click.option("--no-bos", is_flag=True, help="Don't start each text with <s>.")
@click.option("--no-eos", is_flag=True, help="Don't score </s>.")
@click.option("--max-perplexity", type=float, help="Give just the records that pass, unchanged.")
@click.option("--min-perplexity", type=float, help="The lower edge of that band.")
@click.option("-o", "--output", type=PATH, help="Write whole records here, with their perplexity.")
@click.option("--add-column", metavar="NAME", help="That column's name.  [default: perplexity]")
@options.adapt
@options.preload
@options.jobs
@options.reading
@options.as_json
def score(
    lm: "ngramdb.Model",
    texts: tuple[str, ...],
    inputs: tuple[str, ...],
    keep: tuple[str, ...],
    per_token: bool,
    no_bos: bool,
    no_eos: bool,
    max_perplexity: float | None,
    min_perplexity: float | None,
    output: str | None,
    add_column: str | None,
    jobs: int | None,
    reading: Arguments,
    as_json: bool,
) -> None:
    """Score each argument, line or table row.

    \b
    Example:
      ngramdb score news.db "their rates rose" "there rates rose"
      ngramdb score news.db -i shard.parquet --max-perplexity 300 -o kept.parquet
    """
    band: Arguments = {"min_perplexity": min_perplexity, "max_perplexity": max_perplexity}
    filtering = min_perplexity is not None or max_perplexity is not None
    how: Arguments = {"bos": not no_bos, "eos": not no_eos, "jobs": jobs}
    if output:
        if per_token or keep:
            raise click.UsageError(
                "-o writes every column, and no tokens; drop --keep and --per-token"
            )
        column = "perplexity" if add_column is None else add_column
        source = options.source(texts, inputs, reading)
        with progress_bars() as progress:
            written = lm.write_scores(
                source, output, add_column=column, progress=progress, **band, **how
            )
        print_result(written, as_json)
        return
    if add_column is not None:
        raise click.UsageError("--add-column goes with -o")
    bursts = options.record_bursts(texts, inputs, reading, keep)
    if lm.adapts:  # a pause in a pipe must not end the document
        bursts = iter([chain.from_iterable(bursts)])
    if filtering and not (as_json or per_token):
        printer = RecordPrinter()
        for records in bursts:
            printer.print(lm.filter(printer.under_header(records), **band, **how))
        return
    if filtering:
        lm.filter([], **band)  # for its checks and warnings
    passing = Band(min_perplexity, max_perplexity)
    for number, records in enumerate(bursts):
        records, copies = tee(records)
        scores = lm.score_many(copies, per_token=per_token, **how)
        pairs = (
            pair for pair in zip(scores, records, strict=True) if pair[0].perplexity in passing
        )
        if as_json:
            print_json(with_kept(score_fields(s, per_token), r.kept) for s, r in pairs)
        elif per_token:
            for result, _ in pairs:
                print(f"{shown(result.text)}: log10_prob {shown(result.log10_prob)}")
                columns = "token", "prob", "log10_prob", "matched", "oov"
                print_results(result.per_token or [], False, *columns)
        else:
            names = ["log10_prob", "perplexity", "tokens", "oovs", "text"]
            rows = ([*r.kept.values(), *(getattr(s, name) for name in names)] for s, r in pairs)
            print_table([*keep, *names], rows, more=number > 0)


@commands.command()
@options.query
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@options.adapt
@options.preload
@options.jobs
@options.reading
@options.as_json
def perplexity(
    lm: "ngramdb.Model", paths: tuple[str, ...], jobs: int | None, reading: Arguments, as_json: bool
) -> None:
    """Print a corpus's perplexity.

    \b
    Example:
      ngramdb perplexity news.db heldout.txt
    """
    with progress_bars() as progress:
        result = lm.perplexity(
            ngramdb.read(options.expanded(paths), **reading), progress=progress, jobs=jobs
        )
    print_result(result, as_json)


@commands.command()
@options.query
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1)
@click.option("--reset", is_flag=True, help="Drop the saved parameters instead.")
@options.adapt
@options.reading
@options.as_json
def tune(
    lm: "ngramdb.Model", paths: tuple[str, ...], reset: bool, reading: Arguments, as_json: bool
) -> None:
    """Fit an estimator on held-out text.

    The parameters are saved for this model and order. With --mix A,B the best
    weights are printed instead, and with --adapt the cache's are fitted.

    \b
    Example:
      ngramdb tune news.db heldout.txt -s kneser-ney
    """
    if reset:
        if paths:
            warn("--reset only drops parameters, so the held-out text is not read")
        lm.reset_tuning()
        print_result({"reset": lm.smoothing, "order": lm.order}, as_json)
        return
    if not paths:
        raise click.UsageError("give the PATH of some held-out text, or --reset")
    with progress_bars() as progress:
        result = lm.tune(ngramdb.read(options.expanded(paths), **reading), progress=progress)
    print_result(result, as_json, "smoothing", "order", "perplexity_before", "perplexity")
    if not as_json:
        print("parameters")
        print_parameters(result.parameters)
        if result.alone:
            print("perplexity of each alone, over all their words")
            print_parameters(result.alone)


@commands.command()
@options.query
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option("--plot", type=PATH, help="Also draw a chart, as .png, .svg or .pdf.")
@options.reading
@options.as_json
def compare(
    lm: "ngramdb.Model", paths: tuple[str, ...], plot: str | None, reading: Arguments, as_json: bool
) -> None:
    """Rank every estimator at every order.

    \b
    Example:
      ngramdb compare news.db heldout.txt --plot estimators.png
    """
    with progress_bars() as progress:
        results = lm.compare(
            ngramdb.read(options.expanded(paths), **reading), plot=plot, progress=progress
        )
    columns = "smoothing", "order", "perplexity", "perplexity_without_oovs", "tuned"
    print_results(results, as_json, *columns)
