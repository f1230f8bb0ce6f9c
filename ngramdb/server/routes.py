"""The routes of the API. Each gives what the command of the same name prints with `--json`.

A route is one function under `@route`. The first line of its docstring is its summary in
`/openapi.json`.
"""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import islice
from operator import attrgetter
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from ngramdb._util.arguments import one_of, whole_number
from ngramdb.errors import ModelError, option, require
from ngramdb.model import Model
from ngramdb.results import (
    Frequency,
    classification_fields,
    exact_rows,
    prob_fields,
    row_fields,
    score_fields,
)
from ngramdb.server.receipts import Receipts
from ngramdb.server.requests import body_model, keys_of
from ngramdb.store import Store
from ngramdb.text.tokenizer import Text

Span = TypeVar("Span", bound=Any)  # a dataclass with a `start` and an `end`

CHARACTERS = "characters"
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")


class Offsets:
    """The way in which a request counts places in one text: `characters` or `utf-16`."""

    def __init__(self, text: object, unit: str) -> None:
        one_of(unit, "offsets", (CHARACTERS, "utf-16"))
        found = _TWO_UNITS.finditer(text) if unit == "utf-16" and isinstance(text, str) else ()
        self._wide = [each.start() for each in found]

    def in_characters(self, place: int, length: int) -> int:
        """Return a request's caret in characters. One inside a character moves to its end."""
        whole_number(place, "caret", 0, length + len(self._wide))
        ends = [start + number + 1 for number, start in enumerate(self._wide)]
        return place - bisect_left(ends, place)

    def converted(self, spans: list[Span]) -> list[Span]:
        """Return results with their places as the request counts them."""
        if not self._wide:
            return spans
        return [
            replace(each, start=self._own(each.start), end=self._own(each.end)) for each in spans
        ]

    def _own(self, place: int) -> int:
        return place + bisect_left(self._wide, place)


Results = Iterable[Any]
Handler = Callable[..., Results]
Fields = dict[str, object]


class Message(str):
    """A message in a result's field, whose options are spelled for the client as an error's are."""


class Pool(Enum):
    """A kind of work with threads of its own, so that slow queries can't hold up quick ones."""

    QUICK = auto()
    GENERAL = auto()
    SQL = auto()
    FILES = auto()
    WRITES = auto()


@dataclass(frozen=True)
class Served:
    """The store or model that is being served, and one request's choice of a model from it."""

    source: Store | Model
    receipts: Receipts = field(default_factory=Receipts)
    choice: dict[str, Any] = field(default_factory=dict)

    def store(self) -> Store:
        """Return the store, or raise `ModelError` if only a model is being served."""
        if isinstance(self.source, Model):
            raise ModelError(
                "this needs a store, and the server has only one model, or a model file"
            )
        return self.source

    def model(self) -> Model:
        """Return the model that the request chose, with keys such as `model` and `smoothing`."""
        choice = dict(self.choice)
        if isinstance(self.source, Model) and choice.keys() <= {"adapt"}:
            return self.source.adapting() if choice.get("adapt") else self.source
        return self.store().model(choice.pop("model", None), **choice)


@dataclass(frozen=True)
class Route:
    """One `POST /api/NAME`, as `route` declares it. `choice_keys` are those that choose a model."""

    handler: Handler
    body: type[BaseModel]
    choice_keys: frozenset[str]
    pool: Pool
    rows_key: str

    @property
    def writes(self) -> bool:
        """Whether the route changes the store. It then needs `--write`."""
        return self.pool is Pool.WRITES

    def size_wanted(self, body: BaseModel) -> tuple[int, int]:
        """Return the results and the bytes that a request is known to ask for, or 0 if unknown."""
        rows = getattr(body, self.rows_key, None) or len(getattr(body, "texts", ()))
        return rows, rows * len(getattr(body, "prompt", None) or "")  # each sample repeats it

    def prepared(self, served: Served, body: BaseModel) -> tuple[Served, dict[str, Any]]:
        """Return the handler's arguments for a request, without nulls, so that defaults apply."""
        arguments = {key: value for key, value in body if value is not None}
        choice = {key: arguments.pop(key) for key in self.choice_keys & arguments.keys()}
        return replace(served, choice=choice), arguments

    def call(self, served: Served, body: BaseModel) -> Results:
        """Run the handler with a request's keys."""
        served, arguments = self.prepared(served, body)
        return self.handler(served, **arguments)


ROUTES: dict[str, Route] = {}


def route(
    method: Callable[..., Any],
    pool: Pool = Pool.GENERAL,
    *,
    adapts: bool = False,
    rows_key: str = "k",
    without: tuple[str, ...] = (),
) -> Callable[[Handler], Handler]:
    """Return a decorator that registers a function as the route of the same name.

    The function is called with a `Served`, and the request's keys as keyword arguments.

    Args:
        method: The method of `Store` or `Model` whose arguments are the request's keys; see
            `keys_of`. With a method of `Model`, so are the arguments of `Store.model`.
        pool: The threads on which the route runs. `Pool.WRITES` marks one that changes the store.
        adapts: Accept the key `adapt` too.
        rows_key: The key, if the route has it, that says how many results are wanted.
        without: Arguments that clients must not set, such as those that name a file.
    """

    def register(handler: Handler) -> Handler:
        choice = {}
        if getattr(Model, method.__name__, None) is method:
            choice = keys_of(Store.model)
            choice["model"] = choice.pop("name")
            if not adapts:
                del choice["adapt"]
        body = body_model(handler.__name__.title(), keys_of(method, handler, without) | choice)
        ROUTES[handler.__name__] = Route(handler, body, frozenset(choice), pool, rows_key)
        return handler

    return register


def info(served: Served) -> Results:
    """Describe the settings, the models and their tuned parameters.

    This is the only GET, so it has no body and no `@route`. The file's folder is left out.
    """
    description = served.source.info()
    return [replace(description, path=os.path.basename(description.path))]


@route(Model.prob, Pool.QUICK, adapts=True)
def prob(
    served: Served, word: str | list[str], context: Text = "", explain: bool = False
) -> Results:
    """Give a word's probability after a context."""
    lm = served.model()
    return [lm.explain(word, context) if explain else prob_fields(lm.prob(word, context))]


@route(Model.score_many, adapts=True)
def score(
    served: Served,
    texts: list[Text],
    per_token: bool = False,
    offsets: str = CHARACTERS,
    **arguments: Any,
) -> Results:
    """Score each text."""
    if "against" in arguments:
        served.store()  # a server of one model must not reveal its store's others
    scores = served.model().score_many(texts, per_token=per_token, jobs=1, **arguments)
    for text, each in zip(texts, scores, strict=True):
        if each.per_token:
            each = replace(each, per_token=Offsets(text, offsets).converted(each.per_token))
        yield score_fields(each, per_token, arguments.get("against"))


@route(Model.predict, Pool.QUICK, adapts=True)
def predict(served: Served, **arguments: Any) -> Results:
    """List the likeliest next tokens, or none if the store has no text yet."""
    return _unless_empty(served, lambda lm: lm.predict(**arguments))


@route(Model.suggest, Pool.QUICK)
def suggest(
    served: Served, text: str, caret: int | None = None, offsets: str = CHARACTERS, **arguments: Any
) -> Results:
    """Suggest how to go on typing in an editor, or nothing if the store has no text yet."""
    own = Offsets(text, offsets)
    place = None if caret is None else own.in_characters(caret, len(text))
    return _unless_empty(served, lambda lm: own.converted(lm.suggest(text, place, **arguments)))


def _unless_empty(served: Served, query: Callable[[Model], Results]) -> Results:
    """Return a query's results, or none if it fails because the store has no text."""
    try:
        return query(served.model())
    except ModelError:
        if any(model.tokens or model.imported for model in served.source.info().models):
            raise
        return []


@route(Model.generate, rows_key="n")
def generate(served: Served, **arguments: Any) -> Results:
    """Generate random sentences."""
    return served.model().generate(**arguments)


@route(Store.classify_many)
def classify(served: Served, **arguments: Any) -> Results:
    """Rank the store's models by how well they fit each text."""
    for line, result in enumerate(served.store().classify_many(**arguments), 1):
        yield classification_fields(result, "argument", line)


@route(Model.correct_many)
def correct(served: Served, texts: list[str], offsets: str = CHARACTERS) -> Results:
    """Correct the spelling of each text."""
    for each in served.model().correct_many(texts):
        yield replace(each, edits=Offsets(each.text, offsets).converted(each.edits))


@route(Model.count, Pool.QUICK)
def count(served: Served, **arguments: Any) -> Results:
    """Give the number of times that an n-gram occurs."""
    return [{"count": served.model().count(**arguments)}]


@route(Model.top)
def top(served: Served, stopwords: list[str] | None = None, **arguments: Any) -> Results:
    """List the commonest n-grams."""
    order = served.choice.pop("order", None)  # which may be above the model's
    return served.model().top(order=order, stopwords=stopwords, **arguments)


@route(Store.search, without=("out", "plot"))
def search(served: Served, rank: str | None = None, **arguments: Any) -> Results:
    """List a pattern's matches in their contexts, count them, or count them by group."""
    if rank is not None:
        one_of(rank, "rank", ("group", "count", "per_million"))
        require("by" in arguments, f"{option('rank')} orders groups, so give {option('by')} too")
    found: Any = served.store().search(**arguments)
    if rank is not None:
        return [_page_of_groups(found, rank, arguments.get("skip", 0), arguments.get("k", 20))]
    return [{"count": found}] if isinstance(found, int) else cast(Results, found)


def _page_of_groups(groups: list[Frequency], rank: str, skip: int, k: int) -> Fields:
    """Return some groups, in order of value or from the highest down, and figures for them all."""
    if rank != "group":
        groups.sort(key=attrgetter(rank), reverse=True)
    highest = max((each.per_million for each in groups), default=0)
    return {"total": len(groups), "highest": highest, "groups": groups[skip : skip + k]}


@route(Store.overlap)
def overlap(served: Served, **arguments: Any) -> Results:
    """Find how much of each text is in the store."""
    return served.store().overlap(**arguments)


@route(Store.collocations)
def collocations(served: Served, stopwords: list[str] | None = None, **arguments: Any) -> Results:
    """List the words that tend to occur near a word, or else the most strongly associated pairs."""
    return served.store().collocations(stopwords=stopwords, **arguments)


@route(Store.keywords)
def keywords(
    served: Served, against: str | None = None, stopwords: list[str] | None = None, **arguments: Any
) -> Results:
    """List the n-grams that are typical of one model's text."""
    return served.store().keywords(against=against, stopwords=stopwords, **arguments)


@route(Store.sources, Pool.QUICK)
def sources(served: Served, **arguments: Any) -> Results:
    """List the files and other sources that were added to the store."""
    return served.store().sources(**arguments)


@route(Store.documents)
def documents(served: Served, count: bool = False, **arguments: Any) -> Results:
    """List the store's documents with their text, or give their number and the fields' names."""
    store = served.store()
    if not count:
        return store.documents(**arguments)
    chosen = {key: arguments[key] for key in arguments.keys() & {"model", "where", "parameters"}}
    return [{"count": store.count_documents(**chosen), "fields": store.field_names()}]


@route(Store.log)
def log(served: Served, **arguments: Any) -> Results:
    """List the commits that changed the store, or the sources that one of them changed."""
    return served.store().log(**arguments)


@route(Store.sql, Pool.SQL)
def sql(served: Served, exact: bool = False, k: int | None = None, **arguments: Any) -> Results:
    """Run a read-only SQL query, and give its rows, or only the first `k`."""
    most = None if k is None else whole_number(k, "k", 0)
    with closing(served.store().sql(**arguments)) as rows:
        yield from (exact_rows if exact else row_fields)(rows.columns, islice(rows, most))


@route(Receipts.outcome, Pool.QUICK)
def outcome(served: Served, key: str, withdraw: bool = False) -> Results:
    """Say what became of the write that had this Idempotency-Key."""
    return [served.receipts.outcome(key, withdraw)]


@route(Store.add, Pool.WRITES)
def add(
    served: Served, fields: Fields | list[Fields | None] | None = None, **arguments: Any
) -> Results:
    """Add texts to the store, as one source."""
    return [served.store().add(fields=fields, **arguments)]


@route(Store.remove, Pool.WRITES)
def remove(served: Served, names: list[str] | str | None = None, **arguments: Any) -> Results:
    """Remove sources or documents, and their counts, from the store."""
    return [served.store().remove(() if names is None else names, **arguments)]
