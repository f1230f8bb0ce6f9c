"""Options that several commands share. Each group reaches a command as one dictionary."""

import glob
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any

import click

import ngramdb
from ngramdb._util.threads import bursts
from ngramdb.inputs.formats.registry import FORMATS
from ngramdb.inputs.options import ERROR_MODES, LABEL_ORIGINS, SPLITS
from ngramdb.messages import warn
from ngramdb.settings import DEFAULT_MEMORY, DEFAULT_SMOOTHING
from ngramdb.tokens.registry import is_tokenizer, unknown_tokenizer

Arguments = dict[str, Any]
Command = Callable[..., None]
Decorator = Callable[[Command], Command]

PATH = click.Path(readable=False)  # for completion; the API does the checking

_PAUSE_SECONDS = 0.05  # of a pipe, after which what has come is answered


class Utf8Text(click.ParamType):  # type: ignore[type-arg]  # generic only in newer releases
    """Bytes that an ASCII locale couldn't decode are read as UTF-8, like all other input."""

    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return str(value).encode(errors="surrogateescape").decode()
        except UnicodeError:
            self.fail("it is not valid UTF-8", param, ctx)


def _tokenizer_name(_context: Any, _option: Any, name: str | None) -> str | None:
    if name is not None and not is_tokenizer(name):
        raise click.BadParameter(unknown_tokenizer(name))
    return name


def _tokenizer(help: str) -> tuple[str, Decorator]:
    choices = "words, whitespace, verbatim, chars, hf:NAME or spm:PATH."
    return _option(
        "--tokenizer", metavar="NAME", callback=_tokenizer_name, help=f"{choices} {help}"
    )


def comma_list(convert: Callable[[str], Any]) -> Callable[[Any, Any, str | None], Any]:
    def parse(_context: Any, _option: Any, text: str | None) -> list[Any] | None:
        try:
            return None if text is None else [convert(item) for item in text.split(",")]
        except ValueError:
            raise click.BadParameter(
                f"expected numbers separated by commas, not {text!r}"
            ) from None

    return parse


def _mix(_context: Any, _option: Any, text: str | None) -> dict[str, float] | list[str] | None:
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


def _option(*names: str, **settings: Any) -> tuple[str, Decorator]:
    """An option, after the name under which click passes its value."""
    return names[-1].removeprefix("--").replace("-", "_"), click.option(*names, **settings)


def _group(name: str, *options: tuple[str, Decorator]) -> Decorator:
    """Add the options, and pass those that were given as the argument `name`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathering(**arguments: Any) -> None:
            values = {key: arguments.pop(key) for key, _ in options}
            given = {
                key: value
                for key, value in values.items()
                if not (value is None or value is False or value == ())
            }
            command(**arguments, **{name: given})

        decorated: Command = gathering
        for _, add_option in reversed(options):
            decorated = add_option(decorated)
        return decorated

    return decorate


store = click.argument("store", type=PATH)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")
as_csv = click.option(
    "--csv", "as_csv", is_flag=True, help="Print CSV that a spreadsheet can open."
)
model = click.option("-m", "--model", metavar="NAME", help="The model's name.")
mix = click.option(
    "--mix", metavar="A=W,B=W", callback=_mix, help="Mix models, with weights that sum to 1."
)
preload = click.option("--preload", is_flag=True, help="Load the model into memory first.")
adapt = click.option("--adapt", is_flag=True, help="Learn from each document while reading it.")
inputs = click.option(
    "-i", "--input", "inputs", type=PATH, multiple=True, help="Read a file, a folder or -."
)
keep = click.option("--keep", metavar="COLUMN", multiple=True, help="Carry a column to the output.")
update = click.option("--update", is_flag=True, help="Replace sources whose text has changed.")

settings = _group(
    "settings",
    _option("--order", type=int, help="The longest n-gram of a new store, 1 to 10.  [default: 3]"),
    _tokenizer("[default: words]"),
    _option("--lowercase", is_flag=True, help="Read all text in lower case."),
    _option("--vocab", type=PATH, help="A file with one token a line; others become <unk>."),
)
import_settings = _group(
    "settings",
    _option("--order", type=int, help="The order of a new store.  [default: the file's]"),
    _tokenizer("Of a new store.  [default: verbatim]"),
    _option("--lowercase", is_flag=True, help="Read all text in lower case."),
)

smoothing = _group(
    "estimator",
    _option("--order", type=int, help="Use a lower order than the store's."),
    _option(
        "-s",
        "--smoothing",
        metavar="NAME",
        help="mle, laplace, add-delta, interpolated, count-interpolated, witten-bell, absolute, "
        "original-kneser-ney, kneser-ney, good-turing or stupid-backoff.  "
        f"[default: {DEFAULT_SMOOTHING}]",
    ),
    _option("--delta", type=float, help="What add-delta adds to every count."),
    _option(
        "--lambdas",
        metavar="A,B,C",
        callback=comma_list(float),
        help="The weights of interpolated, from the unigram up.",
    ),
    _option("--uniform-weight", type=float, help="The weight of 1/V beside --lambdas."),
    _option("--vocab-size", type=int, help="Override V, for textbook sums."),
)

reading = _group(
    "reading",
    _option("--include", metavar="GLOB", multiple=True, help="In folders, read only these files."),
    _option("--exclude", metavar="GLOB", multiple=True, help="In folders, leave these out."),
    _option("--format", type=click.Choice(FORMATS), help="[default: by extension]"),
    _option("--split", type=click.Choice(SPLITS), help="What a sentence is.  [default: lines]"),
    _option("--language", metavar="CODE", help="For --split sentences.  [default: en]"),
    _option(
        "--text-column",
        metavar="COLUMN",
        multiple=True,
        help="A name, or a number from 1.  [default: text]",
    ),
    _option("--no-header", is_flag=True, help="The table's first row is data."),
    _option("--delimiter", metavar="CHAR", help="What separates cells.  [default: detected]"),
    _option("--label-column", metavar="COLUMN", help="The column that holds each row's label."),
    _option("--label-from", type=click.Choice(LABEL_ORIGINS), help="Label by folder or file name."),
    _option("--encoding", metavar="NAME", help="[default: utf-8]"),
    _option("--errors", type=click.Choice(ERROR_MODES), help="For bad bytes.  [default: strict]"),
)

_MEMORY = (
    _option("--memory", metavar="SIZE", help=f"The memory budget.  [default: {DEFAULT_MEMORY}]"),
    _option("--spill-dir", type=PATH, help="The folder for temporary files."),
)
_JOBS = _option("--jobs", type=int, help="Threads.  [default: the cores, up to 4]")
memory = _group("work", *_MEMORY)
scanning = _group("work", _MEMORY[0], _JOBS)
work = _group("work", *_MEMORY, _JOBS)


jobs = _JOBS[1]

file_settings = _group(
    "settings",
    _tokenizer("For a model file.  [default: verbatim]"),
    _option("--lowercase", is_flag=True, help="For a model file: read text in lower case."),
)


def query(command: Command) -> Command:
    """STORE or a model file, and the options that choose a model, passed on as that model."""

    @wraps(command)
    def opening(
        store: str, model: str | None, estimator: Arguments, settings: Arguments, **arguments: Any
    ) -> None:
        chosen = {
            key: arguments.pop(key) for key in ("mix", "preload", "adapt") if key in arguments
        }
        if ngramdb.is_model_file(store):
            if model or chosen["mix"] or estimator:
                raise ngramdb.ModelError(
                    "a model file holds one finished model and no counts, so -m, --mix and the "
                    "estimator's options don't apply; to mix it, import it into a store"
                )
            command(
                lm=ngramdb.load(store, **settings, lazy=True, adapt=chosen.get("adapt", False)),
                **arguments,
            )
        else:
            with open_store(store, settings) as opened:
                command(lm=opened.model(model, **chosen, **estimator), **arguments)

    return store(model(mix(smoothing(file_settings(opening)))))


def open_store(path: str, settings: Arguments) -> "ngramdb.Store":
    """An existing store, which must have any settings that were given."""
    if settings and os.path.exists(path):
        return ngramdb.open_or_create(path, **settings)
    return ngramdb.open(path)


def source(
    texts: tuple[str, ...], paths: tuple[str, ...], reading: Arguments, keep: tuple[str, ...] = ()
) -> "list[ngramdb.Record] | ngramdb.Corpus":
    """The arguments, or else the files, or else what is piped in."""
    if texts and (paths or keep or reading.keys() & {"label_column", "label_from"}):
        raise click.UsageError(
            "TEXT is the text itself; for files, columns and labels, use -i PATH alone"
        )
    for text in filter(os.path.isfile, texts):
        warn(f"{text!r} is read as text; to read that file, use -i")
    if texts:
        return [
            ngramdb.Record(text, "argument", n, raw=text or " ") for n, text in enumerate(texts, 1)
        ]
    if not paths and sys.stdin and sys.stdin.isatty():
        raise click.UsageError("give some TEXT, or -i PATH")
    return ngramdb.read(expanded(paths) or "-", keep=keep, **reading)


def record_bursts(
    texts: tuple[str, ...],
    paths: tuple[str, ...],
    reading: Arguments,
    keep: tuple[str, ...] = (),
    documents: bool = False,
) -> Iterator[Iterator["ngramdb.Record"]]:
    """The records of `source`, in bursts to be answered one by one. Only a pipe has several."""
    corpus = source(texts, paths, reading, keep)
    if isinstance(corpus, list):
        yield iter(corpus)
        return
    records = corpus.documents() if documents else iter(corpus)
    if all(file.size is not None for file in corpus.files):
        yield records
        return
    for burst in bursts(records, _PAUSE_SECONDS):
        yield burst
        sys.stdout.flush()


def expanded(paths: Sequence[str], windows: bool = os.name == "nt") -> list[str]:
    """Windows' shells leave wildcards to the program. Only paths have them: not SQL, nor text."""
    if not windows:
        return list(paths)
    return [
        match for path in paths for match in sorted(glob.glob(os.path.expanduser(path))) or [path]
    ]
