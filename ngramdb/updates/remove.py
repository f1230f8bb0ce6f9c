"""The `remove` operation, which takes sources or documents, and their counts, out of a store."""

import os
from collections.abc import Sequence
from itertools import chain

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.spool import Spool
from ngramdb.documents.cutting import cut_text
from ngramdb.documents.identity import field_hashes, row_hashes, text_hashes
from ngramdb.errors import SourceError, StoreError, require
from ngramdb.inputs.files import path_text, slashed
from ngramdb.lm.spec import model_named
from ngramdb.messages import few, option, warn
from ngramdb.results import Changes
from ngramdb.settings import StrPath
from ngramdb.storage.condition import Condition
from ngramdb.storage.database import Database
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.sources import Entry, entries_where
from ngramdb.storage.selection import Selected, all_sources, select
from ngramdb.storage.writing.ledger import Ledger
from ngramdb.storage.writing.log import Plan
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.normalizing import clean_label
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.updates.recount import update_counts
from ngramdb.updates.workers import Workers


def remove(
    database: Database, names: Sequence[StrPath], model: str | None, plan: Plan, workers: Workers
) -> Changes:
    """Remove the named sources from one model, or from all if none is given.

    With no names, remove a whole model: all its sources and its tuned parameters. Or remove
    a saved mixture, and leave its models.
    """
    with database.transaction(plan) as transaction:
        assert transaction.before
        ledger = Ledger(transaction)
        if not names and (mixture := clean_label(model or "")) in transaction.before.mixtures:
            transaction.save_mixture(mixture, None)
            return update_counts(transaction, ledger, workers)
        if model is not None or not names:
            model = model_named(transaction.before, model).name
        if names:
            dropped = [entry for name in names for entry in _matching(ledger, name, model)]
        else:
            dropped = [
                entry for entry in ledger.names.exact("", prefix=True) if entry.model == model
            ]
            ledger.drop_parameters(str(model))
        for entry in dropped:
            ledger.drop(entry)
        holders = (ledger.holder(entry.text) for entry in dropped if entry.documents)
        if twins := sorted(set(filter(None, holders))):
            warn(f"the same text still counts under other names: {few(twins)}")
        return update_counts(transaction, ledger, workers)


def remove_documents(
    database: Database,
    names: Sequence[StrPath],
    model: str | None,
    condition: Condition,
    plan: Plan,
    workers: Workers,
) -> Changes:
    """Remove the documents that meet a condition, within any named sources and model."""
    with database.transaction(plan) as transaction:
        if transaction.before is None:
            raise StoreError(f"there is no store at {database.path}, so nothing was removed")
        ledger = Ledger(transaction)
        with database.snapshot_for(condition) as snapshot:
            model = None if model is None else model_named(snapshot, model).name
            named = {entry: None for name in names for entry in _matching(ledger, name, model)}
            sources = list(named) or all_sources(snapshot, model)
            selection = select(snapshot, sources, condition, removing=True)
        _warn_if_all(sources, selection)
        tokenizer, resources = tokenizer_of(transaction.settings), workers.resources
        for contents, going in _with_duplicates(transaction, selection):
            numbers = contents.layout.numbers[going]
            texts = text_hashes(contents, going, tokenizer)
            hashes = np.append(texts, row_hashes(texts, field_hashes(contents.numbered(numbers))))
            rest = cut_text(contents, ~going, Spool(resources.spill_dir), resources.jobs)
            ledger.withhold(ledger.take_out(contents, numbers, rest), hashes)
        return update_counts(transaction, ledger, workers)


def _warn_if_all(sources: list[Entry], selection: list[Selected]) -> None:
    """Warn if a condition chose every document, which a mistaken comparison often does."""
    total = sum(source.rows for source in sources)
    if total > 1 and total == sum(each.source.rows for each in selection if each.numbers is None):
        warn(
            f"all {total:,} documents meet the condition; if that is not meant, note that SQL "
            "ranks any number below any text, such as a date"
        )


def _with_duplicates(
    transaction: Transaction, selection: list[Selected]
) -> list[tuple[StoredContents, Array]]:
    """Return each source that loses documents, duplicates included, with a mask of those.

    A text that several sources share is counted once, so a document must leave them all. Raise
    SourceError where that can't be done exactly.
    """
    chosen = {source: numbers for source, numbers, _ in selection}
    losses, twins = [], []
    for text in dict.fromkeys(source.text for source in chosen):
        holders = entries_where(transaction, "s.text = ?", text)
        contents = {source: StoredContents(transaction, source) for source in holders}
        layouts = {source: contents[source].layout for source in holders}
        masks = {each: layouts[each].mask(chosen[each]) for each in holders if each in chosen}
        for source, layout in layouts.items():
            going = np.zeros(len(layout), bool)
            for other, mask in masks.items():
                if np.array_equal(layout.sentences, layouts[other].sentences):
                    going |= mask
                elif not (mask.all() and source in masks and masks[source].all()):
                    raise SourceError(
                        f"{source.name} has the same text as {other.name}, but divides it into "
                        "other documents, so nothing was removed; remove one of the two by name"
                    )
            if source.documents > source.rows:
                raise SourceError(
                    f"{source.name} came from an older format, so one row stands for its "
                    f"{source.documents:,} documents, and nothing was removed; ingest it again "
                    f"with {option('update', True)}, or remove it by name"
                )
            if source not in masks or (going != masks[source]).any():
                twins.append(source.name)
            losses.append((contents[source], going))
    if twins:
        warn(f"the documents also leave the sources that share their text: {few(twins, 20)}")
    return losses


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
        [ledger.names.exact(typed)],
        map(ledger.names.spelled_alike, exact),
        (ledger.names.spelled_alike(name.removesuffix("/") + "/", prefix=True) for name in names),
    )
    for entries in searches:
        if found := [entry for entry in entries if model in (None, entry.model)]:
            return found
    raise SourceError(
        f"no source{f' of the model {model!r}' if model else ''} is named "
        f"{typed} or lies under it, so nothing was removed; the sources command lists them"
    )
