"""The `merge` operation, which copies the sources of other stores into one."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import astuple
from itertools import groupby

from ngramdb.errors import require
from ngramdb.messages import few, warn
from ngramdb.results import Changes
from ngramdb.settings import StrPath
from ngramdb.storage.database import Database
from ngramdb.storage.layout.format import saved_examples
from ngramdb.storage.lookup.imported import ImportedTables
from ngramdb.storage.lookup.kept_text import kept_chunks
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.requested import RequestedSettings, require_same
from ngramdb.storage.sqlite_errors import translate_errors
from ngramdb.storage.writing.ledger import Entry, Ledger, entries
from ngramdb.storage.writing.token_ids import fixed_vocabulary
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.updates.importing import keep_import
from ngramdb.updates.recount import update_counts
from ngramdb.updates.workers import Workers


def merge(database: Database, paths: Sequence[StrPath], update: bool, workers: Workers) -> Changes:
    """Copy other stores' sources and kept text into a store, count it, and return what changed.

    A store that has to be created takes the settings of the first of them.
    """
    require(paths, "give at least one store to merge")
    with closing(Database(paths[0])) as first, first.snapshot() as snapshot:
        settings = snapshot.settings
        vocab = tuple(fixed_vocabulary(snapshot.connection)) if settings.fixed_vocab else None
    order, tokenizer, lowercase, _, rules, data = astuple(settings)
    defaults = RequestedSettings(order, tokenizer, lowercase, vocab, rules, data)
    with database.transaction(defaults) as transaction:
        ledger = Ledger(transaction)
        for path in paths:
            with closing(Database(path)) as other, other.snapshot() as snapshot:
                whose = f"{other.path} has"
                require_same(transaction.settings, database.path, snapshot.settings, whose)
                examples = saved_examples(snapshot.connection, snapshot.format_version)
                transaction.require_same_splitting(examples)
                _warn_of_other_rules(transaction, snapshot)
                sources = entries(snapshot.connection, "", prefix=True)
                # Left to the other store's reader, a failed write would be blamed on that store.
                with translate_errors(database.path, transaction.connection):
                    _take_sources(transaction, ledger, snapshot, sources, update, workers)
        return update_counts(transaction, ledger, workers)


def _take_sources(
    transaction: Transaction,
    ledger: Ledger,
    snapshot: Snapshot,
    sources: list[Entry],
    update: bool,
    workers: Workers,
) -> None:
    """Record the sources of another store's snapshot, with their text or imported n-grams."""
    for name, group in groupby(sources, lambda entry: entry.name):
        labels = {entry.model: entry for entry in group}
        for labelling in {entry.labelling for entry in labels.values() if update}:
            ledger.drop_lost_labels(name, labelling, labels, update)
        for entry in labels.values():
            if (row := snapshot.models[entry.model]).imported_order:
                listing = ImportedTables(snapshot, row)
                keep_import(transaction, ledger, entry, listing, update, workers)
            else:
                ledger.record(entry, _chunks(snapshot, entry.text), update)


def _chunks(other: Snapshot, text: int) -> Iterator[bytes]:
    """Yield the packed chunks of another store's text, naming that store in SQLite's errors."""
    with translate_errors(other.path, other.connection):
        yield from kept_chunks(other.connection, text)


def _warn_of_other_rules(transaction: Transaction, other: Snapshot) -> None:
    """Warn if another store has tokens that this store's newer rules would spell differently.

    Kept text is never tokenised again, so it keeps the spelling of the store that read it.
    """
    if other.settings.token_rules < transaction.settings.token_rules:
        words = other.texts(other.vocabulary([model.id for model in other.models.values()]))
        counted = tokenizer_of(transaction.settings).counted(words)
        odd = [word for word, new in zip(words, counted, strict=True) if word != new]
        if other.settings.token_rules < 2:
            lowered = other.settings.lowercase
            odd += [word for word in words if word == "<UNK>" or (lowered and "i\u0307" in word)]
        if odd:
            warn(
                f"{other.path} was created under older rules for tokens, and spells some otherwise "
                f"than this store reads them: {few(odd)}; ingest its files again to join them"
            )
