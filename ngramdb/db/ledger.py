"""The record of which source names hold which texts in which models.

The counts follow from this record alone.
"""

import hashlib
import os
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, islice
from operator import attrgetter, eq
from typing import NamedTuple

from ngramdb._util.arrays import Array
from ngramdb._util.spool import Spool
from ngramdb.db.bulk import insert_rows
from ngramdb.db.damage import ID, checked_row, checked_rows
from ngramdb.db.log import present_time
from ngramdb.db.models import read_mixtures
from ngramdb.db.sources import (
    Entry,
    StoredContents,
    delete_documents,
    entries,
    entries_where,
    forget_removed_fields,
    insert_documents,
)
from ngramdb.db.transaction import Transaction
from ngramdb.documents.contents import Contents, SpooledContents, checksum_of
from ngramdb.documents.texts import wording_hash
from ngramdb.errors import DamageError, ModelError, SourceError, option
from ngramdb.files.input_file import slashed
from ngramdb.results import OUTCOMES, Changes
from ngramdb.text.vocabulary import last_with_prefix

_COLUMNS = (
    "name", "id", "text", "documents", "fingerprint", "labelling", "added_at", "stand_in",
    "options", "field_kinds", "withheld", "is_whole", "checksum", "record_checksum", "model",
)  # fmt: skip
_VALUES = attrgetter(*_COLUMNS[:-1])
_WRITE_SOURCES = (
    f"INSERT INTO _sources ({', '.join(_COLUMNS)}) {{}} ON CONFLICT DO UPDATE SET "
    + ", ".join(f"{name} = excluded.{name}" for name in _COLUMNS)
)


class Change(NamedTuple):
    """A source to record, in place of the `known` one of its name and model, if there is one."""

    known: Entry | None
    entry: Entry
    contents: Contents
    update: bool = True  # it may replace another text
    new_documents: int | None = None  # how many of its documents are new, or None for all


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


class Ledger:
    """An editor of a store's sources for one transaction, which tracks the texts to count.

    Attributes:
        models: Each model's id by its name, with those that this write adds.
        imported: The ids of the imported models.
    """

    def __init__(self, transaction: Transaction) -> None:
        rows = transaction.before.models.values() if transaction.before else []
        self.transaction, self.now, self.outcomes = transaction, present_time(), Counter[str]()
        self.models = {row.name: row.id for row in rows}
        self.imported = {row.id for row in rows if row.imported_order}
        self._driver = transaction.connection.driver
        self._pending: dict[int, PendingTexts] = defaultdict(PendingTexts)  # of changed models
        self._released: dict[int, tuple[int, Entry]] = {}  # each text's model, and a lost source
        self._holders: dict[int, int] = {}  # how many sources hold each text that was touched
        self._shared: dict[tuple[int, str], int] = {}  # the new shared texts, by model and hash
        self._found: dict[object, list[Entry]] = {}  # by what was sought, until a source changes
        last = self._driver.execute(
            "SELECT coalesce(max(id), 0), (SELECT coalesce(max(id), 0) FROM _texts) FROM _sources"
        )
        ids = checked_row(last, "the ids of the sources", range(ID.stop), range(ID.stop))
        self._source_ids, self._text_ids = (count(id + 1) for id in ids)

    def named(self, names: Iterable[str]) -> dict[str, list[Entry]]:
        """Return the sources that have each of some names."""
        found, rest = defaultdict(list), iter(names)
        while some := list(islice(rest, 500)):
            condition = f"s.name IN ({','.join('?' * len(some))})"
            for source in entries_where(self.transaction, condition, *some):
                found[source.name].append(source)
        return found

    def spelled_alike(self, name: str, prefix: bool) -> list[Entry]:
        """Return the sources that have a name or a prefix, taking a backslash for a slash.

        Windows writes paths with backslashes, and its stores are used on other systems too.
        """
        if (name, prefix) not in self._found:
            plain = (
                e for e in entries(self.transaction, slashed(name), prefix) if "\\" not in e.name
            )
            self._found[name, prefix] = [*plain, *self.backslashed(name, prefix)]
        return self._found[name, prefix]

    def backslashed(self, name: str, prefix: bool) -> list[Entry]:
        """Return only those sources of `spelled_alike` that have a backslash in their name."""

        def key(source: Entry) -> str:
            return slashed(source.name)

        if "\\" not in self._found:
            found = entries_where(self.transaction, "instr(s.name, ?)", "\\")
            self._found["\\"] = sorted(found, key=key)
        name, odd = slashed(name), self._found["\\"]
        stop = bisect_right(odd, last_with_prefix(name) if prefix else name, key=key)
        return odd[bisect_left(odd, name, key=key) : stop]

    def is_import(self, source: Entry) -> bool:
        """Return whether a source belongs to an imported model."""
        return self.models.get(source.model) in self.imported

    def record(self, changes: Sequence[Change]) -> None:
        """Record some sources of counted models, of which no two have one name and model.

        Raise SourceError for one that would replace another text, unless it may `update`.
        """
        for change in changes if self.imported else ():
            if self.is_import(change.entry):
                raise ModelError(
                    f"the model {change.entry.model!r} was imported, and holds probabilities that "
                    f"no text can be added to; name another with {option('model')}, and mix the two"
                )
        self.put(list(filter(self._is_news, changes)), self.now)

    def record_import(self, entry: Entry, update: bool) -> int | None:
        """Record an imported model's only source. Return the model's id, or None if unchanged."""
        if entry.model in self.models and not self.is_import(entry):
            raise ModelError(
                f"the model {entry.model!r} holds counts; name another with {option('model')}"
            )
        self.imported.add(model := self._model_id(entry.model))
        known = old = next(iter(entries_where(self.transaction, "s.model = ?", model)), None)
        if old and old.name != entry.name:
            if not update:
                raise SourceError(
                    f"the model {entry.model!r} was imported from {old.name}; pass "
                    f"{option('update', True)} to replace it, or name another with "
                    f"{option('model')}"
                )
            self.drop(old)
            known = None
        change = Change(known, entry, SpooledContents((), (), Spool(None)), update)
        self.put([change] * self._is_news(change), self.now)
        return None if old and old.sha256 == entry.sha256 else model

    def _is_news(self, change: Change) -> bool:
        """Return whether a source has to be written. If not, note how it was read this time."""
        known, entry = change.known, change.entry
        if not known:
            return True
        if known.sha256 != entry.sha256:
            if not change.update:
                raise _changed(known)
            paired = 0 if change.new_documents is None else entry.documents - change.new_documents
            self.outcomes["unpaired"] += known.documents - paired
            return True
        is_same = self._has_same_documents(known, entry, change.contents)
        if change.update and not is_same:
            return True
        # Where only the tokens are the same, the old fingerprint makes an update read it again.
        names = ["labelling", *(["fingerprint", "options", "withheld", "is_whole"] * is_same)]
        if (noted := known._replace(**{name: getattr(entry, name) for name in names})) != known:
            self._write([noted])
        self.outcomes["unchanged"] += 1
        return False

    def _has_same_documents(self, known: Entry, entry: Entry, new: Contents) -> bool:
        """Return whether a source that has the same tokens again brings nothing else new."""
        if known.stand_in or entry.stand_in:
            return known.stand_in and entry.stand_in
        if known.checksum != checksum_of(new.rows()):
            return False
        old = StoredContents(self.transaction, known)
        if len(old.wording) == len(new.wording) and all(map(eq, old.wording, new.wording)):
            return True
        with suppress(DamageError):  # which writing the source again mends
            return wording_hash(old) == wording_hash(new)  # it may only be cut at other places
        return False

    def put(self, changes: Sequence[Change], at: str = "") -> None:
        """Write some sources and their contents. Each keeps its time, unless another is given."""
        if not changes:
            return
        texts = self._hold_texts(changes)
        ids = [each.known.id if each.known else next(self._source_ids) for each in changes]
        contents = {id: each.contents for id, each in zip(ids, changes, strict=True)}
        for known in filter(None, (each.known for each in changes)):
            self._driver.execute("DELETE FROM _documents WHERE source = ?", [known.id])
            self._cut_wording(known.id, len(contents[known.id].wording))
        checksums = insert_documents(self.transaction.connection, contents)
        self._write_wording(contents)
        written = [
            each.entry._replace(text=text, id=id, checksum=sum, added_at=at or each.entry.added_at)
            for each, text, id, sum in zip(changes, texts, ids, checksums, strict=True)
        ]
        self._write(written)
        partial = [each for each in written if each.withheld or not each.fingerprint]
        forget_removed_fields(self.transaction, partial)

    def take_out(self, old: StoredContents, numbers: Array, entry: Entry, rest: Contents) -> None:
        """Delete some of a source's documents, given its entry and its text without them."""
        (text,) = self._hold_texts([Change(old.source, entry, rest, new_documents=0)])
        checksum = delete_documents(old, self.transaction.connection, numbers)
        self._cut_wording(entry.id, len(rest.wording))
        self._write_wording({entry.id: rest})
        self._write([entry._replace(text=text, checksum=checksum if entry.documents else 0)])
        forget_removed_fields(self.transaction, [entry])

    def _hold_texts(self, changes: Sequence[Change]) -> list[int]:
        """Tally some new or changed sources, keep the texts that are new, and return their ids."""
        ids, rows, chunks = [], [], {}
        for known, entry, contents, _, new_documents in changes:
            work = self._pending[model := self._model_id(entry.model)]
            is_same = known and known.sha256 == entry.sha256
            text = known.text if known and is_same else self._same_text(model, entry)
            work.only_adds &= not (known or text)
            if not text:
                text = next(self._text_ids)
                rows.append((text, model, entry.sha256, entry.shared, entry.sentences, entry.words))
                work.added[text], chunks[text], self._holders[text] = entry, contents.chunks, 0
                if entry.shared:
                    self._shared[model, entry.sha256] = text
            is_duplicate = self._hold(text, 1) > 1 and (entry.documents or not entry.withheld)
            self.outcomes["updated" if known else "duplicates" if is_duplicate else "added"] += 1
            held = known.documents if known else 0
            came = entry.documents * (not is_same) if new_documents is None else new_documents
            came = max(came, entry.documents - held)  # even if they came from another source
            change = "updated" if known else "added"
            self.transaction.plan.add(*entry.key, change, came, held + came - entry.documents)
            if new_documents is not None:
                work.new_documents.setdefault(text, new_documents)
            if known:
                self.outcomes["removed_documents"] += max(known.documents - entry.documents, 0)
                self._release(known)
                work.successors[known.text] = text
            ids.append(text)
        insert_rows(self._driver, "INSERT INTO _texts {}", rows)
        insert_rows(
            self._driver,
            "INSERT INTO _chunks {}",
            ((text, *each) for text, own in chunks.items() for each in enumerate(own)),
        )
        return ids

    def _same_text(self, model: int, entry: Entry) -> int | None:
        """Return the id of a text of the model that a source can share, or None."""
        text = self._shared.get((model, entry.sha256)) if entry.shared else None
        if text or not (entry.shared and self.transaction.before):
            return text
        query = "SELECT id FROM _texts WHERE model = ? AND sha256 = ? AND shared LIMIT 1"
        return next((id for (id,) in self._driver.execute(query, (model, entry.sha256))), None)

    def _hold(self, text: int, change: int) -> int:
        """Change the number of sources that hold a text, before their rows do, and return it."""
        if text not in self._holders:
            query = "SELECT count(*) FROM _sources WHERE text = ?"
            (self._holders[text],) = self._driver.execute(query, [text]).fetchone()
        self._holders[text] += change
        return self._holders[text]

    def _release(self, source: Entry) -> None:
        """Note that a source no longer holds its text."""
        self._hold(source.text, -1)
        self._released[source.text] = self.models[source.model], source

    def _write_wording(self, contents: dict[int, Contents]) -> None:
        """Write the pieces of wording that differ, given the contents of each source by its id."""
        insert_rows(
            self._driver,
            "INSERT INTO _wording {} "
            "ON CONFLICT DO UPDATE SET data = excluded.data WHERE data != excluded.data",
            ((id, *each) for id, own in contents.items() for each in enumerate(own.wording)),
        )

    def _cut_wording(self, source: int, pieces: int) -> None:
        """Delete a source's wording, but for its first pieces."""
        delete = "DELETE FROM _wording WHERE source = ? AND position >= ?"
        self._driver.execute(delete, (source, pieces))

    def _write(self, sources: list[Entry]) -> None:
        """Write some sources' rows. Each keeps the origin that it has."""
        self._found.clear()
        rows = [(*_VALUES(each), self.models[each.model]) for each in sources]
        insert_rows(self._driver, _WRITE_SOURCES, rows)

    def note_origins(self, files: Iterable[tuple[str | None, str]]) -> None:
        """Record a hash of the path of each named file, so that no output overwrites the file."""
        self._driver.executemany(
            "UPDATE _sources SET origin = :origin WHERE name = :name AND origin IS NOT :origin",
            [{"name": n, "origin": origin_of(path)} for n, path in files if n and n != path],
        )

    def drop_lost_labels(
        self, sources: list[Entry], labelling: str, labels: Container[str], update: bool
    ) -> None:
        """Drop those of a table's sources whose labels it no longer has, if it may `update`."""
        for source in sources:
            if labelling and source.labelling == labelling and source.model not in labels:
                if not update:
                    raise _changed(source)
                self.drop(source)

    def drop(self, source: Entry) -> None:
        """Delete a source, if it is still there. Its text stays until it has been uncounted."""
        if self.transaction.plan.changes.get(source.key) == "removed":
            return
        self._release(source)
        self._found.clear()
        self._pending[self.models[source.model]].only_adds = False
        self.outcomes.update(removed=1, removed_documents=source.documents)
        self.outcomes["unpaired"] += source.documents
        self.transaction.plan.add(*source.key, "removed", 0, source.documents)
        self._driver.execute("DELETE FROM _sources WHERE id = ?", [source.id])
        self._driver.execute("DELETE FROM _documents WHERE source = ?", [source.id])
        self._cut_wording(source.id, 0)

    def pending(self) -> dict[int, PendingTexts]:
        """Return the texts to count and uncount for each model whose sources changed, by its id.

        Call it once, after the last change.
        """
        for text, (model, source) in self._released.items():
            if not self._holders[text]:
                work = self._pending[model]
                if work.added.pop(text, None):  # it was never counted
                    self.discard(text)
                else:
                    work.removed[text] = source
        if self._released:
            self._require_mixed_models()
        return dict(sorted(self._pending.items()))

    def _require_mixed_models(self) -> None:
        """Raise ModelError if a model of a saved mixture has lost its last source."""
        query = "SELECT 1 FROM _sources WHERE model = ? LIMIT 1"
        for mixture, weights in read_mixtures(self.transaction.connection).items():
            for name in weights:
                if not self._driver.execute(query, [self.models.get(name)]).fetchall():
                    raise ModelError(
                        f"the model {name!r} is part of the mixture {mixture!r}, so it must keep a "
                        f"source; first remove {option('model', mixture)} {option('all', True)}"
                    )

    def report(self, sentences: int, words: int) -> Changes:
        """Return a summary of what the transaction changed, given how much it newly counted."""
        documents, plan = Counter[str](), self.transaction.plan
        for work in self._pending.values():
            for text, entry in work.added.items():
                if (new := work.new_documents.get(text)) != 0:
                    documents[entry.model] += new or entry.documents
        figures = *OUTCOMES, "removed_documents", "withheld", "wrapped"
        return Changes(
            **{name: self.outcomes[name] for name in figures},
            sentences=sentences,
            words=words,
            documents=dict(sorted(documents.items())),
            planned=plan.sources() if plan.dry_run else None,
        )

    def holder(self, text: int) -> str | None:
        """Return the name of one of the sources that hold a text, or None if none does."""
        rows = self._driver.execute("SELECT name FROM _sources WHERE text = ? LIMIT 1", [text])
        return next((name for (name,) in checked_rows(rows, "a source's record", str)), None)

    def discard(self, text: int) -> None:
        """Delete a kept text and its chunks. No source may still hold it."""
        self._driver.execute("DELETE FROM _chunks WHERE text = ?", [text])
        self._driver.execute("DELETE FROM _texts WHERE id = ?", [text])

    def drop_parameters(self, name: str) -> None:
        """Delete all the tuned parameters of the model with this name."""
        self._pending[self.models[name]].only_adds = False
        self._driver.execute("DELETE FROM _parameters WHERE model = ?", [self.models[name]])

    def free_name(self, name: str) -> None:
        """Let a new model take the name of one that has just lost its sources and parameters."""
        rename = "UPDATE _models SET name = char(0) || id WHERE id = ?"
        self._driver.execute(rename, [self.models.pop(name)])

    def forget_if_unused(self, model: int) -> None:
        """Delete a model if it has neither a text nor tuned parameters."""
        self._driver.execute(
            "DELETE FROM _models WHERE id = :model AND NOT EXISTS (SELECT 1 FROM _texts "
            "WHERE model = :model UNION ALL SELECT 1 FROM _parameters WHERE model = :model)",
            {"model": model},
        )

    def _model_id(self, name: str) -> int:
        """Return the id of the model with this name, creating the model if it is new."""
        if name not in self.models:
            if name in read_mixtures(self.transaction.connection):
                raise ModelError(
                    f"{name!r} is a saved mixture, and can hold no text; name one of its models "
                    f"with {option('model')}, or a new one"
                )
            insert = "INSERT INTO _models VALUES (NULL, ?, 0, 0, 0, 0, 0)"
            self.models[name] = self._driver.execute(insert, [name]).lastrowid or 0
        return self.models[name]


def origin_of(path: str) -> str:
    """Return a hash of a file's real path, which identifies the file without revealing the path."""
    return hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:16]


def _changed(source: Entry) -> SourceError:
    """Return the error for a source that has changed while `update` was not given."""
    return SourceError(
        f"{source.name} has changed since it was added to the model {source.model!r}, so nothing "
        f"was written; pass {option('update', True)} to replace the old text"
    )
