"""Running a user's expression over documents, with a column for each field that it names."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from typing import Any

from ngramdb import limits
from ngramdb.conditions.syntax import Node, parse, quoted_name
from ngramdb.conditions.translating import READ, Kind, Operand, Translation, Use
from ngramdb.conditions.values import Ambiguous, as_number
from ngramdb.documents.fields import VIEW_COLUMNS
from ngramdb.documents.texts import SourceText
from ngramdb.errors import QueryError
from ngramdb.messages import warn
from ngramdb.storage.condition import Condition
from ngramdb.storage.layout.schema import DOCUMENT_COLUMNS, DOCUMENT_TABLES
from ngramdb.storage.lookup.documents import StoredContents
from ngramdb.storage.lookup.fields import EXACT_NUMBER, StoredFields, among_sources, exact_number
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.sources import Entry
from ngramdb.storage.user_sql import read_only_rows

_SOURCE_ID = quoted_name("\1source")  # a column that no field is called like
_TEXT = "ngramdb_text"  # the SQL function that gives a document's text
_OWN_COLUMNS = (
    dict.fromkeys([*VIEW_COLUMNS, "text"], Kind.PLAIN_TEXT)
    | dict.fromkeys(["number", "line", "sentences", "words"], Kind.NUMBER)
    | {"added_at": Kind.INSTANT}
)


class Evaluation:
    """A user's expression, made ready to run over the documents of some sources.

    Attributes:
        sql: The expression, in which each field is read as whatever it is compared with.
        bare_type: If it is just a field, SQL for that field's JSON type, and otherwise NULL.
    """

    KEY = f"{_SOURCE_ID} << 32 | number"  # of a document

    def __init__(
        self,
        snapshot: Snapshot,
        sources: list[Entry],
        scope: list[Entry],
        expression: Condition,
        is_test: bool,
    ) -> None:
        """Parse and translate it, given all the store's sources and those in its `scope`."""
        self._snapshot, self._called = snapshot, expression.called
        self._in_scope = "true" if len(scope) == len(sources) else among_sources(_SOURCE_ID, scope)
        self._fields = StoredFields(snapshot, sources, scope, _OWN_COLUMNS)
        self._texts = _Texts(snapshot, sources)
        self._columns: dict[str, str] = {}  # SQL for those that the view `documents` lacks
        given = expression.given
        if not is_test and self._fields.exists(given.strip().lower()):  # which may need quotes
            given = quoted_name(given.strip())
        try:
            tree = parse(given, expression.parameters, expression.called)
            self._translation = Translation(tree, self._column, self._fields.conventions, is_test)
        except RecursionError:
            raise QueryError(f"{expression.called} failed: it is nested too deeply") from None
        self.sql, self.bare_type = self._translation.sql, "NULL"
        if tree.kind == "name" and self._fields.exists(name := tree.value.lower()):
            self.bare_type = quoted_name("\1type")
            self._columns["\1type"] = self._fields.looked_up(name, "json_type")

    def _column(self, name: Node) -> Operand:
        """Return what a name stands for, or raise QueryError if it could be two things."""
        column, fields = name.value.lower(), self._fields
        if kind := _OWN_COLUMNS.get(column):
            if "." not in name.text and fields.shadows(column):
                raise QueryError(
                    f"{column} is both a field and a column of every document; write "
                    f"kept_{column} for the field, or documents.{column} for the column"
                )
            if column == "text":
                self._columns[column] = f"{_TEXT}(s.id, d.number)"
            return Operand(name.text, kind, name.value)
        if not fields.exists(column):
            return Operand(name.text, Kind.ANY, name.value)
        # In each spelling, since SQLite ignores the case of ASCII's letters alone.
        self._columns[name.value] = fields.value(column)
        own, is_text = frozenset([column]), fields.is_text(column)
        return Operand(name.text, Kind.ANY, name.value, fields=own, is_text=is_text)

    def rows(self, columns: str, test: str = "true") -> Iterator[Sequence[Any]]:
        """Yield some columns of the documents in scope that pass a test."""
        own = [DOCUMENT_COLUMNS, f"s.id AS {_SOURCE_ID}"]
        own += (f"{sql} AS {quoted_name(name)}" for name, sql in self._columns.items())
        # Under the view's name, so that a subquery of the condition sees the fields too.
        query = (
            f"WITH documents AS NOT MATERIALIZED (SELECT {', '.join(own)} FROM {DOCUMENT_TABLES}) "
            f"SELECT {columns} FROM documents WHERE {self._in_scope} AND {test}"
        )
        translation = self._translation
        functions: dict[str, Any] = {READ: translation.read, _TEXT: self._texts.of}
        functions[EXACT_NUMBER] = exact_number
        rows = read_only_rows(self._snapshot, query, translation.bindings, functions, self._called)
        try:
            with closing(rows):
                next(rows)  # the columns' names
                yield from rows
        except QueryError as error:
            if "no such column" not in str(error):
                raise
            raise QueryError(
                f"{error}. The fields of {self._snapshot.path} are: {self._fields.listed()}. The "
                f"other columns are {', '.join(_OWN_COLUMNS)}. Put text in single quotes, and a "
                "name that has a dot or a space in double quotes"
            ) from error

    def groups(self, values: list[tuple[Any, str | None]]) -> list[Any]:
        """Return the group of each value of the expression, given with its `bare_type`.

        Text that spells a number which the field also holds joins that number's group, since the
        condition for that group would choose it.
        """
        typed = [as_number(v) if kind in ("integer", "true", "false") else v for v, kind in values]
        numbers = {each: each for each in typed if isinstance(each, int | float)}
        for place, (value, kind) in enumerate(values):
            with suppress(Ambiguous):
                if kind == "text" and (number := as_number(value)) is not None:
                    typed[place] = numbers.get(number, value)
        return typed

    def report(self, removing: bool = False) -> None:
        """Say how many values counted as null. Raise QueryError if the result can't be trusted."""
        uses = self._translation.uses
        for use in uses:
            if use.reading.unread:
                self._read_all(use)
        for message in dict.fromkeys([use.reading.verdict(use.way, removing) for use in uses]):
            if message:
                warn(message)

    def _read_all(self, use: Use) -> None:
        """Tally an operand's values in every document, since the condition may skip some."""
        reading = use.reading
        tallies = reading.read, reading.unread, reading.misread
        if use.sql is not None:  # within a subquery, the others are out of reach
            reading.read = reading.unread = reading.misread = 0
            with suppress(QueryError):  # at a value which the condition guards against
                list(self.rows(f"count({use.sql})"))
                return
        reading.read, reading.unread, reading.misread = tallies


class _Texts:
    """Gives the text of documents, quickly if they are asked for in order."""

    def __init__(self, snapshot: Snapshot, sources: list[Entry]) -> None:
        self._snapshot, self._opened = snapshot, lru_cache(2)(self._open)
        self._sources = {source.id: source for source in sources}

    def _open(self, id: int) -> tuple[StoredContents, SourceText]:
        contents = StoredContents(self._snapshot, self._sources[id])
        return contents, SourceText(contents)

    def of(self, id: int, number: int) -> str:
        """Return the text of a document, given its source's id and its number."""
        contents, text = self._opened(id)
        numbers, parts, size = contents.layout.numbers, [], 0
        place = int(numbers.searchsorted(numbers.dtype.type(number)))
        for part in text.document(place, self._snapshot.tokenizer):
            parts.append(part)
            if (size := size + len(part)) > limits.MAX_LISTED_CHARS:
                raise QueryError(
                    f"{contents.source.name} is past the limit of {limits.MAX_LISTED_CHARS:,} "
                    "characters for text in a condition; use search, or first leave it out, as "
                    "in words < 1000000 AND text LIKE ..."
                )
        return "".join(parts).replace("\0", " ")  # where SQLite would stop
