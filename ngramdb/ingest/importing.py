"""Keeping someone else's ARPA file in a store, as a read-only model."""

import hashlib
import os
from contextlib import closing

from ngramdb._util.progress import ProgressMeter
from ngramdb._util.workers import Workers
from ngramdb.db.database import Database
from ngramdb.db.imported import delete_import, write_import
from ngramdb.db.ledger import Ledger
from ngramdb.db.log import Plan
from ngramdb.db.requested import RequestedSettings
from ngramdb.db.sources import Entry
from ngramdb.db.transaction import TokenIds
from ngramdb.errors import require, warn
from ngramdb.files.input_file import path_text
from ngramdb.files.streams import read_errors
from ngramdb.ingest.counting import update_counts
from ngramdb.modelfiles import format_named
from ngramdb.modelfiles.format import model_format, model_input
from ngramdb.modelfiles.tables import NgramListing
from ngramdb.results import Changes
from ngramdb.settings import DEFAULT_MODEL, StrPath
from ngramdb.text import tokenizer_of
from ngramdb.text.normalizing import clean_label
from ngramdb.text.tokenizer import unreadable_warning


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
        with read_errors(model_input(path)), open(path, "rb") as raw:
            sha256 = hashlib.file_digest(raw, "sha256").hexdigest()
        entry = Entry(path_text(name or path), model, sha256, stand_in=True)
        with database.transaction(plan, RequestedSettings(file.order, "verbatim")) as transaction:
            ledger = Ledger(transaction)
            keep_import(ledger, entry, file, update, workers)
            ledger.note_origins([(entry.name, path)])
            settings = transaction.settings
            if unreadable := tokenizer_of(settings).unreadable(file.words):
                warn(unreadable_warning(path_text(path), unreadable, settings.lowercase))
            return update_counts(ledger, workers)


def keep_import(
    ledger: Ledger, entry: Entry, listing: NgramListing, update: bool, workers: Workers
) -> None:
    """Record an imported source and, if it is new or changed, replace its model's n-grams."""
    model, transaction = ledger.record_import(entry, update), ledger.transaction
    if model is not None and not transaction.plan.dry_run:
        held = delete_import(transaction, model)
        meter = ProgressMeter(workers.progress, "writing", None, "n-grams")
        write_import(transaction, model, listing, workers.resources, meter)
        TokenIds(transaction, workers.resources).forget_unused(held)
