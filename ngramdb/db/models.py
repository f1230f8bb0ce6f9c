"""Queries for a store's models, their tuned parameters, and its saved mixtures."""

import json

from ngramdb.db.connection import Connection
from ngramdb.db.damage import COUNT, ID, checked_object, checked_rows, checksum, damaged
from ngramdb.db.lookup import ModelRow
from ngramdb.errors import DamageError, option
from ngramdb.lm.smoothing import ESTIMATORS
from ngramdb.lm.smoothing.cache import ADAPTED, CacheParameters
from ngramdb.results import SavedParameters
from ngramdb.settings import MAX_ORDER

Mixtures = dict[str, dict[str, float]]


def read_models(connection: Connection) -> dict[str, ModelRow]:
    """Return a store's models by name, in order of name."""
    order = "coalesce((SELECT max_order FROM _imports WHERE model = id), 0)"
    # Names are always read from the table, since a damaged index could give others.
    rows = connection.driver.execute(
        f"SELECT id, name, documents, sentences, tokens, vocab_size, revision, {order} "
        "FROM _models NOT INDEXED ORDER BY name"
    )
    columns = ID, str, COUNT, COUNT, COUNT, ID, COUNT, range(MAX_ORDER + 1)
    models = (ModelRow(*row) for row in checked_rows(rows, "the totals of a model", *columns))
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
