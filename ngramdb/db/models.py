"""A store's models, their tuned parameters and constants, and its saved mixtures."""

import json
from functools import cache
from itertools import chain
from typing import Any

from ngramdb.db import schema
from ngramdb.db.connection import Connection
from ngramdb.db.damage import COUNT, ID, checked_object, checked_rows, checksum, damaged
from ngramdb.db.lookup import ModelRow
from ngramdb.errors import DamageError, option
from ngramdb.lm.smoothing import ESTIMATORS
from ngramdb.lm.smoothing.cache import ADAPTED, CacheParameters
from ngramdb.lm.smoothing.estimator import LARGEST_TALLIED, CountsOfCounts
from ngramdb.results import SavedParameters
from ngramdb.settings import MAX_ORDER

Mixtures = dict[str, dict[str, float]]

# What changes whenever the counts or the tuning of the model `m` do.
_STAMP = (
    "m.revision || ' ' || (SELECT count(*) || ' ' || total(checksum) FROM _parameters "
    "WHERE model = m.id)"
)


def read_models(connection: Connection, condition: str = "true") -> dict[str, ModelRow]:
    """Return a store's models by name, in order of name. A condition in SQL may choose some."""
    order = "coalesce((SELECT max_order FROM _imports WHERE model = id), 0)"
    # Names are always read from the table, since a damaged index could give others.
    rows = connection.driver.execute(
        f"SELECT id, name, documents, sentences, tokens, vocab_size, revision, {order} "
        f"FROM _models NOT INDEXED WHERE {condition} ORDER BY name"
    )
    columns = ID, str, COUNT, COUNT, COUNT, ID, COUNT, range(MAX_ORDER + 1)
    models = [ModelRow(*row) for row in checked_rows(rows, "the totals of a model", *columns)]
    if any(model.tokens and model.imported_order for model in models):
        raise damaged("the totals of a model say that it is both counted and imported")
    return {model.name: model for model in models}


def read_mixtures(connection: Connection) -> Mixtures:
    """Return the weights of each saved mixture, in order of name."""
    rows = connection.driver.execute("SELECT name, weights, checksum FROM _mixtures ORDER BY name")
    mixtures = {}
    for name, weights, recorded in checked_rows(rows, "a mixture", str, str, int):
        if recorded != checksum(name, weights):
            raise damaged(f"the mixture {name!r} is not as it was saved")
        mixtures[name] = checked_object(weights, "a mixture")
    return mixtures


def read_counts_of_counts(connection: Connection, model: int, order: int) -> CountsOfCounts:
    """Return how many of a model's n-grams of each order have each small count."""
    tallies = CountsOfCounts.zeros(order)
    query = "SELECT n, adjusted, count, ngrams FROM _counts_of_counts WHERE model = ?"
    rows = connection.driver.execute(query, [model])
    columns = range(1, order + 1), range(2), range(LARGEST_TALLIED + 2), COUNT
    for n, adjusted, count, ngrams in checked_rows(rows, "_counts_of_counts", *columns):
        (tallies.adjusted if adjusted else tallies.raw)[n - 1][count] = ngrams
    return tallies


def read_parameters(connection: Connection, model: ModelRow) -> list[SavedParameters]:
    """Return the parameters that were tuned for a model, for each estimator and order."""
    rows = connection.driver.execute(
        "SELECT smoothing, n, json, revision, checksum FROM _parameters WHERE model = ? "
        "ORDER BY 1, 2",
        [model.id],
    ).fetchall()
    return [_parsed_parameters(model, *row) for row in rows]


def _parsed_parameters(
    model: ModelRow, smoothing: str, order: int, text: str, revision: int, recorded: int | None
) -> SavedParameters:
    """Parse a row of `_parameters`, or raise DamageError if tuning couldn't have written it."""
    try:
        parameters = json.loads(text)
        is_intact = recorded in (None, checksum(smoothing, order, text, revision))
        if ADAPTED in smoothing:
            is_valid = CacheParameters(**parameters).in_range()
        else:
            is_valid = ESTIMATORS[smoothing].could_have_fitted(parameters, order)
    except (KeyError, TypeError, ValueError):
        is_valid = False
    if not (is_valid and is_intact):
        raise DamageError(
            f"the tuned parameters of {smoothing} at order {order} are damaged in the model "
            f"{model.name!r}; drop them with tune {option('reset', True)}, or restore a backup"
        )
    return SavedParameters(smoothing, order, parameters, revision != model.revision)


def update_constants(connection: Connection, order: int, only_adds: bool = False) -> None:
    """Work out the rows of `_constants` again for each model whose counts or tuning have changed.

    Every write ends with this, before it gets its revision. One that `only_adds` text spares the
    other models a look. A damaged model gets null constants, until a later write finds it mended.
    """
    execute = connection.driver.execute
    if only_adds:
        is_stale = "revision > (SELECT revision FROM _settings)"
    else:
        present = f"SELECT {_STAMP} FROM _models m WHERE id = _constants.model AND tokens"
        execute(f"DELETE FROM _constants WHERE stamp IS NOT ({present})")
        is_stale = "id NOT IN (SELECT model FROM _constants)"
    for model in read_models(connection, f"tokens AND {is_stale}").values():
        try:
            for n, row in enumerate(_constants_of(connection, model, order), 1):
                marks = ",".join("?" * len(row))
                execute(f"REPLACE INTO _constants ({_columns(n)}) VALUES ({marks})", row)
        except DamageError:
            for n in range(1, order + 1):
                execute("REPLACE INTO _constants (model, n, stamp) VALUES (?,?,'')", (model.id, n))


def has_right_constants(connection: Connection, model: ModelRow, order: int) -> bool:
    """Return whether a model's rows of `_constants` are those that its counts and tuning give."""
    query = "SELECT {} FROM _constants WHERE model = ? AND n = ?"
    found = (
        connection.driver.execute(query.format(_columns(n)), (model.id, n)).fetchone()
        for n in range(1, order + 1)
    )
    return list(found) == _constants_of(connection, model, order)


def _constants_of(connection: Connection, model: ModelRow, order: int) -> list[tuple[Any, ...]]:
    """Return the values of `_columns` that a model should have in `_constants`, for each order."""
    query = f"SELECT {_STAMP} FROM _models m WHERE id = ?"
    (stamp,) = connection.driver.execute(query, [model.id]).fetchone()
    tallies = read_counts_of_counts(connection, model.id, order)
    saved = {(p.smoothing, p.order): p.parameters for p in read_parameters(connection, model)}
    rows = []
    for n in range(1, order + 1):
        row: list[Any] = [model.id, n, stamp]
        for name in schema.STORED_CONSTANTS:
            estimator = ESTIMATORS[name](n, model.vocab_size, tallies, saved.get((name, n), {}))
            row += chain(*estimator.constants)
        rows.append(tuple(row))
    return rows


@cache
def _columns(n: int) -> str:
    """Return the columns of `_constants` that are filled in a row of order n."""
    names = (chain(*schema.constant_columns(name, n)) for name in schema.STORED_CONSTANTS)
    return ", ".join(["model", "n", "stamp", *chain(*names)])
