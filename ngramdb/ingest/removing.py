"""The `remove` operation, which takes sources or documents, and their counts, out of a store."""

import os
from collections.abc import Sequence
from itertools import chain, groupby

from ngramdb._util.arrays import Array
from ngramdb._util.progress import allotted_time
from ngramdb._util.spool import Spool
from ngramdb._util.workers import Workers
from ngramdb.db.damage import damaged
from ngramdb.db.database import Database
from ngramdb.db.ledger import Ledger
from ngramdb.db.log import Plan
from ngramdb.db.selection import all_sources, select
from ngramdb.db.sources import Entry, StoredContents, entries
from ngramdb.db.transaction import Transaction
from ngramdb.db.user_sql import Condition
from ngramdb.db.withheld import Marks, WithheldTables, name_hash, new_removal
from ngramdb.documents.identity import plain_field_hashes, sample_of, text_hashes
from ngramdb.documents.texts import cut_text
from ngramdb.errors import SourceError, StoreError, few, option, require, warn
from ngramdb.files.input_file import path_text, slashed
from ngramdb.ingest.counting import update_counts
from ngramdb.lm.spec import model_named
from ngramdb.results import Changes
from ngramdb.settings import Resources, StrPath
from ngramdb.text.normalizing import clean_label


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
            return update_counts(ledger, workers)
        if model is not None or not names:
            model = model_named(transaction.before, model).name
        if names:
            dropped = [entry for name in names for entry in _matching(ledger, name, model)]
        else:
            dropped = [entry for entry in entries(transaction) if entry.model == model]
            ledger.drop_parameters(str(model))
        for entry in dropped:
            ledger.drop(entry)
        _warn_of_twins(ledger, dropped)
        return update_counts(ledger, workers)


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
        with allotted_time(), database.snapshot() as snapshot:
            model = None if model is None else model_named(snapshot, model).name
            named = {entry.key for name in names for entry in _matching(ledger, name, model)}
            sources = [
                each for each in all_sources(snapshot, model) if not named or each.key in named
            ]
            selection = select(snapshot, sources, condition, removing=True)
        named_alike = ledger.named({each.source.name for each in selection})
        found = {each.key for alike in named_alike.values() for each in alike}
        if not found >= {each.source.key for each in selection}:
            raise damaged("a source is missing from the index of names")
        for name, group in groupby(selection, lambda each: each.source.name):
            parts = {each.key: StoredContents(transaction, each) for each in named_alike[name]}
            chosen = list(group)
            for file in dict.fromkeys(each.source.file_key for each in chosen):
                own = [part for part in parts.values() if part.source.file_key == file]
                _sample(transaction, own, workers.resources.jobs)
            for source, numbers, _ in chosen:
                _take_out(ledger, parts[source.key], numbers, workers.resources)
        _warn_of_twins(ledger, [each.source for each in selection])
        return update_counts(ledger, workers)


def _warn_of_twins(ledger: Ledger, sources: list[Entry]) -> None:
    """Warn if other sources still hold the text that some sources had before a removal."""
    holders = (ledger.holder(entry.text) for entry in sources if entry.documents)
    if twins := sorted(set(filter(None, holders))):
        warn(f"the same text still counts under other names: {few(twins)}")


def _sample(transaction: Transaction, parts: list[StoredContents], jobs: int) -> None:
    """Record a sample of the sources of one file, by which a copy of it is recognised."""
    tables, name = WithheldTables(transaction), name_hash(parts[0].source.name)
    # The sample of a file that has documents left out was taken while they were there.
    if not (any(part.source.withheld for part in parts) and tables.has_source(name)):
        tables.add_samples(name, [sample_of(parts, transaction.settings, jobs)])


def _take_out(
    ledger: Ledger, contents: StoredContents, numbers: Array | None, resources: Resources
) -> None:
    """Remove some of a source's documents or all, and leave the marks that keep them out."""
    source, transaction = contents.source, ledger.transaction
    if source.documents > source.rows:
        raise SourceError(
            f"{source.name} came from an older format, so one row stands for its "
            f"{source.documents:,} documents, and nothing was removed; ingest it again "
            f"with {option('update', True)}, or remove it by name"
        )
    going = contents.layout.mask(numbers)
    numbers, whose = contents.layout.numbers[going], (name_hash(source.name), new_removal())
    fields = plain_field_hashes(chain.from_iterable(r.fields for r in contents.numbered(numbers)))
    for texts in text_hashes(contents, going, transaction.settings):
        WithheldTables(transaction).add(Marks(texts, fields, *whose, is_direct=1))
    rest, digest = cut_text(contents, ~going, Spool(resources.spill_dir), resources.jobs)
    left, withheld = source.documents - len(numbers), source.withheld + len(numbers)
    ledger.take_out(
        contents, numbers, source.with_text(digest, documents=left, withheld=withheld), rest
    )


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
        [ledger.named([typed])[typed]],
        (ledger.spelled_alike(name, prefix=False) for name in exact),
        (ledger.spelled_alike(name.removesuffix("/") + "/", prefix=True) for name in names),
    )
    for sources in searches:
        if found := [entry for entry in sources if model in (None, entry.model)]:
            return found
    raise SourceError(
        f"no source{f' of the model {model!r}' if model else ''} is named "
        f"{typed} or lies under it, so nothing was removed; the sources command lists them"
    )
