"""Removing sources, and merging in those of other stores."""

import logging
import os
from collections.abc import Sequence
from contextlib import closing
from itertools import groupby

from ngramdb.errors import SourceError, require
from ngramdb.results import Changes
from ngramdb.settings import StrPath
from ngramdb.storage.database import Database
from ngramdb.storage.ledger import Entry, Ledger, entries, kept_chunks
from ngramdb.storage.request import Request, require_same
from ngramdb.storage.vocabulary import fixed_vocabulary
from ngramdb.tasks.choice import model_named
from ngramdb.tasks.recount import settle
from ngramdb.tasks.workers import Workers
from ngramdb.text.files import few, path_text

log = logging.getLogger("ngramdb")


def remove(
    database: Database, names: Sequence[StrPath], model: str | None, workers: Workers
) -> Changes:
    """Without a model, a name goes from every model that has it."""
    with database.transaction() as transaction:
        assert transaction.before
        model = model and model_named(transaction.before, model).name
        ledger = Ledger(transaction.connection)
        dropped = [entry for name in names for entry in _matching(ledger, name, model)]
        for entry in dropped:
            ledger.drop(entry)
        if twins := sorted({name for entry in dropped if (name := ledger.holder(entry.text))}):
            log.warning("the same text still counts under other names: %s", few(twins))
        return settle(transaction, ledger, workers)


def remove_model(database: Database, model: str | None, workers: Workers) -> Changes:
    with database.transaction() as transaction:
        assert transaction.before
        model = model_named(transaction.before, model).name
        ledger = Ledger(transaction.connection)
        for entry in ledger.named("", prefix=True):
            if entry.model == model:
                ledger.drop(entry)
        ledger.drop_parameters(model)
        return settle(transaction, ledger, workers)


def _matching(ledger: Ledger, given: StrPath, model: str | None) -> list[Entry]:
    """The sources with this name, or else with this path or under this folder."""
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


def merge(database: Database, paths: Sequence[StrPath], update: bool, workers: Workers) -> Changes:
    require(paths, "give at least one store to merge")
    with closing(Database(paths[0])) as first, first.snapshot() as snapshot:
        settings = snapshot.settings
        vocab = tuple(fixed_vocabulary(snapshot.connection)) if settings.fixed_vocab else None
    defaults = Request(settings.order, settings.tokenizer, settings.lowercase, vocab)
    with database.transaction(defaults) as transaction:
        ledger = Ledger(transaction.connection)
        for path in paths:
            with closing(Database(path)) as other, other.snapshot() as snapshot:
                require_same(
                    transaction.settings, database.path, snapshot.settings, f"{other.path} has"
                )
                sources = entries(snapshot.connection, "", prefix=True)
                for name, group in groupby(sources, lambda entry: entry.name):
                    labels = {entry.model: entry for entry in group}
                    for labelling in {entry.labelling for entry in labels.values() if update}:
                        ledger.drop_lost_labels(name, labelling, labels, update)
                    for entry in labels.values():
                        ledger.offer(entry, kept_chunks(snapshot.connection, entry.text), update)
        return settle(transaction, ledger, workers)
