"""The `remove` operation, which takes sources and their counts out of a store."""

import os
from collections.abc import Sequence

from ngramdb.errors import SourceError, require
from ngramdb.inputs.files import path_text
from ngramdb.lm.spec import model_named
from ngramdb.messages import few, warn
from ngramdb.results import Changes
from ngramdb.settings import StrPath
from ngramdb.storage.database import Database
from ngramdb.storage.writing.ledger import Entry, Ledger
from ngramdb.updates.recount import update_counts
from ngramdb.updates.workers import Workers


def remove(
    database: Database, names: Sequence[StrPath], model: str | None, workers: Workers
) -> Changes:
    """Remove the named sources from one model, or from all if none is given.

    With no names, remove a whole model: all its sources and its tuned parameters.
    """
    with database.transaction() as transaction:
        assert transaction.before
        ledger = Ledger(transaction)
        if model or not names:
            model = model_named(transaction.before, model).name
        if names:
            dropped = [entry for name in names for entry in _matching(ledger, name, model)]
        else:
            dropped = [entry for entry in ledger.named("", prefix=True) if entry.model == model]
            ledger.drop_parameters(str(model))
        for entry in dropped:
            ledger.drop(entry)
        if twins := sorted({name for entry in dropped if (name := ledger.holder(entry.text))}):
            warn(f"the same text still counts under other names: {few(twins)}")
        return update_counts(transaction, ledger, workers)


def _matching(ledger: Ledger, given: StrPath, model: str | None) -> list[Entry]:
    """Return the sources that have this name or lie under it, or raise SourceError if none do.

    The name is tried as it was given, and then as an absolute path.
    """
    require(os.fspath(given), "a source's name must not be empty")
    for name in map(path_text, (os.fspath(given), os.path.abspath(given))):
        found = ledger.named(name) + ledger.named(os.path.join(name, ""), prefix=True)
        if found := [entry for entry in found if model in (None, entry.model)]:
            return found
    raise SourceError(
        f"no source{f' of the model {model!r}' if model else ''} is named "
        f"{path_text(os.fspath(given))} or lies under it, so nothing was removed; "
        "the sources command lists them"
    )
