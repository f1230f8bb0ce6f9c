"""The record of which source names hold which texts in which models.

The counts follow from this record alone.
"""

import datetime
import hashlib
import os
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from ngramdb.errors import ModelError, SourceError
from ngramdb.inputs.files import slashed
from ngramdb.messages import option
from ngramdb.results import OUTCOMES, Changes
from ngramdb.storage.connection import Connection
from ngramdb.storage.damage import COUNT, ID, checked_rows
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.vocabulary import last_with_prefix


@dataclass(frozen=True, slots=True)
class Entry:
    """One source in one model: its name, its text's hash and size, and how it was read.

    A source that is not `shared` is counted even if the model already has the same text.
    """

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
    """The texts whose counts must be added to a model and taken from it.

    Each is keyed by its id, and described by a source that holds or held it.
    """

    only_adds: bool = True  # the model has no change other than new texts
    added: dict[int, Entry] = field(default_factory=dict)
    removed: dict[int, Entry] = field(default_factory=dict)

    @property
    def tokens(self) -> int:
        """Return how many tokens the texts hold, whether added or removed."""
        return sum(each.sentences + each.words for each in (self.added | self.removed).values())


def _entries_where(connection: Connection, condition: str, *arguments: object) -> list[Entry]:
    """Return the sources that meet an SQL condition, in which `s` is a source and `m` its model."""
    rows = connection.driver.execute(
        "SELECT s.name, m.name, sha256, shared, t.sentences, words, s.documents, fingerprint, "
        "labelling, t.id FROM _sources s JOIN _models m NOT INDEXED ON m.id = s.model "
        f"JOIN _texts t ON t.id = s.text WHERE {condition} ORDER BY s.name, m.name",
        arguments,
    )
    columns = str, str, str, int, COUNT, COUNT, COUNT, str, str, ID
    return [Entry(*row) for row in checked_rows(rows, "a source's record", *columns)]


def entries(connection: Connection, name: str, prefix: bool) -> list[Entry]:
    """Return the sources that have this name or, if `prefix`, a name that starts with it."""
    last = last_with_prefix(name) if prefix else name
    return _entries_where(connection, "s.name BETWEEN ? AND ?", name, last)


def origin_of(path: str) -> str:
    """Return a hash of a file's real path, which identifies the file without revealing the path."""
    return hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:16]


class Ledger:
    """An editor of a store's sources for one transaction, which tracks the texts to count."""

    def __init__(self, transaction: Transaction) -> None:
        connection, before = transaction.connection, transaction.before
        rows = before.models.values() if before else []
        self.imported = {row.id for row in rows if row.imported_order}  # imported models' ids
        self.outcomes: Counter[str] = Counter()
        self._connection = connection
        self._execute = connection.driver.execute
        self.models = {row.name: row.id for row in rows}  # with those that this write adds
        self._pending: dict[int, PendingTexts] = defaultdict(PendingTexts)  # of changed models
        self._released: dict[int, Entry] = {}  # a source that each text has lost
        self._now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def source(self, name: str, model: str) -> Entry | None:
        """Return the source that has a name in one model, or None if there is none."""
        condition = "s.name = ? AND s.model = ?"
        found = _entries_where(self._connection, condition, name, self.models.get(model))
        return found[0] if found else None

    def fingerprint(self, name: str | None, model: str) -> str:
        """Return the fingerprint that a source's file had when it was last read, or ""."""
        query = "SELECT fingerprint FROM _sources WHERE name = ? AND model = ?"
        return str((self._execute(query, (name, self.models.get(model))).fetchone() or [""])[0])

    def is_import(self, entry: Entry) -> bool:
        """Return whether a source belongs to an imported model."""
        return self.models[entry.model] in self.imported

    def named(self, name: str, prefix: bool = False) -> list[Entry]:
        """Return the sources that have this name or, if `prefix`, a name that starts with it."""
        return entries(self._connection, name, prefix)

    def spelled_alike(self, name: str, prefix: bool = False) -> list[Entry]:
        """Return what `named` does, but take a backslash and a slash for the same character.

        Windows writes paths with backslashes, and its stores are used on other systems too.
        """
        plain = [each for each in self.named(slashed(name), prefix) if "\\" not in each.name]
        return plain + self.backslashed(name, prefix)

    def backslashed(self, name: str, prefix: bool) -> list[Entry]:
        """Return only those sources of `spelled_alike` that have a backslash in their name."""
        name, found = slashed(name), self._with_backslashes
        last = last_with_prefix(name) if prefix else name
        start = bisect_left(found, name, key=_slashed_name)
        return found[start : bisect_right(found, last, key=_slashed_name)]

    @cached_property
    def _with_backslashes(self) -> list[Entry]:
        """Return the sources that had a backslash in their name when this was first asked."""
        found = _entries_where(self._connection, "instr(s.name, ?)", "\\")
        return sorted(found, key=_slashed_name)

    def record(self, entry: Entry, chunks: Iterable[bytes], update: bool) -> None:
        """Record a source of a counted model, and keep its chunks if the model lacks its text.

        Raise SourceError if the name holds another text, unless `update` allows replacing that. The
        chunks are read only if they are kept.
        """
        if self._model_id(entry.model) in self.imported:
            raise ModelError(
                f"the model {entry.model!r} was imported, and holds probabilities that no text can "
                f"be added to; name another with {option('model')}, and mix the two"
            )
        self._record(entry, chunks, update)

    def record_import(self, entry: Entry, update: bool) -> int | None:
        """Record an imported model's only source. Return the model's id, or None if unchanged."""
        is_new = entry.model not in self.models
        model = self._model_id(entry.model)
        if not is_new and model not in self.imported:
            raise ModelError(
                f"the model {entry.model!r} holds counts; name another with {option('model')}"
            )
        self.imported.add(model)
        held = _entries_where(self._connection, "m.name = ?", entry.model)
        old = held[0] if held else None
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
        """Write a source's row, and tally it as added, updated, unchanged or a duplicate."""
        model = self._model_id(entry.model)
        known = self.source(entry.name, entry.model)
        notes = (entry.documents, entry.fingerprint, entry.labelling)
        if known and known.sha256 == entry.sha256:
            self.outcomes["unchanged"] += 1
            if notes != (known.documents, known.fingerprint, known.labelling):
                self._pending[model].only_adds = False
                self._execute(
                    "UPDATE _sources SET documents = ?, fingerprint = ?, labelling = ? "
                    "WHERE name = ? AND model = ?",
                    (*notes, entry.name, model),
                )
            return
        if known and not update:
            raise _changed(known)
        text = self._same_text(model, entry)
        duplicate = text is not None and self.holder(text)
        self.outcomes["updated" if known else "duplicates" if duplicate else "added"] += 1
        if known:
            self._released[known.text] = known
        if known or text:
            self._pending[model].only_adds = False
        self._execute(
            "REPLACE INTO _sources (name, model, text, documents, fingerprint, labelling, "
            "added_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (entry.name, model, text or self._keep(model, entry, chunks), *notes, self._now),
        )

    def note_origin(self, name: str, path: str) -> None:
        """Record a hash of the path of a source's file, so that no output overwrites the file."""
        self._execute(
            "UPDATE _sources SET origin = :origin WHERE name = :name AND origin IS NOT :origin",
            {"name": name, "origin": origin_of(path)},
        )

    def drop_lost_labels(
        self, name: str, labelling: str, labels: Container[str | None], update: bool
    ) -> None:
        """Drop a table's source from the models whose labels the table no longer has.

        Raise SourceError instead unless `update`. Only sources with the same `labelling` are
        considered.
        """
        if not labelling:
            return
        for entry in self.named(name):
            if entry.labelling == labelling and entry.model not in labels:
                if not update:
                    raise _changed(entry)
                self.drop(entry)

    def drop(self, entry: Entry) -> None:
        """Delete a source. Its text stays until its counts have been taken away."""
        model = self.models[entry.model]
        delete = "DELETE FROM _sources WHERE name = ? AND model = ?"
        self.outcomes["removed"] += self._execute(delete, (entry.name, model)).rowcount
        self._released[entry.text] = entry
        self._pending[model].only_adds = False

    def pending(self) -> dict[int, PendingTexts]:
        """Return the texts to count and uncount for each model whose sources changed, by its id.

        Call it once, after the last change.
        """
        for text, entry in self._released.items():
            if not self.holder(text):
                work = self._pending[self.models[entry.model]]
                if work.added.pop(text, None):  # it was never counted
                    self.discard(text)
                else:
                    work.removed[text] = entry
        return dict(sorted(self._pending.items()))

    def report(self) -> Changes:
        """Return a summary of what the transaction changed. Call `pending` first."""
        counted = [entry for work in self._pending.values() for entry in work.added.values()]
        documents: Counter[str] = Counter()
        for entry in counted:
            documents[entry.model] += entry.documents
        return Changes(
            **{outcome: self.outcomes[outcome] for outcome in OUTCOMES},
            sentences=sum(entry.sentences for entry in counted),
            words=sum(entry.words for entry in counted),
            documents=dict(sorted(documents.items())),
        )

    def discard(self, text: int) -> None:
        """Delete a kept text and its chunks. No source may still hold it."""
        self._execute("DELETE FROM _chunks WHERE text = ?", [text])
        self._execute("DELETE FROM _texts WHERE id = ?", [text])

    def drop_parameters(self, name: str) -> None:
        """Delete all the tuned parameters of the model with this name."""
        model = self.models[name]
        self._pending[model].only_adds = False
        self._execute("DELETE FROM _parameters WHERE model = ?", [model])

    def forget_if_unused(self, model: int) -> None:
        """Delete a model if it has neither a text nor tuned parameters."""
        self._execute(
            "DELETE FROM _models WHERE id = :model AND NOT EXISTS (SELECT 1 FROM _texts "
            "WHERE model = :model UNION ALL SELECT 1 FROM _parameters WHERE model = :model)",
            {"model": model},
        )

    def _model_id(self, name: str) -> int:
        """Return the id of the model with this name, creating the model if it is new."""
        if name not in self.models:
            cursor = self._execute("INSERT INTO _models VALUES (NULL, ?, 0, 0, 0, 0, 0)", [name])
            self.models[name] = cursor.lastrowid or 0
        return self.models[name]

    def _same_text(self, model: int, entry: Entry) -> int | None:
        """Return the id of a text of the model that the source can share, or None."""
        rows = self._execute(
            "SELECT id FROM _texts WHERE model = ? AND sha256 = ? AND shared AND ? LIMIT 1",
            (model, entry.sha256, entry.shared),
        )
        return next((id for (id,) in checked_rows(rows, "a text's record", ID)), None)

    def holder(self, text: int) -> str | None:
        """Return the name of one of the sources that hold a text, or None if none does."""
        rows = self._execute("SELECT name FROM _sources WHERE text = ? LIMIT 1", [text])
        return next((name for (name,) in checked_rows(rows, "a source's record", str)), None)

    def _keep(self, model: int, entry: Entry, chunks: Iterable[bytes]) -> int:
        """Insert a new text and its chunks, and return its id."""
        cursor = self._execute(
            "INSERT INTO _texts VALUES (NULL, ?, ?, ?, ?, ?)",
            (model, entry.sha256, entry.shared, entry.sentences, entry.words),
        )
        text = cursor.lastrowid or 0
        self._connection.driver.executemany(
            "INSERT INTO _chunks VALUES (?, ?, ?)",
            ((text, *numbered) for numbered in enumerate(chunks)),
        )
        self._pending[model].added[text] = entry
        return text


def _slashed_name(entry: Entry) -> str:
    return slashed(entry.name)


def _changed(entry: Entry) -> SourceError:
    """Return the error for a source that has changed while `update` was not given."""
    return SourceError(
        f"{entry.name} has changed since it was added to the model {entry.model!r}, so nothing "
        f"was written; pass {option('update', True)} to replace the old text"
    )
