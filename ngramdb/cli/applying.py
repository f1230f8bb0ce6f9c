"""Commands that put a model to work: predicting, correcting, generating and classifying."""

import sys
from functools import partial
from itertools import chain, islice
from typing import Any

import click

import ngramdb
from ngramdb._util.arguments import whole_number
from ngramdb.cli import options
from ngramdb.cli.command import Arguments, command, flag, hide, option
from ngramdb.cli.options import pass_model
from ngramdb.cli.output import (
    format_value,
    print_result,
    print_results,
    print_summary,
    print_table,
    print_written,
    printable,
)
from ngramdb.cli.records import (
    DOCUMENT_COLUMN,
    ComputedColumn,
    Records,
    output_options,
    pass_records,
    print_each,
    write_output,
)
from ngramdb.results import classification_fields, fields_of

_RANKS_SHOWN = 10
_LABELS_IN_MATRIX = 10  # with more labels than this, mistakes are listed in place of a matrix


@command
@pass_model
@click.argument("context", default="")
@option("-k", "List this many tokens.", default=10)
@option("--prefix TEXT", "List only tokens that start with this text.", default="")
@flag("--fuzzy", "Allow a typo or the wrong case in --prefix.")
@flag("--words-only", "Leave out punctuation and </s>.")
@options.adapt_flag
@options.preload_flag
@options.json_flag
def predict(lm: "ngramdb.Model", context: str, k: int, as_json: bool, **arguments: Any) -> None:
    """List the likeliest tokens to follow CONTEXT.

    Without CONTEXT, list the likeliest first tokens of a sentence.

    \b
    Example:
      ngramdb predict news.db "the prime" --prefix m -k 5
    """
    print_results(lm.predict(context, k, **arguments), as_json, "token", "prob")


@command
@pass_model
@click.argument("text", default="")
@option("--caret N", "Suggest at this place, in characters.  [default: the end]", type=int)
@option("-k", "List this many suggestions.", default=3)
@options.preload_flag
@options.json_flag
def suggest(lm: "ngramdb.Model", text: str, caret: int | None, k: int, as_json: bool) -> None:
    """Suggest how to go on typing TEXT, as an editor would.

    To apply a suggestion, put `new` in place of the characters from `start` to `end`.

    \b
    Example:
      ngramdb suggest news.db "It was Tony Bl"
    """
    print_results(lm.suggest(text, caret, k), as_json, "start", "end", "new", "kind", "prob")


@command
@pass_model
@pass_records()
@output_options("corrected")
@options.preload_flag
def correct(lm: "ngramdb.Model", records: Records, output: Arguments) -> None:
    """Correct the spelling of each argument, line or table row.

    Spacing, punctuation, capitals, numbers and addresses stay as typed.

    \b
    Example:
      ngramdb correct news.db "Teh prime minster said"
    """
    if write_output(records, output, lm.write_corrections):
        return
    if records.keep and not records.as_json:
        raise click.UsageError("--keep goes with --json")
    print_each(records, lm.correct_many, print_plain=_print_corrected)


def _print_corrected(result: ngramdb.Correction) -> None:
    """Print the corrected text alone, escaping control characters only on a terminal."""
    print(printable(result.corrected) if sys.stdout.isatty() else result.corrected)


@command
@pass_model
@options.input_paths
@option("--group COLUMN", "Group the rows by this column, which names each row's utterance.")
@option("--group-size N", "Take each N rows for a group instead.", type=int)
@option(
    "--score-column COLUMN",
    "Take the recogniser's own score from this column. Higher must be better.",
)
@option(
    "--costs FILE",
    "Take each id's cost from this file instead, as Kaldi writes it. Lower is better. Repeat it "
    "to add costs up.",
    type=options.PATH,
    multiple=True,
)
@option("--lm-weight", "Multiply the model's natural log probability by this weight.", default=1.0)
@option("--word-bonus", "Add this much to a row's total for each of its words.", default=0.0)
@option(
    "--references PATH",
    "Print word error rates instead, against this table or file of each group's true text.",
    type=options.PATH,
)
@flag("--tune", "With --references, find the weight and bonus that make the fewest errors.")
@output_options("total", to_folder=False)
@options.preload_flag
@options.reading
@options.without_labels
@hide("split", "language")
@options.json_flag
def rescore(
    lm: "ngramdb.Model",
    paths: tuple[str, ...],
    output: Arguments,
    reading: Arguments,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Choose the best hypothesis of each group of an n-best list.

    If --text-column holds lists, each item is a hypothesis, and the row is its
    group. With --format kaldi, utt1-3 is in the group utt1. With -o OUT.txt, write
    Kaldi's lines of a group and its best text.

    \b
    Example:
      ngramdb rescore lm.arpa -i nbest.csv --group id --score-column acoustic
      ngramdb rescore lm.arpa -i text --format kaldi --costs ac_cost --references ref --tune
      ngramdb rescore lm.arpa -i text --format kaldi --costs ac_cost --costs lm_cost -o best.txt
    """
    records = Records((), paths, reading, as_json)
    if not write_output(records, output, partial(lm.write_best, **arguments), _print_rescored):
        _print_rescored(lm.rescore(records.source(), **arguments), as_json)


def _print_rescored(found: Any, as_json: bool) -> None:
    if isinstance(found, list):
        print_results(found, as_json, "group", "total", "log10_prob", "line", "text")
    elif isinstance(found, ngramdb.Written):
        print_written(found, as_json)
    else:  # error rates, with the weights in full so that they can be copied
        exact = {name: repr(getattr(found, name)) for name in ("lm_weight", "word_bonus")}
        print_result(found if as_json else fields_of(found) | exact, as_json)


@command
@pass_model
@option("-n", "Generate this many sentences.", default=1)
@option("--prompt TEXT", "Start each sentence with this text.", default="")
@option("--seed", "Seed the random choices. The same seed and counts give the same text.", type=int)
@option(
    "--temperature",
    "Favour likely tokens (below 1) or unlikely ones (above 1). 0 always takes the likeliest.",
    default=1.0,
)
@option("--top-k", "Draw from only this many of the likeliest tokens.", type=int)
@option(
    "--top-p",
    "Draw from only the likeliest tokens that together have this probability.",
    type=float,
)
@option("--min-tokens", "Give each sentence at least this many tokens.", default=1)
@option("--max-tokens", "End a sentence after this many tokens.", default=100)
@flag("--novel", "Never give a training sentence. It gives up after 1,000 tries.")
@options.preload_flag
@options.json_flag
def generate(lm: "ngramdb.Model", n: int, as_json: bool, **sampling: Any) -> None:
    """Generate random sentences from a model.

    \b
    Example:
      ngramdb generate news.db -n 3 --prompt "the bank" --seed 1
    """
    for sample in islice(lm.samples(**sampling), whole_number(n, "n")):
        print_summary(sample, as_json, format_value(sample.text))


@command
@options.store_argument
@pass_records(labels=True)
@option(
    "--prior",
    "Weigh each class by its share of the training documents, or weigh all equally.",
    type=click.Choice(["documents", "uniform"]),
    default="documents",
)
@output_options("predicted")
@options.estimator
def classify(
    store: str, records: Records, prior: str, output: Arguments, estimator: Arguments
) -> None:
    """Find which of the store's models best fits each document.

    A document is an argument, a text file or a table row. With --label-column or
    --label-from, report how accurate the choices are instead.

    \b
    Example:
      ngramdb classify topics.db "economic growth slows down"
    """
    bursts = records.bursts(documents=True)
    with ngramdb.open(store) as opened:
        if write_output(records, output, partial(opened.write_classes, prior=prior, **estimator)):
            return
        if records.labelled:
            labelled = ((each.text, each.label or "") for each in chain.from_iterable(bursts))
            _print_accuracy(opened.accuracy(labelled, prior=prior, **estimator), records.as_json)
            return
        print_each(
            records,
            partial(opened.classify_many, prior=prior, **estimator),
            ["label", ComputedColumn("posterior", _best_posterior), DOCUMENT_COLUMN],
            print_plain=_print_ranking if len(records.texts) == 1 else None,
            json_fields=lambda result, record: classification_fields(
                result, record.source, record.line
            ),
            bursts=bursts,
        )


def _best_posterior(result: ngramdb.Classification, _record: object) -> float | None:
    """Return the posterior probability of the chosen label, or None if none was chosen."""
    return result.scores[0].posterior if result.label else None


def _print_ranking(result: ngramdb.Classification) -> None:
    """Print a table of the best labels for one document."""
    print_results(result.scores[:_RANKS_SHOWN], False, "label", "mean_log10_prob", "posterior")


def _print_accuracy(result: ngramdb.Accuracy, as_json: bool) -> None:
    """Print the accuracy, each class's precision and recall, and which classes were confused."""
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
        mistakes = (
            [true, chosen, count]
            for true, row in rows
            for chosen, count in row.items()
            if count and true != chosen
        )
        print_table(["true", "chosen", "documents"], mistakes)
