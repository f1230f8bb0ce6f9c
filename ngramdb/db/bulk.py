"""Reads and writes of whole numpy arrays in the tables of counts and tokens.

Binding and fetching cost more than the B-tree does. A statement therefore takes thousands of rows
as a VALUES list, several columns share one int64, and results come back through `group_concat`. In
a matrix of keys or values, each column is one row of the table.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.sorter import KeyedRows
from ngramdb._util.threads import batches, overlapped
from ngramdb.db.damage import COUNT, ID, checked_row, checked_rows, damaged
from ngramdb.db.schema import Table, arpa, grams
from ngramdb.text.symbols import NO_ID, STOP_ID

_MAX_ROWS = 4096
_WORTH_PACKING = 256  # fewer rows go one by one, through a statement that is prepared already
_MIXED_ROWS = 64  # in a statement, which costs as much to run as their values do to bind
_MAX_VARIABLES = 32_000
_SCAN_ROWS = 1 << 16


def find(
    driver: sqlite3.Connection,
    table: Table,
    models: Sequence[int] | None,
    keys: Array,
    columns: Sequence[str],
) -> tuple[Array, Array]:
    """Look up the rows of `models` whose keys start with any of `keys`.

    Each column of `keys` is a whole key or a prefix. If `models` is None, each starts with its
    model's id. Return the index of the key that each row matched, and the rows' values of
    `columns`. The matches come in the order in which `keys` lists them.
    """
    if models is None and keys.size and (keys[0] == keys[0, 0]).all():
        models, keys = [int(keys[0, 0])], keys[1:]
    # All keys have one width, and statements have few sizes, so that few are ever prepared.
    width = 21 if keys.max(initial=0) < 1 << 21 else 31
    words, fields = _pack(keys, [width] * len(keys), first_column=2)
    if models is None:
        of_models = f"= {fields.pop(0)}"
    else:
        of_models = "= ?" if len(models) == 1 else f"IN ({','.join(map(str, models))})"
    matches = "".join(f" AND {a} = {b}" for a, b in zip(table.keys, fields, strict=False))
    lists = ", ".join(f"group_concat({column})" for column in ["column1", *columns])
    parts = [np.empty((len(columns) + 1, 0), np.int64)]
    for start in range(0, len(words), _MAX_ROWS):
        bound = words[start : start + _MAX_ROWS]
        size = _padded(len(bound)) if len(keys) else len(bound)
        arguments = bound.ravel().tolist() + [NO_ID] * (size - len(bound)) * words.shape[1]
        found = driver.execute(
            f"SELECT {lists} FROM ({_values(size, words.shape[1], numbered=True)}) "
            f"CROSS JOIN {table.name} ON model {of_models}{matches}",
            [*arguments, *models] if models and len(models) == 1 else arguments,
        ).fetchone()
        parts.append(_matches(found, len(bound)))
        parts[-1][0] += start
    result = parts[-1] if len(parts) <= 2 else np.concatenate(parts, axis=1)
    return result[0], result[1:]


def get(
    driver: sqlite3.Connection,
    table: Table,
    model: int | None,
    keys: Array,
    columns: Sequence[str],
) -> Array:
    """Return the values of `columns` for each whole key, with zeros for a key that has no row.

    If `model` is None, each key starts with its model's id.
    """
    places, found = find(driver, table, None if model is None else [model], keys, columns)
    values = np.zeros((len(columns), keys.shape[1]), np.int64)
    values[:, places] = found
    return values


def put(driver: sqlite3.Connection, table: Table, rows: KeyedRows) -> None:
    """Write rows whose keys start with a model's id, and delete those whose first value is 0."""
    alive = rows.values[0] > 0
    replace_rows(driver, table, rows.where(alive))
    if alive.all():
        return
    key = ", ".join(["model", *table.keys])
    for fields, values, arguments in _statements(list(rows.where(~alive).keys)):
        driver.execute(
            f"DELETE FROM {table.name} WHERE ({key}) IN (SELECT {fields} FROM ({values}))",
            arguments,
        )


def replace_rows(driver: sqlite3.Connection, table: Table, rows: KeyedRows) -> None:
    """Insert rows, replacing any that have the same keys."""
    if len(rows) < _WORTH_PACKING:
        plain = np.concatenate([rows.keys, rows.values]).T
        values = _values(1, plain.shape[1])
        driver.executemany(f"REPLACE INTO {table.name} {values}", plain.tolist())
    else:
        for fields, values, arguments in _statements([*rows.keys, *rows.values]):
            driver.execute(f"REPLACE INTO {table.name} SELECT {fields} FROM ({values})", arguments)


def insert(driver: sqlite3.Connection, statement: str, columns: Sequence[Any]) -> None:
    """Run an INSERT for rows of any values, given by column. `{}` stands for them in the SQL.

    A column is a sequence, or an array of integers that are not negative.
    """
    rows = len(columns[0])
    if whole := rows - rows % _MIXED_ROWS:
        fields, same, varying = _bound_forms(columns)
        cells: list[object] = [None] * (rows * len(varying))
        for place, column in enumerate(varying):
            cells[place :: len(varying)] = column
        values, step = _values(_MIXED_ROWS, len(varying)), _MIXED_ROWS * len(varying)
        driver.executemany(
            statement.format(f"SELECT {', '.join(fields)} FROM ({values}) WHERE true"),
            (same + cells[start : start + step] for start in range(0, whole * len(varying), step)),
        )
    if rows > whole:
        ends = (column[whole:] for column in columns)
        rest = [each.tolist() if isinstance(each, np.ndarray) else each for each in ends]
        driver.executemany(statement.format(_values(1, len(rest))), zip(*rest, strict=True))


def _bound_forms(columns: Sequence[Any]) -> tuple[list[str], list[object], list[Sequence[object]]]:
    """Return SQL for each column, the values that are bound once, and the columns that are bound.

    Arrays are packed together, and a column that has one value throughout is bound once.
    """
    fields, same, varying, packed = [], [], [], list[str]()
    if arrays := [column for column in columns if isinstance(column, np.ndarray)]:
        words, packed = _pack(arrays, [int(each.max()).bit_length() for each in arrays], 1)
        varying += words.T.tolist()
    for column in columns:
        if isinstance(column, np.ndarray):
            fields.append(packed.pop(0))
        elif varying and column[0] == column[-1] and column.count(column[0]) == len(column):
            same.append(column[0])
            fields.append("?")
        else:
            varying.append(column)
            fields.append(f"column{len(varying)}")
    return fields, same, varying


def insert_rows(driver: sqlite3.Connection, statement: str, rows: Iterable[Sequence[Any]]) -> None:
    """Do what `insert` does, given the rows. Large blobs are taken only a few at a time."""
    for some in batches(rows, lambda row: len(row[-1]) if type(row[-1]) is bytes else 100, 1 << 20):
        insert(driver, statement, list(zip(*some, strict=True)))


def scan(
    driver: sqlite3.Connection,
    table: Table,
    model: int,
    values: list[str],
    fetch: Callable[[str, list[int]], Array] | None = None,
    jobs: int = 1,
) -> Iterator[KeyedRows]:
    """Yield the keys and the columns `values` of a model's rows, in blocks and in key order.

    `fetch` may run the query for a block, and parse its `integers`, on each of `jobs` threads.
    Raise DamageError if the keys are out of order, or hold an id beyond the model's unigrams.
    """
    keys = list(table.keys)
    lists = ", ".join(f"group_concat({column})" for column in keys + values)
    largest, last = last_unigram_id(driver, table, model), [-1] * len(keys)

    def block(bounds: tuple[str, list[int]]) -> KeyedRows:
        query, arguments = f"SELECT {lists} FROM {table.name} WHERE {bounds[0]}", bounds[1]
        run = fetch or (lambda *given: integers(driver.execute(*given).fetchone()))
        found = run(query, arguments)
        return KeyedRows(
            checked_ids(found[: len(keys)], largest).astype(np.int32), found[len(keys) :]
        )

    for rows in filter(None, overlapped(block, _key_ranges(driver, table, [model]), jobs)):
        if rows.keys[:, 0].tolist() <= last or not _ascending(rows.keys):
            raise damaged(f"the rows of {table.name} are out of order")
        yield rows
        last = rows.keys[:, -1].tolist()
    if len(keys) == 1 and largest not in (max(last[0], STOP_ID), ID[-1]):
        raise damaged(f"the rows of {table.name} end too early")


def _key_ranges(
    driver: sqlite3.Connection, table: Table, prefix: list[int]
) -> Iterator[tuple[str, list[int]]]:
    """Yield conditions, with their arguments, that cut the rows under a key prefix into blocks.

    Each bounds a single column. SQLite would test a bound on the whole key again for every row.
    """
    names = ["model", *table.keys]
    column, order = names[len(prefix)], ", ".join(names[len(prefix) :])
    onward = "".join(f"{name} = ? AND " for name in names[: len(prefix)]) + f"{column} >= ?"
    query = f"SELECT {column} FROM {table.name} WHERE {onward} ORDER BY {order} LIMIT 1 OFFSET ?"
    start = 0
    while rows := driver.execute(query, [*prefix, start, _SCAN_ROWS]).fetchall():
        (stop,) = checked_row(rows, "an n-gram", ID)
        if stop > start:
            yield f"{onward} AND {column} < ?", [*prefix, start, stop]
            start = stop
        elif stop == start and column != names[-1]:  # this one token has more than a block
            yield from _key_ranges(driver, table, [*prefix, start])
            start += 1
        else:
            raise damaged(f"the rows of {table.name} are out of order")
    yield onward, [*prefix, start]


def _ascending(keys: Array) -> bool:
    """Return whether each key, which is a column of the matrix, is above the one before."""
    above = np.zeros(keys.shape[1] - 1, bool)
    for ids in keys[::-1]:
        above = (ids[1:] > ids[:-1]) | (above & (ids[1:] == ids[:-1]))
    return bool(above.all())


def checked_ids(ids: Array, largest: int = ID[-1]) -> Array:
    """Return token ids that were read from a table, or raise DamageError if one is out of range."""
    if ids.size and not (ids.min() >= ID.start and ids.max() <= largest):
        raise damaged("a table holds an id that belongs to no token")
    return ids


def last_unigram_id(driver: sqlite3.Connection, table: Table, model: int) -> int:
    """Return the largest id that a model's rows in a table may hold, which is its last unigram's.

    A counted model without unigrams sets no limit.
    """
    unigrams = grams[1] if table in grams.values() else arpa[1]
    query = f"SELECT t1 FROM {unigrams.name} WHERE model = ? ORDER BY t1 DESC LIMIT 1"
    for (id,) in checked_rows(driver.execute(query, [model]), "a unigram", ID):
        checked_ids(np.array([id]), last_token_id(driver))
        return int(max(id, STOP_ID))
    if unigrams is arpa[1]:
        raise damaged("an imported model has no unigrams")
    return ID[-1]


def last_token_id(driver: sqlite3.Connection) -> int:
    """Return the largest id that a token has."""
    rows = driver.execute("SELECT max(id) FROM _tokens")
    return int(checked_row(rows, "the ids of the tokens", ID)[0])


def token_ids(driver: sqlite3.Connection, tokens: Sequence[str]) -> Array:
    """Return the id of each token, or NO_ID for one that the store lacks."""
    ids = np.zeros(len(tokens), np.int32)
    for start in range(0, len(tokens), _MAX_ROWS):
        bound = list(tokens[start : start + _MAX_ROWS])
        size = _padded(len(bound))
        lists = driver.execute(
            "SELECT group_concat(column1), group_concat(id) "
            f"FROM ({_values(size, 1, numbered=True)}) CROSS JOIN _tokens ON text = column2",
            bound + [""] * (size - len(bound)),
        ).fetchone()
        places, found = _matches(lists, len(bound))
        ids[places + start] = checked_ids(found)
    return ids


def add_tokens(driver: sqlite3.Connection, first_id: int, tokens: Sequence[str]) -> None:
    """Insert new tokens, with consecutive ids from `first_id`."""
    start = 0
    for size in _MAX_ROWS, 128, 8, 1:  # few sizes, since a prepared statement keeps its arguments
        values = _values(size, 1, numbered=True)
        while start + size <= len(tokens):
            driver.execute(
                f"INSERT INTO _tokens SELECT ? + column1, column2 FROM ({values})",
                [first_id + start, *tokens[start : start + size]],
            )
            start += size


def token_texts(driver: sqlite3.Connection, ids: Array) -> list[str]:
    """Return the token that has each id, or raise DamageError if an id has none."""
    query = "SELECT text FROM json_each(?) LEFT JOIN _tokens ON _tokens.id = value"
    texts = [text for (text,) in driver.execute(query, [str(ids.tolist())]).fetchall()]
    if len(texts) != len(ids) or not set(map(type, texts)) <= {str}:
        raise damaged("the counts hold a token that has no text")
    return texts


def integers(lists: Sequence[str | None]) -> Array:
    """Parse a row of `group_concat` results into a matrix, with one row for each list.

    Raise DamageError unless the lists have the same length and hold only ids or counts.
    """
    if lists[0] is None:
        return np.empty((len(lists), 0), np.int64)
    try:
        matrix = np.array([np.fromstring(text or "", np.int64, sep=",") for text in lists])
        if matrix.min() >= 0 and matrix.max() < COUNT.stop:
            return matrix
    except ValueError:
        pass
    raise damaged("a table holds something other than an id or a count")


def _matches(lists: Sequence[str | None], keys: int) -> Array:
    """Parse the results of a lookup of so many keys. The first list has the keys' indices.

    Raise DamageError if the statement's padding, which comes last, has matched a row.
    """
    found = integers(lists)
    if found.size and found[0, -1] >= keys:
        raise damaged("a table holds an id of 0, or an empty token")
    return found


def _statements(columns: list[Array]) -> Iterator[tuple[str, str, list[int]]]:
    """Split rows into batches, and yield the select list, VALUES list and arguments of each."""
    rows = len(columns[0])
    # The statement holds constant columns as literals, and the rest as narrow as they can be.
    varying = [n for n, column in enumerate(columns) if column.min() < column.max()]
    widths = [int(columns[n].max()).bit_length() for n in varying]
    words, packed = _pack([columns[n] for n in varying] or [np.zeros(rows, int)], widths or [1], 1)
    fields = dict(zip(varying, packed, strict=False))
    select = ", ".join(fields.get(n, str(column[0])) for n, column in enumerate(columns))
    size = min(_MAX_ROWS, _MAX_VARIABLES // words.shape[1])
    for start in range(0, rows, size):
        bound = words[start : start + size]
        yield select, _values(*bound.shape), bound.ravel().tolist()


def _pack(
    columns: Array | list[Array], widths: list[int], first_column: int
) -> tuple[Array, list[str]]:
    """Pack columns of the given bit widths into as few int64 words as will hold them.

    Return the words of each row, and for each column the SQL expression that unpacks it.
    `first_column` is the number of the first word's column in the VALUES list.
    """
    words: list[Array] = []
    fields = []
    used = 63
    for column, width in zip(columns, widths, strict=True):
        if used + width > 63:
            words.append(column.astype(np.int64))
            used = 0
        else:
            words[-1] |= column.astype(np.int64) << used
        word = f"column{first_column + len(words) - 1}"
        shifted = f"({word} >> {used})" if used else word
        fields.append(f"({shifted} & {(1 << width) - 1})")
        used += width
    return np.array(words).T if words else np.empty((np.shape(columns)[1], 0), int), fields


def _padded(rows: int) -> int:
    """Round a number of rows up to one of a few sizes, so that prepared statements are reused."""
    return next(size for size in (1, 8, 32, 128, 512, _MAX_ROWS) if size >= rows)


@lru_cache(maxsize=64)
def _values(rows: int, columns: int, numbered: bool = False) -> str:
    """Return a VALUES list of placeholders. If `numbered`, each row starts with its index."""
    marks = ["?"] * columns
    if numbered:
        return "VALUES " + ",".join(f"({','.join([str(row), *marks])})" for row in range(rows))
    return "VALUES " + ",".join([f"({','.join(marks)})"] * rows)
