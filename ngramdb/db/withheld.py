"""The record of removed documents, which outlives their sources. It holds only hashes."""

import hashlib
import json
import secrets
import zlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.db.damage import COUNT, checked_rows, damaged
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import OpenStore, StoredContents, entries
from ngramdb.documents.identity import TextSample, sampled, text_hashes

_ROWS_AT_ONCE = 50_000


class Marks(NamedTuple):
    """What is known of some removed documents, with a value in each array for each mark.

    Marks that are to be recorded may have one number for a whole column.
    """

    text: Array  # one of its `text_hashes`
    fields: Array  # its `plain_field_hashes`
    source: Any  # the `name_hash` of a source that it was removed from, or kept out of
    removal: Any  # an id that it shares with those which left that source at the same time
    is_direct: Any  # 1 if it was removed from that source, and 0 if it was only kept out

    def where(self, chosen: Array) -> "Marks":
        """Return the marks that a mask or some indices pick."""
        return Marks(*(column[chosen] for column in self))


def name_hash(name: str) -> int:
    """Return the number that stands for a source's name, which may be a person's."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little", signed=True)


def new_removal() -> int:
    """Return an id that no removal in any store has."""
    return secrets.randbits(63)


class WithheldTables:
    """The marks of a store's removed documents, and samples of the sources that they were in."""

    def __init__(self, store: OpenStore) -> None:
        self._driver = store.connection.driver

    def exist(self) -> bool:
        """Return whether any document is being kept out."""
        return self._any("SELECT 1 FROM _withheld")

    def has_source(self, source: int) -> bool:
        """Return whether any document was removed from the source that has a name's hash."""
        return self._any("SELECT 1 FROM _withheld WHERE source = ?", source)

    def has_text(self, texts: Array) -> bool:
        """Return whether any of a few text hashes is a removed document's."""
        query = "SELECT 1 FROM json_each(?) CROSS JOIN _withheld ON text = value"
        return self._any(query, json.dumps(texts.tolist()))

    def _any(self, query: str, *arguments: object) -> bool:
        return bool(self._driver.execute(f"{query} LIMIT 1", arguments).fetchall())

    def marks(self) -> Marks:
        """Return all the marks, in order of their text hashes."""
        rows = self._driver.execute("SELECT * FROM _withheld ORDER BY text")
        try:
            return Marks(*np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 5).T.copy())
        except (TypeError, ValueError):
            raise damaged("the hash of a removed document is no number") from None

    def removals(self) -> Array:
        """Return the ids of the removals that the store knows of."""
        return np.unique(self.marks().removal)

    def add(self, marks: Marks, only_new: bool = False) -> None:
        """Record some marks or, with `only_new`, those that no other removal has left already."""
        known = "SELECT 1 FROM _withheld WHERE (text, fields, source) = (:text, :fields, :source)"
        self._run(
            "INSERT OR IGNORE INTO _withheld SELECT :text, :fields, :source, :removal, :is_direct"
            + (f" WHERE NOT EXISTS ({known})" if only_new else ""),
            marks,
        )

    def forget(self, marks: Marks) -> None:
        """Delete some marks, and the samples of any source that is left without one."""
        self._run(
            "DELETE FROM _withheld "
            "WHERE (text, fields, source, removal) = (:text, :fields, :source, :removal)",
            marks,
        )
        self._driver.executemany(
            "DELETE FROM _samples WHERE source = ? "
            "AND NOT EXISTS (SELECT 1 FROM _withheld w WHERE w.source = _samples.source)",
            np.unique(marks.source)[:, None].tolist(),
        )

    def read_shortened_again(self) -> None:
        """Make the next update read each file that had documents left out, even if unchanged."""
        self._driver.execute("UPDATE _sources SET fingerprint = '' WHERE withheld")

    def _run(self, statement: str, marks: Marks) -> None:
        """Run a statement for each mark, in the table's order."""
        rows = np.column_stack(np.broadcast_arrays(*marks))
        rows = rows[rows[:, 0].argsort()]
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE].tolist()
            self._driver.executemany(
                statement, (dict(zip(Marks._fields, row, strict=True)) for row in some)
            )

    def samples(self, source: int | None = None) -> dict[int, list[TextSample]]:
        """Return the samples of one source or of all, by the hash of its name."""
        query = "SELECT * FROM _samples" + ("" if source is None else f" WHERE source = {source}")
        rows = checked_rows(self._driver.execute(query), "a sample", int, int, COUNT, bytes)
        found = defaultdict(list)
        for owner, checksum, documents, texts in rows:
            if zlib.crc32(texts) != checksum:
                raise damaged("the sample of a source doesn't match its checksum")
            found[owner].append(TextSample(np.frombuffer(texts, "<i8"), documents))
        return found

    def add_samples(self, source: int, samples: Iterable[TextSample]) -> None:
        """Record samples of a source, unless it has them already."""
        for sample in samples:
            texts = sample.texts.astype("<i8").tobytes()
            row = source, zlib.crc32(texts), sample.documents, texts
            self._driver.execute("INSERT OR IGNORE INTO _samples VALUES (?, ?, ?, ?)", row)

    def copy_from(self, other: Snapshot, salt: int = 0) -> None:
        """Record another store's marks and samples.

        With a `salt` its removals get new ids, since this store may hold documents that they bar.
        """
        marks = WithheldTables(other).marks()
        self.add(marks._replace(removal=marks.removal ^ salt), only_new=bool(salt))
        self.copy_samples(other)

    def copy_samples(self, other: Snapshot) -> None:
        """Record another store's samples, and make those that its format had no place for."""
        theirs = WithheldTables(other)
        samples = theirs.samples()
        for source, own in samples.items():
            self.add_samples(source, own)
        if other.is_outdated and theirs.exist():
            query = "SELECT text FROM _withheld WHERE source = ?"
            file_key = attrgetter("file_key")
            for (name, *_), sources in groupby(sorted(entries(other), key=file_key), file_key):
                source = name_hash(name)
                if removed := [text for (text,) in other.driver.execute(query, [source])]:
                    parts = (StoredContents(other, each) for each in sources)
                    held = (text_hashes(part, None, other.settings)[-1] for part in parts)
                    texts = np.unique(np.concatenate([removed, *held]))
                    self.add_samples(source, [TextSample(texts[sampled(len(texts))], len(texts))])
