"""The `remove` operation, which takes sources and their counts out of a store."""

import os
from collections.abc import Sequence
from itertools import chain

from ngramdb.errors import SourceError, require
from ngramdb.inputs.files import path_text, slashed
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
        if model is not None or not names:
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
    """Return the sources that have a name or else lie in that folder, or raise SourceError.

    The name is tried as it was given, and then as an absolute path. One that ends in a slash is a
    folder's.
    """
    typed = path_text(os.fspath(given))
    require(typed, "a source's name must not be empty")
    names = [slashed(typed), slashed(path_text(os.path.abspath(given)))]
    exact = [] if names[0].endswith("/") else names
    searches = chain(
        [ledger.named(typed)],
        map(ledger.spelled_alike, exact),
        (ledger.spelled_alike(name.removesuffix("/") + "/", prefix=True) for name in names),
    )
    for entries in searches:
        if found := [entry for entry in entries if model in (None, entry.model)]:
            return found
    raise SourceError(
        f"no source{f' of the model {model!r}' if model else ''} is named "
        f"{typed} or lies under it, so nothing was removed; the sources command lists them"
    )
