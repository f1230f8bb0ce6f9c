"""Writing sorted rows of integers straight into the empty tables of a draft, as B-tree pages.

That is several times as fast as inserting them. The layout is that of a WITHOUT ROWID table in
SQLite's "Database File Format". Only a draft is ever written so: nobody else has it open, and it is
thrown away if anything fails.
"""

import sqlite3
import struct
from typing import BinaryIO

import numpy as np

from ngramdb._util.arrays import Array

_LEAF, _INTERIOR = 0x0A, 0x02  # types of page
_FULLNESS = 0.9  # the rest is room for later rows, which would otherwise split every page
_ROWS_AT_ONCE = 1 << 15  # which stay in the processor's cache
_LOCK_OFFSET = 1 << 30  # SQLite keeps the page at this offset empty, for its locks
_CHANGE_COUNTER, _VALID_FOR = 24, 92  # in the file's header; the page count follows the first
_RESERVED_BYTES, _SCHEMA_FORMAT, _AUTO_VACUUM = 20, slice(44, 48), slice(52, 56)
_HEADER_BYTES = 100

# The integers at which a record's serial type changes, and the types in turn with their sizes.
_LEAST = np.array([1, 2, 1 << 7, 1 << 15, 1 << 23, 1 << 31, 1 << 47])
_TYPES, _SIZES = np.array([[8, 9, 1, 2, 3, 4, 5, 6], [0, 0, 1, 2, 3, 4, 6, 8]], np.uint8)


def has_plain_pages(draft: str) -> bool:
    """Return whether a draft's pages hold only B-trees, in the form that `PageWriter` writes.

    That depends on how SQLite was built. Apple's reserves the end of each page, where an extension
    may keep a checksum. Auto-vacuum puts maps of the pages among them. Schema formats before 4 have
    no types for 0 and 1. No page is too small, since any cell fits in the 4,096 bytes of a draft's.
    """
    with open(draft, "rb") as file:
        header = file.read(_HEADER_BYTES)
    has_extras = header[_RESERVED_BYTES] or any(header[_AUTO_VACUUM])
    return not has_extras and int.from_bytes(header[_SCHEMA_FORMAT]) == 4


class PageWriter:
    """A writer of pages at the end of a draft, which no connection may write until `finish`."""

    def __init__(self, driver: sqlite3.Connection, file: BinaryIO) -> None:
        self._file, self._trees = file, dict[str, list[_Level]]()
        self._roots = dict(driver.execute("SELECT name, rootpage FROM sqlite_master"))
        query = "SELECT * FROM pragma_page_size, pragma_page_count"
        self._page_size, self._pages = driver.execute(query).fetchone()
        file.seek(self._pages * self._page_size)

    def append(self, table: str, columns: list[Array]) -> None:
        """Add rows after a table's others. Give the key's columns first, and nothing below 0."""
        for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
            cells = _cells([each[start : start + _ROWS_AT_ONCE] for each in columns])
            self._add(self._trees.setdefault(table, [_Level(_LEAF)]), 0, *cells)

    def finish(self) -> None:
        """Write each table's last pages and its root, and tell SQLite that the file has changed."""
        roots = {}
        for table, levels in self._trees.items():
            child = b""
            for level in levels[:-1]:
                child = self._write(level.page(0, len(level), child, self._page_size))
            roots[self._roots[table]] = levels[-1].page(0, len(levels[-1]), child, self._page_size)
        for number, page in roots.items():
            self._file.seek((number - 1) * self._page_size)
            self._file.write(page)
        self._file.seek(_CHANGE_COUNTER)
        counter = struct.pack(">I", int.from_bytes(self._file.read(4)) + 1)
        self._file.seek(_CHANGE_COUNTER)
        self._file.write(counter + self._pages.to_bytes(4))
        self._file.seek(_VALID_FOR)
        self._file.write(counter)

    def _add(self, levels: list["_Level"], height: int, data: bytes, sizes: Array) -> None:
        """Add cells to one level of a tree, and write the pages that they fill."""
        level, room = levels[height], int(_FULLNESS * self._page_size)
        level.extend(data, sizes)
        taken = level.bounds + 2 * np.arange(len(level.bounds))  # each cell has a pointer too
        first, dividers = 0, []
        # The cell between two pages moves up a level, and one must be left for the page after it.
        while (stop := int(taken.searchsorted(taken[first] + room))) < len(level) - 1:
            cell = level.data[level.bounds[stop] : level.bounds[stop + 1]]
            child = cell[: 4 * (height > 0)]
            number = self._write(level.page(first, stop, child, self._page_size))
            dividers.append(number + cell[len(child) :])
            first = stop + 1
        level.drop(first)
        if dividers:
            if level is levels[-1]:
                levels.append(_Level(_INTERIOR))
            self._add(levels, height + 1, b"".join(dividers), np.array(list(map(len, dividers))))

    def _write(self, page: bytes) -> bytes:
        """Append a page to the file, and return its number as a cell holds it."""
        if self._pages * self._page_size == _LOCK_OFFSET:
            self._file.write(bytes(self._page_size))
            self._pages += 1
        self._file.write(page)
        self._pages += 1
        return int(self._pages).to_bytes(4)


class _Level:
    """The cells of one level of a tree that are in no page yet, as their bytes and bounds."""

    def __init__(self, kind: int) -> None:
        self._kind, self.data, self.bounds = kind, b"", np.zeros(1, np.int64)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def extend(self, data: bytes, sizes: Array) -> None:
        self.bounds = np.append(self.bounds, len(self.data) + np.cumsum(sizes, dtype=np.int64))
        self.data += data

    def drop(self, cells: int) -> None:
        self.data = self.data[self.bounds[cells] :]
        self.bounds = self.bounds[cells:] - self.bounds[cells]

    def page(self, first: int, stop: int, last_child: bytes, size: int) -> bytes:
        """Return the page of some cells. Only an interior page has a `last_child`."""
        start, end = self.bounds.item(first), self.bounds.item(stop)
        pointers = (self.bounds[first:stop] + (size - end)).astype(">u2").tobytes()
        header = struct.pack(">BHHHB", self._kind, 0, stop - first, size - end + start, 0)
        cells = self.data[start:end]
        return (header + last_child + pointers).ljust(size - len(cells), b"\0") + cells


def _cells(columns: list[Array]) -> tuple[bytes, Array]:
    """Return rows as the cells of leaf pages, end to end, with the size of each.

    A cell is its record's size, the header's size, each column's type, and then the integers. Both
    sizes are below 128, and so take one byte.
    """
    rows = len(columns[0])
    widths = [int(_SIZES[_LEAST.searchsorted(column.max(), "right")]) for column in columns]
    # A row of `cells` for each byte that a cell may have, and which of those it has.
    cells = np.empty((2 + len(columns) + sum(widths), rows), np.uint8)
    is_used = np.ones(cells.shape, bool)
    cells[:2], place = 1 + len(columns), 2 + len(columns)
    for number, (column, width) in enumerate(zip(columns, widths, strict=True)):
        kinds = np.zeros(rows, np.uint8)
        for least in _LEAST[column.max() >= _LEAST].tolist():
            kinds += column >= least
        cells[2 + number], sizes = _TYPES.take(kinds), _SIZES.take(kinds)
        cells[0] += sizes
        for byte in reversed(range(width)):
            cells[place], is_used[place] = column >> 8 * byte, sizes > byte
            place += 1
    return cells.T.copy()[is_used.T.copy()].tobytes(), cells[0] + 1
