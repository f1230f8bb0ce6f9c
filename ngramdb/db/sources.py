"""A store's sources, with their kept text, documents and wording."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property, lru_cache
from itertools import islice, repeat
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.threads import batches
from ngramdb.db.bulk import insert, integers
from ngramdb.db.connection import Connection
from ngramdb.db.damage import (
    COUNT,
    ID,
    checked_object,
    checked_row,
    checked_rows,
    checksum,
    damaged,
)
from ngramdb.documents.contents import NO_FIELDS, Contents, DocumentRows, Layout
from ngramdb.documents.fields import dumped_kinds
from ngramdb.files.input_file import split_extension
from ngramdb.results import Source
from ngramdb.text.chunks import Chunk, TextDigest
from ngramdb.text.vocabulary import last_with_prefix

_RECORD = "a source's record"
_TYPED = ".json", ".jsonl", ".ndjson", ".parquet"  # formats that have numbers of their own
_FIRST_FIGURES, _MOST_FIGURES = 1 << 10, 1 << 17  # documents in a block
_FIRST_ROWS, _MOST_ROWS = 64, 4096  # the same, with their fields
_FIELDS_CHARS_AT_ONCE = 4_000_000

# The notes that a source keeps among its options, and that are not listed with them.
TABLE_PATH = "fields_path"  # the way from its folder to its side table
CELL_DELIMITER = "cell_delimiter"  # of the table that gave its fields; "" if that had none
DEPTH = "depth"  # how many levels its file lay below the folder that was given
HAS_PARTS = "has_parts"  # its rows join several texts, which `overlap` must know
FOUND_SPLIT = "found_split"  # what `auto` came to, or "auto" if that may differ by document
READ_AS = "read_as"  # its format, if earlier versions would have read the file as plain text
NOTES = TABLE_PATH, CELL_DELIMITER, DEPTH, HAS_PARTS, FOUND_SPLIT, READ_AS


class OpenStore(Protocol):
    """A snapshot or a transaction."""

    connection: Connection


class Entry(NamedTuple):
    """One source in one model: its name, its text's hash and size, and how it was read.

    Attributes:
        shared: Whether it counts only once if the model already has the same text.
        stand_in: Whether one row stands in for all its documents, which an older format lost.
        options, field_kinds: JSON objects.
        withheld: How many documents of its file are left out.
        is_whole: Whether its file is one document, and not a table of them.
        text, added_at, id, checksum: What the ledger gives it.
    """

    name: str
    model: str = ""
    sha256: str = ""
    shared: bool = False
    sentences: int = 0
    words: int = 0
    documents: int = 0
    fingerprint: str = ""
    labelling: str = ""
    stand_in: bool = False
    options: str = "{}"
    field_kinds: str = "{}"
    withheld: int = 0
    is_whole: bool = False
    id: int = 0
    checksum: int | None = None
    text: int = 0
    added_at: str = ""

    @property
    def key(self) -> tuple[str, str]:
        """Return its name and model, which no other source of its store has."""
        return self.name, self.model

    @property
    def file_key(self) -> tuple[str, str, str]:
        """Return a key that the sources share which were read from one file together.

        Without labels, each model may have another version of the file.
        """
        return self.name, self.labelling, "" if self.labelling else self.model

    @property
    def rows(self) -> int:
        """Return how many rows the source has in the view `documents`."""
        return min(self.documents, 1) if self.stand_in else self.documents

    @property
    def record_checksum(self) -> int:
        """Return a checksum of the parts of its record that nothing else in the store confirms."""
        return checksum(self.name, self.model, self.added_at, self.labelling, self.options)

    def with_text(self, digest: TextDigest, **others: Any) -> "Entry":
        """Return the source with the hash and size of another text, and any other changes."""
        return self._replace(
            sha256=digest.sha256, sentences=digest.sentences, words=digest.words, **others
        )

    @property
    def read_with(self) -> Mapping[str, Any]:
        """Return the options that the source was read with, where they differ from the defaults."""
        return _parsed_options(self.options)

    @property
    def cell_delimiter(self) -> str | None:
        """Return the delimiter of its fields' table, "" if it has none, or None if unknown."""
        options = self.read_with
        tables = [options.get("fields"), self.name if "keep" in options else None]
        is_typed = all(split_extension(str(each))[1] in _TYPED for each in tables if each)
        return cast(str | None, options.get(CELL_DELIMITER, "" if is_typed else None))

    @property
    def split(self) -> str:
        """Return how the source's text was split into sentences."""
        return str(self.read_with.get("split") or self.read_with.get(FOUND_SPLIT, "lines"))

    @property
    def split_option(self) -> str:
        """Return the `split` that it was read under. A source that records none has `lines`."""
        return "auto" if FOUND_SPLIT in self.read_with else self.split


@lru_cache(64)  # most sources have the same ones
def _parsed_options(text: str) -> Mapping[str, Any]:
    return checked_object(text, _RECORD)


def entries_where(store: OpenStore, condition: str, *arguments: object) -> list[Entry]:
    """Return the sources that meet an SQL condition, in which `s` is a source and `m` its model."""
    rows = store.connection.driver.execute(
        "SELECT s.name, m.name, sha256, shared, t.sentences, words, s.documents, fingerprint, "
        "labelling, stand_in, options, field_kinds, withheld, is_whole, s.id, checksum, t.id, "
        "added_at "
        "FROM _sources s JOIN _models m NOT INDEXED ON m.id = s.model "
        f"JOIN _texts t ON t.id = s.text WHERE {condition} ORDER BY s.name, m.name",
        arguments,
    )
    earlier = str, str, str, int, COUNT, COUNT, COUNT, str, str
    columns = *earlier, int, str, str, COUNT, int, ID, int | None, ID, str
    return [Entry(*row) for row in checked_rows(rows, _RECORD, *columns)]


def entries(store: OpenStore, name: str = "", prefix: bool = True) -> list[Entry]:
    """Return the sources whose names start with `name` or, unless `prefix`, are `name`."""
    last = last_with_prefix(name) if prefix else name
    return entries_where(store, "s.name BETWEEN ? AND ?", name, last)


def sources_checksum(store: OpenStore, model: int, ids: range, earlier: int = 0) -> int:
    """Return a number that changes if any of a model's sources with some ids changes or goes.

    With the number for the `earlier` ids, it returns that for both ranges together.
    """
    query = (
        "SELECT group_concat(id || checksum || fingerprint || added_at, '') FROM _sources "
        "WHERE model = ? AND id >= ? AND id < ?"
    )
    (listed,) = store.connection.driver.execute(query, (model, ids.start, ids.stop)).fetchone()
    return zlib.crc32(str(listed or "").encode(), earlier)


def field_kinds(text: str) -> dict[str, list[str]]:
    """Parse a source's `field_kinds`, or raise DamageError."""
    kinds = checked_object(text, _RECORD)
    for each in kinds.values():
        if not (isinstance(each, list) and all(isinstance(kind, str) for kind in each)):
            raise damaged(f"the value {json.dumps(each):.40} makes no sense in {_RECORD}")
    return kinds


def list_sources(store: OpenStore, model: str | None) -> list[Source]:
    """Return the sources of one model, or of all if it is None, in order of model and name."""
    found = entries_where(store, "coalesce(m.name = ?, true)", model)
    first_names = {entry.text: entry.name for entry in reversed(found)}
    return [
        Source(
            entry.name,
            entry.model,
            entry.documents,
            entry.sentences,
            entry.words,
            entry.sha256,
            entry.added_at,
            {k: v for k, v in checked_object(entry.options, _RECORD).items() if k not in NOTES},
            first_names[entry.text]
            if entry.documents and first_names[entry.text] != entry.name
            else None,
            entry.split,
        )
        for entry in sorted(found, key=lambda entry: entry.model)
    ]


def texts_of(connection: Connection, model: int) -> list[tuple[int, str, int, int]]:
    """Return the id, hash, number of sentences and number of words of each of a model's texts."""
    query = "SELECT id, sha256, sentences, words FROM _texts WHERE model = ?"
    rows = connection.driver.execute(query, [model])
    return checked_rows(rows, "a text's record", ID, str, COUNT, COUNT)


class StoredBlobs(Sequence[bytes]):
    """The packed chunks of one text or the wording of one source, each fetched when it is used.

    No cursor stays open, to hold a lock if the caller stops early.
    """

    def __init__(self, connection: Connection, rows: str, owner: int) -> None:
        """`rows` is the SQL after FROM that selects them, with a parameter for their `owner`."""
        self._execute, self._rows, self._owner = connection.driver.execute, rows, owner

    def __len__(self) -> int:
        return int(self._execute(f"SELECT count(*) FROM {self._rows}", [self._owner]).fetchone()[0])

    def __getitem__(self, position: Any) -> Any:
        query = f"SELECT data FROM {self._rows} AND position = ?"
        rows = self._execute(query, (self._owner, position))
        return checked_row(rows, "a piece of kept text", bytes)[0]

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self)))


def kept_chunks(connection: Connection, text: int) -> StoredBlobs:
    """Return a text's chunks, still packed."""
    return StoredBlobs(connection, "_chunks WHERE text = ?", text)


def unpacked(connection: Connection, texts: Iterable[int]) -> Iterator[Chunk]:
    """Yield the chunks of some texts, one text after another. Short texts are fetched together."""
    rest = iter(texts)
    while some := list(islice(rest, 500)):
        rows = connection.driver.execute(
            "SELECT text, data FROM json_each(?) CROSS JOIN _chunks ON text = value "
            "WHERE position = 0 AND length(data) < 4000 "
            "AND NOT EXISTS (SELECT 1 FROM _chunks WHERE text = value AND position > 0)",
            [json.dumps(some)],
        )
        short = dict(rows.fetchall())
        for text in some:
            blobs = [short[text]] if text in short else kept_chunks(connection, text)
            yield from map(Chunk.unpack, blobs)


class KeptText(NamedTuple):
    """What identifies a kept text, even beside an earlier one that had the same id."""

    id: int
    sha256: str
    chunk_sizes: str

    @property
    def chunks(self) -> int:
        return self.chunk_sizes.count(",") + bool(self.chunk_sizes)


def kept_texts(connection: Connection) -> dict[int, KeptText]:
    """Return every kept text, by its id."""
    rows = connection.driver.execute(
        "SELECT id, sha256, "
        "(SELECT coalesce(group_concat(length(data)), '') FROM _chunks WHERE text = t.id) "
        "FROM _texts t"
    )
    return {row[0]: KeptText(*row) for row in checked_rows(rows, "a text's record", ID, str, str)}


class StoredContents(Contents):
    """The contents of a source in a store."""

    def __init__(self, store: OpenStore, source: Entry) -> None:
        self.source, self._execute = source, store.connection.driver.execute
        self.chunks = kept_chunks(store.connection, source.text)
        self.wording = StoredBlobs(store.connection, "_wording WHERE source = ?", source.id)

    def rows(self) -> Iterator[DocumentRows]:
        last, limit = 0, _FIRST_ROWS
        while rows := self._fetch("number > ?", last, limit):
            yield rows
            if len(rows) < limit:
                return
            last, limit = int(rows.numbers[-1]), _next_limit(rows)

    def numbered(self, numbers: Array) -> Iterator[DocumentRows]:
        """Yield the documents that have some sorted, distinct numbers, a few at a time."""
        start, limit = 0, _FIRST_ROWS
        while listed := numbers[start : start + limit].tolist():
            rows = self._fetch("number IN (SELECT value FROM json_each(?))", json.dumps(listed))
            if rows.numbers.tolist() != listed:
                raise self.misfit()
            yield rows
            start, limit = start + limit, _next_limit(rows)

    def _fetch(self, condition: str, argument: object, limit: int = -1) -> DocumentRows:
        """Return the first documents that meet an SQL condition, which has one parameter."""
        cursor = self._execute(
            "SELECT number, sentences, words, size, line, fields, added_at FROM _documents "
            f"WHERE source = ? AND {condition} ORDER BY number LIMIT ?",
            (self.source.id, argument, limit),
        )
        with closing(cursor):  # a half-read one would hold its lock
            *figures, fields, added_at = list(zip(*cursor, strict=True)) or [()] * 7
        matrix = np.array(figures, None if fields else np.int64)
        is_count = matrix.dtype.kind == "i" and ((matrix >= 0) & (matrix < COUNT.stop)).all()
        if not (is_count and set(map(type, fields + added_at)) <= {str}):
            raise damaged("a document has a value that makes no sense")
        return DocumentRows(matrix, list(fields), list(added_at))

    def fields(self) -> Iterator[str]:
        for start in range(0, len(self.layout), _FIRST_ROWS):
            yield from self.column("fields", self.layout.numbers[start : start + _FIRST_ROWS])

    def column(self, name: str, numbers: Array) -> list[str]:
        """Return the `fields` or the `added_at` of the documents that have some numbers."""
        rows = self._execute(
            f"SELECT {name} FROM json_each(?) "
            "CROSS JOIN _documents ON source = ? AND number = value",
            (json.dumps(numbers.tolist()), self.source.id),
        )
        values = [value for (value,) in rows.fetchall()]
        if len(values) != len(numbers) or not set(map(type, values)) <= {str}:
            raise self.misfit()
        return values

    def figures(self, names: Sequence[str]) -> Iterator[Array]:
        query = (
            f"SELECT max(number), {', '.join(f'group_concat({name})' for name in names)} FROM "
            f"(SELECT {', '.join({'number', *names})} FROM _documents "
            "WHERE source = ? AND number > ? ORDER BY number LIMIT ?)"
        )
        last, limit = 0, _FIRST_FIGURES
        while True:
            last, *lists = self._execute(query, (self.source.id, last, limit)).fetchone()
            yield (block := integers(lists))
            if block.shape[1] < limit:
                return
            limit = min(4 * limit, _MOST_FIGURES)

    @cached_property
    def layout(self) -> Layout:
        layout, source = super().layout, self.source
        found = len(layout), int(layout.sentences.sum()), int(layout.words.sum())
        is_sorted = (np.diff(layout.numbers) > 0).all()
        if found != (source.rows, source.sentences, source.words) or not is_sorted:
            raise self.misfit()
        return layout

    def misfit(self) -> Exception:
        """Return the error for documents that disagree with their source's record."""
        return damaged(f"the documents of {self.source.name} don't fit its record")


def _next_limit(rows: DocumentRows) -> int:
    """Return how many documents to fetch after these, so that their fields take bounded memory."""
    fitting = len(rows) * _FIELDS_CHARS_AT_ONCE // sum(map(len, rows.fields), 1)
    return max(min(4 * len(rows), fitting, _MOST_ROWS), 1)


def insert_documents(connection: Connection, sources: dict[int, Contents]) -> list[int]:
    """Insert the documents of some sources, given by id, and return the checksum of each source."""
    ids, checksums = np.array(list(sources)), np.zeros(len(sources), np.int64)
    blocks = ((n, rows) for n, each in enumerate(sources.values()) for rows in each.rows())
    for batch in batches(blocks, lambda block: sum(map(len, block[1].fields)), 100_000):
        owners = np.repeat([n for n, _ in batch], [len(rows) for _, rows in batch])
        rows = DocumentRows.join([rows for _, rows in batch])
        np.add.at(checksums, owners, rows.checksums())
        columns = ids[owners], *rows.figures, rows.added_at, rows.fields
        insert(connection.driver, "INSERT INTO _documents {}", columns)
    return list(checksums.tolist())


def delete_documents(contents: StoredContents, connection: Connection, numbers: Array) -> int:
    """Delete some of a source's documents, and return the checksum of those that are left."""
    checksum = contents.source.checksum or 0
    for rows in contents.numbered(numbers):
        keys = zip(repeat(contents.source.id), rows.numbers.tolist())
        connection.driver.executemany(
            "DELETE FROM _documents WHERE (source, number) = (?, ?)", keys
        )
        checksum -= int(rows.checksums().sum())
    return checksum


def field_name_sets(store: OpenStore) -> set[frozenset[str]]:
    """Return each set of case-folded names that the fields of some source have."""
    rows = store.connection.driver.execute("SELECT DISTINCT field_kinds FROM _sources")
    kinds = (field_kinds(text) for (text,) in checked_rows(rows, _RECORD, str))
    return {frozenset(map(str.casefold, each)) for each in kinds if each}


def forget_removed_fields(store: OpenStore, sources: Iterable[Entry]) -> None:
    """Take the fields that none of its documents has out of each source's record.

    A field's name may be a person's.
    """
    execute = store.connection.driver.execute
    for source in (each for each in sources if each.field_kinds != NO_FIELDS):
        kinds = field_kinds(source.field_kinds)
        unseen = set(kinds)
        with closing(
            execute("SELECT fields FROM _documents WHERE source = ?", [source.id])
        ) as rows:
            while unseen and (row := rows.fetchone()):
                unseen -= checked_object(str(row[0]), "a document's fields").keys()
        if unseen:
            left = dumped_kinds({name: kinds[name] for name in kinds.keys() - unseen})
            execute("UPDATE _sources SET field_kinds = ? WHERE id = ?", (left, source.id))
