"""The record of which source names hold which texts in which models.

The counts follow from this record alone.
"""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from operator import attrgetter, eq

from ngramdb._util.arrays import Array
from ngramdb._util.spool import Spool
from ngramdb.db.damage import COUNT, ID, checked_row, checked_rows
from ngramdb.db.documents import (
    DocumentTables,
    StoredContents,
    checksum_of,
    forget_removed_fields,
    last_source_id,
)
from ngramdb.db.log import present_time
from ngramdb.db.models import read_mixtures
from ngramdb.db.sources import CELL_DELIMITER, Entry, SourceNames, entries_where
from ngramdb.db.transaction import Transaction
from ngramdb.documents.contents import Contents, SpooledContents
from ngramdb.documents.cutting import CutText
from ngramdb.errors import ModelError, SourceError, option
from ngramdb.results import OUTCOMES, Changes

_COLUMNS = (
    "text, documents, fingerprint, labelling, added_at, id, stand_in, options, field_kinds, "
    "withheld, checksum, is_whole, record_checksum"
)
_KNOWS_ITS_DELIMITER = f"""(instr(options, '"{CELL_DELIMITER}"') OR NOT instr(options, '"keep"'))"""
_values_of = attrgetter(*_COLUMNS.split(", "))
_UPSERT = (
    f"INSERT INTO _sources (name, model, {_COLUMNS}) VALUES ({'?, ' * len(_COLUMNS.split())}?, ?) "
    f"ON CONFLICT (name, model) DO UPDATE SET ({_COLUMNS}) = "
    f"({', '.join(f'excluded.{name}' for name in _COLUMNS.split(', '))})"
)


@dataclass(slots=True)
class PendingTexts:
    """The texts whose counts must be added to a model and taken from it.

    Each is keyed by its id, and described by a source that holds or held it.
    """

    only_adds: bool = True  # the model has no change other than new texts
    added: dict[int, Entry] = field(default_factory=dict)
    removed: dict[int, Entry] = field(default_factory=dict)
    successors: dict[int, int] = field(default_factory=dict)  # the text that replaced each text
    new_documents: dict[int, int] = field(default_factory=dict)  # how many each added text brings

    @property
    def tokens(self) -> int:
        """Return how many tokens the texts hold, whether added or removed."""
        return sum(each.sentences + each.words for each in (self.added | self.removed).values())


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
        self.names = SourceNames(transaction)
        self._store, self._connection = transaction, connection
        self._execute = connection.driver.execute
        self.models = {row.name: row.id for row in rows}  # with those that this write adds
        self._pending: dict[int, PendingTexts] = defaultdict(PendingTexts)  # of changed models
        self._released: dict[int, tuple[int, Entry]] = {}  # each text's model, and a lost source
        self._plan = transaction.plan
        self.now = present_time()

    def source(self, name: str, model: str) -> Entry | None:
        """Return the source that has a name in one model, or None if there is none."""
        if not self.names.has(name):
            return None
        condition = "s.name = ? AND s.model = ?"
        found = entries_where(self._store, condition, name, self.models.get(model))
        return found[0] if found else None

    def fingerprint(self, name: str | None, model: str, update: bool, readmit: bool) -> str:
        """Return the fingerprint that a source's file had when it was last read, or "".

        A source whose documents or delimiter aren't known has none for an `update`, so that it is
        read again. Nor has one with removed documents to `readmit`.
        """
        query = "SELECT fingerprint FROM _sources WHERE name = ? AND model = ?"
        query += f" AND NOT stand_in AND {_KNOWS_ITS_DELIMITER}" * update
        query += " AND NOT withheld" * readmit
        return str((self._execute(query, (name, self.models.get(model))).fetchone() or [""])[0])

    def note_unchanged(self, name: str, model: str) -> None:
        """Tally a source whose file is as it was, and the documents that it goes on leaving out."""
        query = "SELECT withheld FROM _sources WHERE name = ? AND model = ?"
        rows = self._execute(query, (name, self.models[model]))
        self.outcomes.update(unchanged=1, withheld=checked_row(rows, "a source's record", COUNT)[0])

    def is_import(self, entry: Entry) -> bool:
        """Return whether a source belongs to an imported model."""
        return self.models[entry.model] in self.imported

    def record(
        self,
        known: Entry | None,
        entry: Entry,
        contents: Contents,
        update: bool,
        new_documents: int | None,
    ) -> Entry:
        """Record a source of a counted model with its contents, and return it as it now stands.

        `known` is what `source` gives for it. Raise SourceError if that has another text, unless
        `update` allows replacing it. `new_documents` is how many of its documents it didn't have
        before, or None for all.
        """
        if self._model_id(entry.model) in self.imported:
            raise ModelError(
                f"the model {entry.model!r} was imported, and holds probabilities that no text can "
                f"be added to; name another with {option('model')}, and mix the two"
            )
        entry = self._record(known, entry, contents, update)
        if known and known.sha256 != entry.sha256:
            paired = 0 if new_documents is None else entry.documents - new_documents
            self.outcomes["unpaired"] += known.documents - paired
        work = self._pending.get(self.models[entry.model])
        if new_documents is not None and work and entry.text in work.added:
            work.new_documents.setdefault(entry.text, new_documents)
        return entry

    def record_import(self, entry: Entry, update: bool) -> int | None:
        """Record an imported model's only source. Return the model's id, or None if unchanged."""
        is_new = entry.model not in self.models
        model = self._model_id(entry.model)
        if not is_new and model not in self.imported:
            raise ModelError(
                f"the model {entry.model!r} holds counts; name another with {option('model')}"
            )
        self.imported.add(model)
        held = entries_where(self._store, "m.name = ?", entry.model)
        old = held[0] if held else None
        if old and old.name != entry.name:
            if not update:
                raise SourceError(
                    f"the model {entry.model!r} was imported from {old.name}; pass "
                    f"{option('update', True)} to replace it, or name another with "
                    f"{option('model')}"
                )
            self.drop(old)
        known = self.source(entry.name, entry.model)
        self._record(known, entry, SpooledContents((), (), Spool(None)), update)
        return None if old and old.sha256 == entry.sha256 else model

    def _record(self, known: Entry | None, entry: Entry, contents: Contents, update: bool) -> Entry:
        """Write a source, tally it as added, updated, unchanged or a duplicate, and return it."""
        if known and known.sha256 == entry.sha256:
            is_same = self._has_same_documents(known, entry, contents)
            if is_same or not update:
                self.outcomes["unchanged"] += 1
                return self._update_notes(known, entry, is_same)
        elif known and not update:
            raise _changed(known)
        return self.put(known, entry, contents, self.now)

    def put(self, known: Entry | None, entry: Entry, contents: Contents, at: str = "") -> Entry:
        """Write a source and its contents in place of any `known`, and return it.

        It keeps its own time of adding, unless another is given.
        """
        text = self._text_for(known, entry, contents.chunks)
        id = known.id if known else next(self._new_ids)
        checksum = DocumentTables(self._connection, id).write(contents, is_new=not known)
        at = at or entry.added_at
        entry = self._write(replace(entry, text=text, id=id, checksum=checksum, added_at=at))
        if entry.withheld or not entry.fingerprint:  # it may be only a part of what was read
            forget_removed_fields(self._store, [entry])
        return entry

    @cached_property
    def _new_ids(self) -> Iterator[int]:
        return count(last_source_id(self._connection) + 1)

    def _has_same_documents(self, known: Entry, entry: Entry, contents: Contents) -> bool:
        """Return whether a source that has the same tokens again brings nothing else new."""
        if known.stand_in or entry.stand_in:
            return known.stand_in and entry.stand_in
        old, new = StoredContents(self._store, known).wording, contents.wording
        is_same_wording = len(old) == len(new) and all(map(eq, old, new))
        return is_same_wording and known.checksum == checksum_of(contents.rows())

    def _update_notes(self, known: Entry, entry: Entry, is_same: bool) -> Entry:
        """Record how an unchanged source was read, and return it.

        Unless it `is_same` in its fields and wording too, it keeps its old fingerprint, so that a
        later update reads it again.
        """
        names = ["labelling", *(["fingerprint", "options", "withheld", "is_whole"] * is_same)]
        noted = replace(known, **{name: getattr(entry, name) for name in names})
        if noted != known:
            self._pending[self.models[known.model]].only_adds = False
            self._write(noted)
        return noted

    def take_out(self, contents: StoredContents, numbers: Array, rest: CutText) -> Entry:
        """Delete some of a source's documents, given the text that is left, and return it."""
        known = contents.source
        entry = known.with_text(rest.digest, known.documents - len(numbers))
        entry = replace(entry, withheld=known.withheld + len(numbers))
        text = self._text_for(known, entry, rest.chunks)
        self._pending[self.models[known.model]].new_documents.setdefault(text, 0)
        tables = DocumentTables(self._connection, known.id)
        checksum = tables.take_out(contents.numbered(numbers), known.checksum or 0)
        tables.write_wording(rest.wording)
        entry = self._write(replace(entry, text=text, checksum=checksum if entry.documents else 0))
        forget_removed_fields(self._store, [entry])
        return entry

    def _text_for(self, known: Entry | None, entry: Entry, chunks: Iterable[bytes]) -> int:
        """Return the id of a new or changed source's text, which is kept if the model lacks it."""
        model = self._model_id(entry.model)
        work = self._pending[model]
        is_same = known and known.sha256 == entry.sha256
        text = known.text if known and is_same else self._same_text(model, entry)
        is_emptied = entry.withheld and not entry.documents
        duplicate = text is not None and not is_emptied and self.holder(text)
        self.outcomes["updated" if known else "duplicates" if duplicate else "added"] += 1
        self._plan.add(entry.name, entry.model, "updated" if known else "added")
        work.only_adds &= not (known or text)
        text = text or self._keep(model, entry, chunks)
        if known:
            self.outcomes["removed_documents"] += max(known.documents - entry.documents, 0)
            self._released[known.text], work.successors[known.text] = (model, known), text
        return text

    def _write(self, entry: Entry) -> Entry:
        """Insert or update a source's row, and return the source."""
        self._execute(_UPSERT, (entry.name, self.models[entry.model], *_values_of(entry)))
        return entry

    def note_origin(self, name: str, path: str) -> None:
        """Record a hash of the path of a source's file, so that no output overwrites the file."""
        self._execute(
            "UPDATE _sources SET origin = :origin WHERE name = :name AND origin IS NOT :origin",
            {"name": name, "origin": origin_of(path)},
        )

    def lost_labels(
        self, name: str, labelling: str, labels: Container[str | None], update: bool
    ) -> list[Entry]:
        """Return a table's sources in the models whose labels the table no longer has.

        If there are any, raise SourceError unless `update`. Only sources with the same `labelling`
        are considered.
        """
        named = self.names.exact(name) if labelling else []
        lost = [each for each in named if each.labelling == labelling and each.model not in labels]
        if lost and not update:
            raise _changed(lost[0])
        return lost

    def drop(self, entry: Entry) -> None:
        """Delete a source. Its text stays until its counts have been taken away."""
        model = self.models[entry.model]
        delete = "DELETE FROM _sources WHERE name = ? AND model = ?"
        if self._execute(delete, (entry.name, model)).rowcount:
            self.outcomes.update(removed=1, removed_documents=entry.documents)
            self.outcomes["unpaired"] += entry.documents
            self._plan.add(entry.name, entry.model, "removed")
            DocumentTables(self._connection, entry.id).delete_all()
        self._released[entry.text] = model, entry
        self._pending[model].only_adds = False

    def pending(self) -> dict[int, PendingTexts]:
        """Return the texts to count and uncount for each model whose sources changed, by its id.

        Call it once, after the last change.
        """
        for text, (model, entry) in self._released.items():
            if not self.holder(text):
                work = self._pending[model]
                if work.added.pop(text, None):  # it was never counted
                    self.discard(text)
                else:
                    work.removed[text] = entry
        if self._released:
            self._require_mixed_models()
        return dict(sorted(self._pending.items()))

    def _require_mixed_models(self) -> None:
        """Raise ModelError if a model of a saved mixture has lost its last source."""
        query = "SELECT 1 FROM _sources WHERE model = ? LIMIT 1"
        for mixture, weights in read_mixtures(self._connection).items():
            for name in weights:
                if not self._execute(query, [self.models.get(name)]).fetchall():
                    raise ModelError(
                        f"the model {name!r} is part of the mixture {mixture!r}, so it must keep a "
                        f"source; first remove {option('model', mixture)} {option('all', True)}"
                    )

    def report(self, sentences: int, words: int) -> Changes:
        """Return a summary of what the transaction changed, given how much it newly counted."""
        documents: Counter[str] = Counter()
        for work in self._pending.values():
            for text, entry in work.added.items():
                if (new := work.new_documents.get(text)) != 0:
                    documents[entry.model] += new or entry.documents
        return Changes(
            **{name: self.outcomes[name] for name in (*OUTCOMES, "removed_documents", "withheld")},
            sentences=sentences,
            words=words,
            documents=dict(sorted(documents.items())),
            planned=self._plan.sources() if self._plan.dry_run else None,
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

    def free_name(self, name: str) -> None:
        """Let a new model take the name of one that has just lost its sources and parameters."""
        rename = "UPDATE _models SET name = char(0) || id WHERE id = ?"
        self._execute(rename, [self.models.pop(name)])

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
            if name in read_mixtures(self._connection):
                raise ModelError(
                    f"{name!r} is a saved mixture, and can hold no text; name one of its models "
                    f"with {option('model')}, or a new one"
                )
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


def _changed(entry: Entry) -> SourceError:
    """Return the error for a source that has changed while `update` was not given."""
    return SourceError(
        f"{entry.name} has changed since it was added to the model {entry.model!r}, so nothing "
        f"was written; pass {option('update', True)} to replace the old text"
    )
