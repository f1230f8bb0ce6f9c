"""A model as a SQLAlchemy selectable."""

import sqlalchemy as sa

from ngramdb.db import smoothed
from ngramdb.errors import ModelError, option
from ngramdb.lm.building import language_model
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.handles import ModelHandle
from ngramdb.lm.stored import in_store


def selectable(handle: ModelHandle, adapts: bool) -> sa.Subquery:
    """Return a model's n-grams and their probabilities, or raise ModelError if SQL can't."""
    stored = in_store(handle)
    with stored.database.snapshot() as snapshot:
        stored.spec.counted_rows(snapshot)  # which refuses an imported model
        model = language_model(snapshot, stored.spec)
    if adapts or not isinstance(model, CountedModel):
        what = f"a model with {option('adapt', True)}" if adapts else "a mixture"
        raise ModelError(f"{what} has no form in SQL; choose one model, or call prob in the query")
    if not model.estimator.is_arithmetic:
        raise ModelError(
            f"{model.smoothing} has no form in SQL; choose another {option('smoothing')}, or call "
            "prob in the query"
        )
    is_given, is_sized = bool(stored.spec.parameters), bool(stored.spec.vocab_size)
    return smoothed.selectable(model.row, model.estimator, is_given, is_sized)
