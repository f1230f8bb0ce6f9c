"""Adding files and strings, by the rules for known names and known texts."""

import logging
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from ngramdb.arrays import Array
from ngramdb.counting.completeness import first_missing
from ngramdb.counting.spool import Spool
from ngramdb.errors import InputError, require
from ngramdb.results import Changes
from ngramdb.settings import DEFAULT_MODEL
from ngramdb.storage.database import Database
from ngramdb.storage.ledger import Entry, Ledger, changed
from ngramdb.storage.transaction import Transaction
from ngramdb.storage.vocabulary import Vocabulary, fixed_vocabulary
from ngramdb.tasks.progress import Meter
from ngramdb.tasks.reading import Part, Reading, Recipe, read_files
from ngramdb.tasks.recount import settle
from ngramdb.tasks.workers import Workers
from ngramdb.text.chunks import Chunk
from ngramdb.text.corpus import Texts, batches, each_text, running_text
from ngramdb.text.encoder import encoded
from ngramdb.text.files import InputFile, Listing, few, path_text
from ngramdb.text.options import ReadOptions
from ngramdb.text.tokenizers import Text, Tokenizer, clean_label

log = logging.getLogger("ngramdb")

_TASK_BYTES = 2_000_000  # small files share a task, up to this size
_FILE_BYTES = 4_000  # what opening a file costs


@dataclass(frozen=True, slots=True)
class Intent:
    """What the caller wants done with the text."""

    model: str | None
    update: bool
    sync: bool = False


def ingest(
    database: Database, listing: Listing, options: ReadOptions, intent: Intent, workers: Workers
) -> Changes:
    require(
        not (intent.model and options.labelling),
        "labels choose the models, so -m can't be given with --label-column or --label-from",
    )
    _require_files(listing, intent.sync)
    sizes = [file.size for file in listing.files]
    total = None if None in sizes else sum(filter(None, sizes))
    with database.transaction() as transaction:
        meter = Meter(workers.progress, "reading", total, "bytes")
        intake = _Intake(transaction, options, intent, workers, meter)
        intake.ledger.outcomes["skipped"] += len(listing.loose)
        if intent.sync:
            intake.drop_vanished(listing)
        try:
            intake.read(listing.files)
        finally:
            meter.stop()
        return intake.finish()


def add(
    database: Database, texts: Texts, name: str | None, intent: Intent, workers: Workers
) -> Changes:
    require(name is None or name.strip(), "the name must not be empty")
    with database.transaction() as transaction:
        meter = Meter(workers.progress, "reading", None, "documents")
        intake = _Intake(transaction, ReadOptions(), intent, workers, meter)
        recipe, part = intake.recipe, Part()

        def counted() -> Iterator[Text]:
            for text in each_text(texts):
                part.documents += not recipe.tokenizer.is_blank(text)
                yield text

        def chunks() -> Iterator[tuple[None, Chunk]]:
            for chunk in encoded(running_text(counted(), recipe.tokenizer), recipe.tokenizer):
                meter.advance(part.documents - meter.done)
                yield None, chunk

        file = InputFile("the text", name and path_text(name), "text", None)
        reading = Reading(file, Spool(recipe.spill_dir), parts={None: part})
        reading.keep(chunks(), recipe)
        intake.take(reading)
        return intake.finish()


class _Intake:
    """Passes what was read to the ledger."""

    def __init__(
        self,
        transaction: Transaction,
        options: ReadOptions,
        intent: Intent,
        workers: Workers,
        meter: Meter,
    ) -> None:
        settings = transaction.settings
        self.ledger = Ledger(transaction.connection)
        self.recipe = Recipe(
            options,
            Tokenizer.of(settings),
            fixed_vocabulary(transaction.connection) if settings.fixed_vocab else None,
            workers.resources.spill_dir,
            meter,
        )
        self._transaction, self._workers = transaction, workers
        self._model = DEFAULT_MODEL if intent.model is None else clean_label(intent.model)
        require(self._model, "a model's name must not be empty")
        self._update = intent.update or intent.sync
        self._labelling = options.labelling
        self._empty: list[str] = []

    def drop_vanished(self, listing: Listing) -> None:
        present = {file.name for file in listing.files}
        for root in listing.roots:
            for entry in self._ours(root.name, prefix=root.name.endswith(os.sep)):
                if entry.name not in present and not os.path.isfile(root.path_of(entry.name)):
                    self.ledger.drop(entry)

    def read(self, files: list[InputFile]) -> None:
        read = partial(read_files, self.recipe)
        on_disk = ((file, self._known(file)) for file in files if file.size is not None)
        groups = batches(on_disk, lambda item: (item[0].size or 0) + _FILE_BYTES, _TASK_BYTES)
        meter, done = self.recipe.meter, 0
        with closing(self._workers.map(read, groups)) as results:
            for readings in results:
                for reading in readings:
                    self.take(reading)
                    done += reading.file.size or 0
                meter.advance(max(done - meter.done, 0))  # other processes don't report
        for reading in read([(file, "") for file in files if file.size is None]):
            self.take(reading)

    def take(self, reading: Reading) -> None:
        for note in reading.notes:
            log.warning("%s", note)
        if reading.unchanged or reading.skipped:
            self.ledger.outcomes["skipped" if reading.skipped else "unchanged"] += 1
            return
        name = reading.file.name or f"unnamed:{uuid.uuid4().hex}"
        if not any(part.extents for part in reading.parts.values()):
            self._empty.append(str(reading.file))
        for entry in self._ours(name) if self._labelling else ():
            if entry.model not in reading.parts:  # the table has lost this label
                if not self._update:
                    raise changed(entry)
                self.ledger.drop(entry)
        for label, part in reading.parts.items():
            if part.counts_order:
                self._check_counts(reading, part)
            entry = Entry(
                name,
                label or self._model,
                part.sha256,
                reading.file.name is not None,
                part.sentences,
                part.words,
                part.documents,
                reading.fingerprint,
                self._labelling,
            )
            self.ledger.offer(entry, reading.blobs(part), self._update)

    def finish(self) -> Changes:
        if self._empty:
            log.warning("no text to learn from in %s", few(self._empty))
        changes = settle(self._transaction, self.ledger, self._workers)
        for label in self.ledger.losers if self._labelling else ():
            self.ledger.delete_if_empty(label)
        return changes

    def _ours(self, name: str, prefix: bool = False) -> list[Entry]:
        """The sources of a name that an ingest like this one would have made."""
        return [
            entry
            for entry in self.ledger.named(name, prefix)
            if (
                entry.labelling == self._labelling
                if self._labelling
                else entry.model == self._model
            )
        ]

    def _known(self, file: InputFile) -> str:
        model = file.label or self._model
        entries = self.ledger.named(file.name or "")
        return next((entry.fingerprint for entry in entries if entry.model == model), "")

    def _check_counts(self, reading: Reading, part: Part) -> None:
        transaction = self._transaction
        if transaction.order_is_open:
            transaction.set_order(part.counts_order)
        if part.counts_order != (order := transaction.settings.order):
            raise InputError(
                f"{reading.file} has counts up to order {part.counts_order}, but the store's "
                f"order is {order}; a count file must have the store's order"
            )
        vocabulary = Vocabulary(transaction.connection)

        def ngrams() -> Iterable[Array]:
            for chunk in map(Chunk.unpack, reading.blobs(part)):
                (ids,) = vocabulary.encode([chunk])
                yield from (ids.take(keys) for keys, _ in chunk.rows())

        if missing := first_missing(ngrams(), order, self._workers.resources):
            ngram = " ".join(vocabulary.texts(np.array(missing)))
            raise InputError(
                f"{reading.file} has no count for {ngram!r}; "
                "a count file must hold every prefix and suffix of its n-grams, so don't prune it"
            )


def _require_files(listing: Listing, sync: bool) -> None:
    """An unmounted folder looks empty, and syncing with it would remove everything."""
    for root in listing.roots if sync else ():
        if not any(file.path.startswith(root.path) for file in listing.files):
            raise InputError(
                f"{path_text(root.path)} has no files to read, so --sync would remove all its "
                "sources; if that is meant, use remove"
            )
    if not listing.files:
        raise InputError(
            "found no files to read; check the folder, and --include, --exclude and --label-from"
        )
