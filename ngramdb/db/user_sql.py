"""A user's own SQL, which may only read: whole statements, and conditions on documents."""

import inspect
import os
import sqlite3
from collections import namedtuple
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from ngramdb._util.progress import OutOfTime, check_deadline, seconds_left
from ngramdb._util.regex_size import MAX_SIZE, require_small
from ngramdb.db.connection import allow_interrupts, error_name
from ngramdb.db.database import Database
from ngramdb.db.snapshot import Snapshot
from ngramdb.errors import QueryError, option, require
from ngramdb.settings import Bindings

if TYPE_CHECKING:
    import regex

Row = tuple[Any, ...]
Functions = Callable[[Snapshot], Mapping[str, Callable[..., Any]]]

_VIEWS = (
    "models, sources, documents, log, vocabulary, smoothed_N for N up to the store's order, and "
    "ngrams_N, probabilities_N and arpa_N for N up to 10"
)
_LONGEST_TIMED_VALUE = 16 << 20
_READING = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
_READING_PRAGMAS = ("table_info", "table_xinfo", "table_list", "index_list", "index_info")
_READING_BARE_PRAGMAS = ("application_id", "user_version", "page_count", "page_size")

_unfinished: "WeakSet[QueryResult]" = WeakSet()


class QueryResult(Iterator[Row]):
    """The rows of a query as named tuples, fetched as they are needed, all from one snapshot."""

    columns: list[str]

    def __init__(self, database: Database, query: str, bindings: Bindings, functions: Functions):
        self._rows = _run(database, query, bindings, functions)
        self.columns = list(next(self._rows))
        self._row = _row_class(tuple(self.columns))
        _unfinished.add(self)

    def __repr__(self) -> str:
        return f"<QueryResult with columns {', '.join(self.columns)}>"

    def __next__(self) -> Row:
        return self._row(next(self._rows))

    def close(self) -> None:
        """Discard the remaining rows, and release the snapshot that they were being read from."""
        self._rows.close()


@lru_cache(64)
def _row_class(columns: tuple[str, ...]) -> Callable[[Row], Row]:
    """Return a function that turns a plain row into a named tuple with these columns.

    The tuple's `_fields` are the columns' own names, even those that can't be attributes.
    """
    named = namedtuple("Row", columns, rename=True)  # type: ignore[misc]
    members = {
        "_fields": columns,
        "__slots__": (),
        "__reduce__": lambda row: (tuple, (tuple(row),)),
    }
    return partial(tuple.__new__, type("Row", (named,), members))


def _close_inherited() -> None:
    """Close the parent's unfinished queries in a forked child, so that it gets its own locks.

    A paused read-only connection can safely be closed there.
    """
    for result in list(_unfinished):
        with suppress(ValueError):  # it is not paused
            result.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)


def _run(
    database: Database, query: str, bindings: Bindings, functions: Functions
) -> Generator[Row, None, None]:
    """Run a query, and yield the column names and then each row."""
    try:
        with database.snapshot() as snapshot:
            yield from read_only_rows(snapshot, query, bindings, functions(snapshot))
    finally:
        database.empty_log()


def read_only_rows(
    snapshot: Snapshot,
    query: str,
    bindings: Bindings,
    functions: Mapping[str, Callable[..., Any]],
    what: str = "the query",
) -> Generator[Row, None, None]:
    """Run a user's SQL on a snapshot, and yield the column names and then each row.

    Raise QueryError, which calls the SQL `what`, if it is wrong or tries to do more than read.
    """
    driver = snapshot.driver
    failures = prepare_for_user(driver, functions)
    longest = driver.getlimit(sqlite3.SQLITE_LIMIT_LENGTH)
    if seconds_left() is not None:  # one step, which can't be stopped, could build a gigabyte
        driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_TIMED_VALUE)
    snapshot.functions.update(functions)  # which the driver has no way to take back
    driver.set_authorizer(partial(_authorize, snapshot.functions - functions.keys()))
    try:
        with closing(driver.execute(query, bindings)) as cursor:
            yield tuple(column[0] for column in cursor.description or ())
            yield from cursor
    except (sqlite3.Error, UnicodeError, OverflowError) as error:
        if failures:
            raise failures[0] from None
        if error_name(error).startswith(("SQLITE_INTERRUPT", "SQLITE_CORRUPT")):
            raise
        if name := str(error).partition("not authorized to use function: ")[2]:
            raise QueryError(f"{what} failed: no such function: {name}") from error
        if error_name(error) == "SQLITE_AUTH" or "not authorized" in str(error):
            raise QueryError("sql only reads; change a store with ingest or remove") from error
        hint = f"; the views are {_VIEWS}" if "no such table" in str(error) else ""
        raise QueryError(f"{what} failed: {error}{hint}") from error
    finally:
        driver.set_authorizer(None)
        driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)


def prepare_for_user(
    driver: sqlite3.Connection, functions: Mapping[str, Callable[..., Any]]
) -> list[BaseException]:
    """Give a connection the functions and limits for a user's SQL.

    Return a list that collects what those functions raise, since the driver drops that.
    """
    failures: list[BaseException] = []

    def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            try:
                check_deadline()
                return function(*arguments)
            except BaseException as error:
                failures.append(error)
                raise

        return call

    for name, function in {"regexp": _regexp, **functions}.items():
        arguments = inspect.signature(function).parameters.values()
        required = sum(each.default is each.empty for each in arguments)
        for number in range(required, len(arguments) + 1):
            driver.create_function(name, number, guarded(function), deterministic=True)
    driver.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    allow_interrupts(driver)
    return failures


def _regexp(pattern: object, text: object) -> bool | None:
    """Return whether `text` matches `pattern`, for the REGEXP operator, which SQLite lacks."""
    if None in (pattern, text):
        return None
    try:
        found = _compiled(str(pattern)).search(str(text), timeout=seconds_left(), concurrent=True)
    except TimeoutError:
        raise OutOfTime from None
    return bool(found)


@lru_cache(64)
def _compiled(pattern: str) -> "regex.Pattern[str]":
    """Return a pattern for the `regex` library. `re` can't be stopped, and cuts words at marks."""
    import regex

    require_small([pattern], MAX_SIZE + 10 * len(pattern))  # a long list of choices is fine
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError) as error:
        raise QueryError(f"the query failed: {pattern!r} is no regular expression") from error


def _authorize(
    stale: set[str], action: int, name: str | None, argument: str | None, *_: Any
) -> int:
    """Tell SQLite to allow an action only if it reads, and calls no `stale` function."""
    allowed = action in _READING and not (action == sqlite3.SQLITE_FUNCTION and argument in stale)
    if action == sqlite3.SQLITE_PRAGMA:
        pragma = (name or "").lower()
        allowed = pragma in _READING_PRAGMAS or (pragma in _READING_BARE_PRAGMAS and not argument)
    # SQLite asks this, and writes nothing, when it sets up a function such as json_each.
    allowed |= action == sqlite3.SQLITE_UPDATE and name == "sqlite_master"
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


@dataclass(frozen=True, slots=True)
class Condition:
    """An SQL expression as it was `given`, its parameters, and what messages call it."""

    given: str
    parameters: Bindings
    called: str

    @staticmethod
    def of(where: str | None, parameters: Any = ()) -> "Condition | None":
        """Check a caller's `where` and `parameters`, and return them, or None for no condition."""
        if where is None:
            require(not parameters, f"{option('parameters')} go with {option('where')}")
            return None
        require(
            isinstance(where, str) and where.strip(),
            f"{option('where')} must be an SQL condition, such as year < 1900",
        )
        require(
            isinstance(parameters, Mapping | Sequence) and not isinstance(parameters, str | bytes),
            f"{option('parameters')} must be a list of values, or a mapping of names to values",
        )
        return Condition(where, parameters, "the condition")

    @staticmethod
    def grouping(by: str) -> "Condition":
        """Check a caller's `by`, and return it."""
        require(isinstance(by, str) and by.strip(), f"{option('by')} must be a field, or SQL")
        return Condition(by, (), option("by"))
