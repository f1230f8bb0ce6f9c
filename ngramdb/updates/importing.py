"""Keeping someone else's ARPA file in a store, as a read-only model."""

import hashlib
import os
from contextlib import closing

from ngramdb._util.progress import ProgressMeter
from ngramdb.errors import require
from ngramdb.finished.formats.arpa_sections import model_input
from ngramdb.finished.formats.detect import model_format
from ngramdb.finished.formats.registry import format_named
from ngramdb.finished.listing import NgramListing
from ngramdb.inputs.files import path_text
from ngramdb.inputs.streams import read_errors
from ngramdb.messages import warn
from ngramdb.results import Changes
from ngramdb.settings import DEFAULT_MODEL, StrPath
from ngramdb.storage.database import Database
from ngramdb.storage.lookup.sources import Entry
from ngramdb.storage.requested import RequestedSettings
from ngramdb.storage.writing.imports import delete_import, write_import
from ngramdb.storage.writing.ledger import Ledger
from ngramdb.storage.writing.log import Plan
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
    plan: Plan,
    workers: Workers,
) -> Changes:
    """Keep a model file's n-grams in a store as a read-only model, and return what changed.

    A new store gets the file's order and the `verbatim` tokenizer, unless others were asked for.
    """
    path, model = os.path.abspath(path), DEFAULT_MODEL if model is None else clean_label(model)
    require(model and (name is None or name.strip()), "a name must not be empty")
    format = model_format(path) or format_named("arpa")
    with closing(format.open_listing(path, workers.progress)) as file:
        entry = Entry(path_text(name or path), model, _sha256(path), False, 0, 0, 0, stand_in=True)
        with database.transaction(plan, RequestedSettings(file.order, "verbatim")) as transaction:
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
    """Record an imported source and, if it is new or changed, replace its model's n-grams."""
    model = ledger.record_import(entry, update)
    if model is not None and not transaction.plan.dry_run:
        held = delete_import(transaction, model)
        meter = ProgressMeter(workers.progress, "writing", None, "n-grams")
        write_import(transaction, model, listing, workers.resources, meter)
        TokenIds(transaction, workers.resources).forget_unused(held)


def _sha256(path: str) -> str:
    with read_errors(model_input(path)), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
