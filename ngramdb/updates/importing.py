"""Keeping someone else's ARPA file in a store, as a read-only model."""

import os
from contextlib import closing

from ngramdb._util.progress import ProgressMeter
from ngramdb.errors import InputError, require
from ngramdb.finished.formats.arpa import ArpaFile
from ngramdb.finished.formats.detect import model_format
from ngramdb.finished.listing import NgramListing
from ngramdb.inputs.files import path_text
from ngramdb.messages import warn
from ngramdb.results import Changes
from ngramdb.settings import DEFAULT_MODEL, StrPath
from ngramdb.storage.database import Database
from ngramdb.storage.requested import RequestedSettings
from ngramdb.storage.writing.imports import delete_import, write_import
from ngramdb.storage.writing.ledger import Entry, Ledger
from ngramdb.storage.writing.token_ids import TokenIds
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.normalizing import clean_label
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.tokens.tokenizer import unreadable_warning
from ngramdb.updates.recount import update_counts
from ngramdb.updates.workers import Workers


def import_arpa(
    database: Database,
    path: StrPath,
    model: str | None,
    name: str | None,
    update: bool,
    workers: Workers,
) -> Changes:
    """A new store takes the file's order and `verbatim`, unless it was asked for others."""
    path, model = os.path.abspath(path), DEFAULT_MODEL if model is None else clean_label(model)
    require(model and (name is None or name.strip()), "a name must not be empty")
    if model_format(path) == "kenlm":
        raise InputError(
            f"{path} is a KenLM binary, whose keys don't reveal their n-grams; import the ARPA file"
        )
    with closing(ArpaFile(path, workers.progress)) as file:
        entry = Entry(path_text(name or path), model, file.sha256(), False, 0, 0, 0, "", "")
        with database.transaction(RequestedSettings(file.order, "verbatim")) as transaction:
            ledger = Ledger(transaction)
            keep_import(transaction, ledger, entry, file, update, workers)
            ledger.note_origin(entry.name, path)
            if unreadable := tokenizer_of(transaction.settings).unreadable(file.words):
                warn(
                    unreadable_warning(path_text(path), unreadable, transaction.settings.lowercase)
                )
            return update_counts(transaction, ledger, workers)


def keep_import(
    transaction: Transaction,
    ledger: Ledger,
    entry: Entry,
    listing: NgramListing,
    update: bool,
    workers: Workers,
) -> None:
    """Record the source and, unless it is unchanged, write its n-grams in place of the old ones."""
    transaction.upgrade()
    if (model := ledger.record_import(entry, update)) is not None:
        held = delete_import(transaction, model)
        meter = ProgressMeter(workers.progress, "writing", None, "n-grams")
        write_import(transaction, model, listing, workers.resources, meter)
        if not transaction.settings.fixed_vocab:
            TokenIds(transaction, workers.resources).forget_unused(held)
