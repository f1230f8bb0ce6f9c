"""Which names hold which texts, in which models. The counts follow from this alone."""

import datetime
import hashlib
import os
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from ngramdb.errors import ModelError, SourceError
from ngramdb.messages import option
from ngramdb.results import OUTCOMES, Changes
from ngramdb.storage.connection import Connection
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.vocabulary import last_with_prefix


@dataclass(frozen=True, slots=True)
class Entry:
    """A source. One that is not `shared` is counted even if the model has the same text."""

    name: str
    model: str
    sha256: str
    shared: bool
    sentences: int
    words: int
    documents: int
    fingerprint: str
    labelling: str
    text: int = 0  # the id of its text, once it has one


@dataclass(slots=True)
class PendingTexts:
    """The texts that a model must count and uncount."""

    added: list[int] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)
    growth: tuple[int, int, int] | None = (0, 0, 0)  # of its totals, if it only got new texts


_ENTRIES = (
    "SELECT s.name, m.name, sha256, shared, t.sentences, words, s.documents, fingerprint, "
    "labelling, t.id FROM _sources s JOIN _models m ON m.id = s.model "
    "JOIN _texts t ON t.id = s.text"
)


def entries(connection: Connection, name: str, prefix: bool) -> list[Entry]:
    """The sources with a name, or with names that start so."""
    last = last_with_prefix(name) if prefix else name
    query = f"{_ENTRIES} WHERE s.name BETWEEN ? AND ? ORDER BY s.name, m.name"
    return [Entry(*row) for row in connection.driver.execute(query, (name, last))]


def origin_of(path: str) -> str:
    """A hash of a file's real path. The path itself may be nobody else's business."""
    return hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:16]


class Ledger:
    """The sources of a store during one transaction."""

    def __init__(self, transaction: Transaction) -> None:
        connection, before = transaction.connection, transaction.before
        rows = before.models.values() if before else []
        self.imported = {row.id for row in rows if row.imported_order}  # the ids of such models
        self.outcomes: Counter[str] = Counter()
        self._counted: list[Entry] = []  # sources whose text is new to their model
        self._connection = connection
        self._execute = connection.driver.execute
        self._models: dict[str, int] = dict(self._execute("SELECT name, id FROM _models"))
        self._touched: set[int] = set()
        self._reshaped: set[int] = set()  # models that did anything but get new texts
        self._new_texts: dict[int, tuple[int, Entry]] = {}
        self._released: dict[int, int] = {}  # texts that lost a name, and their models
        self._now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    @property
    def models(self) -> list[str]:
        return list(self._models)

    def source(self, name: str, model: str) -> Entry | None:
        """The source with a name in one model."""
        query = f"{_ENTRIES} WHERE s.name = ? AND s.model = ?"
        row = self._execute(query, (name, self._models.get(model))).fetchone()
        return Entry(*row) if row else None

    def is_import(self, entry: Entry) -> bool:
        return self._models[entry.model] in self.imported

    def named(self, name: str, prefix: bool = False) -> list[Entry]:
        return entries(self._connection, name, prefix)

    def record(self, entry: Entry, chunks: Iterable[bytes], update: bool) -> None:
        """Record a source by the rules of ingesting. Its chunks are read only if they are new."""
        if self._model(entry.model) in self.imported:
            raise ModelError(
                f"the model {entry.model!r} was imported, and holds probabilities that no text can "
                f"be added to; name another with {option('model')}, and mix the two"
            )
        self._record(entry, chunks, update)

    def record_import(self, entry: Entry, update: bool) -> int | None:
        """Record an imported model's only source. Returns the model's id if it has changed."""
        is_new, model = entry.model not in self._models, self._model(entry.model)
        if not is_new and model not in self.imported:
            raise ModelError(
                f"the model {entry.model!r} holds counts; name another with {option('model')}"
            )
        self.imported.add(model)
        old = next(
            (each for each in self.named("", prefix=True) if each.model == entry.model), None
        )
        if old and old.name != entry.name:
            if not update:
                raise SourceError(
                    f"the model {entry.model!r} was imported from {old.name}; pass "
                    f"{option('update', True)} to replace it, or name another with "
                    f"{option('model')}"
                )
            self.drop(old)
        self._record(entry, (), update)
        return None if old and old.sha256 == entry.sha256 else model

    def _record(self, entry: Entry, chunks: Iterable[bytes], update: bool) -> None:
        model = self._model(entry.model)
        known = self.source(entry.name, entry.model)
        notes = (entry.documents, entry.fingerprint, entry.labelling)
        if known and known.sha256 == entry.sha256:
            self.outcomes["unchanged"] += 1
            if notes != (known.documents, known.fingerprint, known.labelling):
                self._touched.add(model)
                self._reshaped.add(model)
                self._execute(
                    "UPDATE _sources SET documents = ?, fingerprint = ?, labelling = ? "
                    "WHERE name = ? AND model = ?",
                    (*notes, entry.name, model),
                )
            return
        if known and not update:
            raise _changed(known)
        text = self._twin(model, entry)
        duplicate = text is not None and self.holder(text)
        self.outcomes["updated" if known else "duplicates" if duplicate else "added"] += 1
        if known:
            self._released[known.text] = model
        if text:
            self._reshaped.add(model)
        self._touched.add(model)
        self._execute(
            "REPLACE INTO _sources (name, model, text, documents, fingerprint, labelling, "
            "added_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (entry.name, model, text or self._keep(model, entry, chunks), *notes, self._now),
        )

    def note_origin(self, name: str, path: str) -> None:
        """Remember where a source's file is, whatever its name, so that no output replaces it."""
        self._execute(
            "UPDATE _sources SET origin = :origin WHERE name = :name AND origin IS NOT :origin",
            {"name": name, "origin": origin_of(path)},
        )

    def drop_lost_labels(
        self, name: str, labelling: str, labels: Container[str | None], update: bool
    ) -> None:
        """A table that has changed may no longer have all the labels that it had."""
        if not labelling:
            return
        for entry in self.named(name):
            if entry.labelling == labelling and entry.model not in labels:
                if not update:
                    raise _changed(entry)
                self.drop(entry)

    def drop(self, entry: Entry) -> None:
        """Take a name away. Its text stays until it has been uncounted."""
        model = self._models[entry.model]
        cursor = self._execute(
            "DELETE FROM _sources WHERE name = ? AND model = ?", (entry.name, model)
        )
        self.outcomes["removed"] += cursor.rowcount
        self._released[entry.text] = model
        self._touched.add(model)

    def pending(self) -> dict[int, PendingTexts]:
        """The work left for each model whose sources changed, by its id."""
        pending = {model: PendingTexts() for model in sorted(self._touched)}
        for text, (model, entry) in self._new_texts.items():
            if text in self._released and not self.holder(text):
                self.discard(text)
            else:
                work = pending[model]
                work.added.append(text)
                documents, sentences, tokens = work.growth or (0, 0, 0)
                size = entry.sentences + entry.words
                work.growth = (
                    documents + entry.documents,
                    sentences + entry.sentences,
                    tokens + size,
                )
                self._counted.append(entry)
        for text, model in self._released.items():
            if text not in self._new_texts and not self.holder(text):
                pending[model].removed.append(text)
        for model in self._reshaped.union(self._released.values()):
            pending[model].growth = None
        return pending

    def tokens_pending(self, pending: dict[int, PendingTexts]) -> int:
        """How many tokens are to be counted or uncounted."""
        size = "SELECT sentences + words FROM _texts WHERE id = ?"
        removed = (text for each in pending.values() for text in each.removed)
        sizes = [self._execute(size, [text]).fetchone()[0] for text in removed]
        return sum(sizes) + sum(entry.sentences + entry.words for entry in self._counted)

    def report(self) -> Changes:
        """What the transaction did. `pending` must have been called."""
        documents: Counter[str] = Counter()
        for entry in self._counted:
            documents[entry.model] += entry.documents
        return Changes(
            **{outcome: self.outcomes[outcome] for outcome in OUTCOMES},
            sentences=sum(entry.sentences for entry in self._counted),
            words=sum(entry.words for entry in self._counted),
            documents=dict(sorted(documents.items())),
        )

    def discard(self, text: int) -> None:
        """Delete a kept text that no name holds."""
        self._execute("DELETE FROM _chunks WHERE text = ?", [text])
        self._execute("DELETE FROM _texts WHERE id = ?", [text])

    def drop_parameters(self, name: str) -> None:
        self._touched.add(model := self._models[name])
        self._execute("DELETE FROM _parameters WHERE model = ?", [model])

    def forget_if_unused(self, model: int) -> None:
        """A model lasts as long as it has a source or tuned parameters."""
        self._execute(
            "DELETE FROM _models WHERE id = :model AND NOT EXISTS (SELECT 1 FROM _texts "
            "WHERE model = :model UNION ALL SELECT 1 FROM _parameters WHERE model = :model)",
            {"model": model},
        )

    def _model(self, name: str) -> int:
        if name not in self._models:
            cursor = self._execute("INSERT INTO _models VALUES (NULL, ?, 0, 0, 0, 0, 0)", [name])
            self._models[name] = cursor.lastrowid or 0
        return self._models[name]

    def _twin(self, model: int, entry: Entry) -> int | None:
        twin = self._execute(
            "SELECT id FROM _texts WHERE model = ? AND sha256 = ? AND shared AND ?",
            (model, entry.sha256, entry.shared),
        ).fetchone()
        return twin[0] if twin else None

    def holder(self, text: int) -> str | None:
        """One of the names that hold a text."""
        row = self._execute("SELECT name FROM _sources WHERE text = ?", [text]).fetchone()
        return row[0] if row else None

    def _keep(self, model: int, entry: Entry, chunks: Iterable[bytes]) -> int:
        cursor = self._execute(
            "INSERT INTO _texts VALUES (NULL, ?, ?, ?, ?, ?)",
            (model, entry.sha256, entry.shared, entry.sentences, entry.words),
        )
        text = cursor.lastrowid or 0
        self._connection.driver.executemany(
            "INSERT INTO _chunks VALUES (?, ?, ?)",
            ((text, *numbered) for numbered in enumerate(chunks)),
        )
        self._new_texts[text] = model, entry
        return text


def _changed(entry: Entry) -> SourceError:
    return SourceError(
        f"{entry.name} has changed since it was added to the model {entry.model!r}, so nothing "
        f"was written; pass {option('update', True)} to replace the old text"
    )
