"""A document's fields: their names, their form as JSON, and the table that gives them to files."""

import json
import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import chain, repeat
from json.encoder import encode_basestring
from typing import Any

import numpy as np

from ngramdb import limits
from ngramdb.documents.contents import NO_FIELDS
from ngramdb.errors import InputError, few, option, warn
from ngramdb.files.finding import Listing
from ngramdb.files.input_file import InputFile, path_text, slashed, split_extension
from ngramdb.files.json_lines import as_json, as_text, finite_only
from ngramdb.files.options import ReadOptions
from ngramdb.files.reader import FileReader, has_columns, reader_for
from ngramdb.files.records import Record, Rows, column_key, record_error, typed_cell
from ngramdb.files.tables import nesting_depth
from ngramdb.settings import StrPath
from ngramdb.text.normalizing import require_unicode

VIEW_COLUMNS = "model", "source", "number", "line", "sentences", "words", "added_at", "fields"
_KEY = "file"  # the column of a side table that names the files

# How SQL sees a value of each type. One of any other type may become either a number or text.
NUMBER, TEXT = "number", "text"
_KINDS: dict[type, list[str]] = {
    int: [NUMBER],
    float: [NUMBER],
    bool: [NUMBER],
    str: [TEXT],
    list: [TEXT],
    dict: [TEXT],
    type(None): [],
}


def _plain(value: Any) -> Any:
    """Return a value that JSON has no type for as a number if it is one, and otherwise as text."""
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas's missing values
        return None
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    if isinstance(value, np.generic | np.ndarray):
        return finite_only(value.tolist())
    if isinstance(value, Decimal) and value.is_finite():
        number = int(value) if value == value.to_integral() and abs(value) < 2**63 else float(value)
        return number if Decimal(str(number)) == value else str(value)
    return as_text(value)


_ENCODER = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
)


class FieldEncoder:
    """Writes documents' fields as JSON, and notes the names and kinds of value that it meets."""

    def __init__(self) -> None:
        self._kinds: dict[str, set[str]] = {}
        self._shapes: set[tuple[Any, ...]] = set()  # the names and types of plain fields so far

    @property
    def kinds(self) -> str:
        """Return a JSON object with the kinds of value that each field may hold."""
        return dumped_kinds(self._kinds) if self._kinds else NO_FIELDS

    def encode(self, fields: dict[str, Any], source: object, line: int) -> str:
        """Return a document's fields as JSON, or raise InputError with its source and line."""
        if not fields:
            return NO_FIELDS
        try:
            if (*fields, *map(type, fields.values())) not in self._shapes:
                self._note(fields)
            text = as_json(fields, _ENCODER)
            if not text.isascii():
                require_unicode(text)
            if len(text) > limits.MAX_FIELDS_CHARS:
                name = max(fields, key=lambda name: len(name + as_json(fields[name], _ENCODER)))
                raise InputError(
                    f"the fields are longer than the limit of {limits.MAX_FIELDS_CHARS:,} "
                    f"characters; shorten {name[:40]!r}, or don't keep it"
                )
        except (InputError, TypeError, ValueError) as error:
            raise InputError(f"{source}, line {line}: {error}") from None
        return text

    def encode_columns(
        self, columns: dict[str, list[Any]], source: str, lines: Sequence[int]
    ) -> list[str]:
        """Return what `encode` does for each of some documents, given a list for each field."""
        if not (columns and lines):
            return [NO_FIELDS] * len(lines)
        rows = (
            dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True)
        )
        encoded = map(self.encode, rows, repeat(source), lines)
        first = next(encoded)  # which checks the names, and notes the kinds
        kinds = [set(map(type, each)) for each in columns.values()]
        if all(kind in ({int}, {str}) for kind in kinds):
            template = ",".join(
                _ENCODER.encode(name).replace("%", "%%") + ":%s" for name in columns
            )
            cells = (
                map(encode_basestring, each) if str in kind else each
                for each, kind in zip(columns.values(), kinds, strict=True)
            )
            texts = list(map(f"{{{template}}}".__mod__, zip(*cells, strict=True)))
            with suppress(InputError):  # what is wrong is named below, with its line
                require_unicode("".join(texts))
                if max(map(len, texts)) <= limits.MAX_FIELDS_CHARS:
                    return texts
        return [first, *encoded]

    def _note(self, fields: dict[str, Any]) -> None:
        """Check the names and nesting of some fields, and note their kinds."""
        for name, value in fields.items():
            if not (isinstance(name, str) and name.strip()) or "\0" in name:
                raise InputError(f"{name!r:.40} can't be a field's name; give some text")
            self._kinds.setdefault(name, set()).update(_KINDS.get(type(value), [NUMBER, TEXT]))
        depth = nesting_depth(list(fields.values())) - 1
        if depth > limits.MAX_NESTING:
            raise InputError(f"a field is nested deeper than the limit of {limits.MAX_NESTING}")
        if not depth and len(self._shapes) < 1000:
            self._shapes.add((*fields, *map(type, fields.values())))


def dumped_kinds(kinds: Mapping[str, Iterable[str]]) -> str:
    """Return the kinds of value of each field as a store records them."""
    return _ENCODER.encode({name: sorted(kinds[name]) for name in sorted(kinds)})


def joined_kinds(several: Iterable[Mapping[str, Iterable[str]]]) -> dict[str, set[str]]:
    """Return the kinds of value that each field has in any of several sources."""
    joined: dict[str, set[str]] = {}
    for kinds in several:
        for name, own in kinds.items():
            joined.setdefault(name, set()).update(own)
    return joined


def column_names(fields: Collection[str], taken: Collection[str] = VIEW_COLUMNS) -> dict[str, str]:
    """Return the column for each field: its own name, or `kept_NAME` if that name is taken."""
    columns = {}
    for name in fields:
        column = name
        while column.lower() in taken or (column != name and column in fields):
            column = f"kept_{column}"
        columns[name] = column
    return columns


def with_fields(
    files: list[InputFile], table: StrPath, options: ReadOptions, must_match: bool
) -> tuple[list[InputFile], str | None]:
    """Return some files, each with the fields of its row in a table or none, and its delimiter.

    Warn of files and rows that are left over. Raise InputError if a row is ambiguous, or if some
    row `must_match` a file and none does.
    """
    key = options.fields_key or _KEY
    by_path, by_name, by_stem = defaultdict(list), defaultdict(list), defaultdict(list)
    for place, file in enumerate(files):
        own, stem = file.below or os.path.basename(file.path), split_extension(file.path)[0]
        for path in {own, file.path}:
            by_path[_comparable(path)].append(place)
        by_name[_comparable(os.path.basename(file.path))].append(place)
        for path in {stem, os.path.join(os.path.dirname(own), stem)}:
            by_stem[_comparable(path)].append(place)
    found: dict[int, dict[str, Any]] = {}
    strays = []
    folder = os.path.dirname(os.path.abspath(table))
    reader, batches = _read(table, key, options.encoding)
    for record, fields in _rows(reader, batches, key):
        given = record.text.strip()
        places = by_path.get(_comparable(given)) or by_name.get(_comparable(given))
        places = places or by_path.get(_comparable(os.path.join(folder, given)))
        places = places or by_stem.get(_comparable(given), [])
        if len(places) > 1:
            rivals = few([str(files[place]) for place in places])
            raise record_error(record, f"{given!r} could be any of {rivals}; give more of its path")
        if not places:
            strays.append(given or f"line {record.line}")
        elif found.setdefault(places[0], fields) != fields:
            raise record_error(record, f"{files[places[0]]} has another row already; keep one")
    name = path_text(os.fspath(table))
    if must_match and not found:
        example = path_text(files[0].below or os.path.basename(files[0].path))
        raise InputError(
            f"no row of {name} matches a file, so nothing was written; its column {key!r} must "
            f"hold paths such as {example!r}" + (f", but has {few(strays)}" if strays else "")
        )
    if lacking := [str(file) for place, file in enumerate(files) if place not in found]:
        warn(f"{name} has no row for {len(lacking):,} file(s): {few(lacking)}")
    if strays:
        warn(f"{name} has {len(strays):,} row(s) that match no file: {few(strays)}")
    files = [replace(file, fields=found.get(place, {})) for place, file in enumerate(files)]
    return files, reader.notes.delimiter


def _comparable(path: str) -> str:
    """Return a path in the form that is compared, which is the same on every system."""
    return unicodedata.normalize("NFC", posixpath.normpath(slashed(path_text(path))))


def _read(table: StrPath, key: str, encoding: str) -> tuple[FileReader, list[Rows]]:
    """Return a table's reader and its rows, whose texts are their `key`."""
    if encoding != "utf-8":
        with suppress(InputError):  # a table in UTF-8 has always gone with files in any encoding
            return _read(table, key, "utf-8")
    options = ReadOptions(text_column=(key,), whole_rows=True, encoding=encoding, fields_key=key)
    try:
        listing = Listing(table, options)
        if any(root.is_folder for root in listing.roots) or not has_columns(listing.files[0]):
            raise InputError("it must be one table, such as a CSV, JSON or Excel file")
        with reader_for(listing.files[0], options) as reader:
            batches = list(reader.rows())
    except InputError as error:
        raise InputError(
            f"cannot use {path_text(os.fspath(table))} for {option('fields')}, which takes a table "
            f"that is saved as UTF-8 or in the given {option('encoding')}, and has a column "
            f"{key!r} or the one that {option('fields_key')} names: {_cause(error)}"
        ) from None
    for note in reader.notes.warnings:
        warn(note)
    return reader, batches


def _rows(
    reader: FileReader, batches: list[Rows], key: str
) -> Iterator[tuple[Record, dict[str, Any]]]:
    """Yield each row that isn't blank, as its record and its other columns."""
    pairs = (zip(rows.records(), rows.dicts(named_only=True), strict=True) for rows in batches)
    for record, row in chain.from_iterable(pairs):
        fields = {
            name.strip(): value if reader.has_typed_cells else typed_cell(value)
            for number, (name, value) in enumerate(row.items(), 1)
            if column_key(name) not in (column_key(key), "") and str(number) != key
        }
        if record.text.strip() or any(value is not None for value in fields.values()):
            yield record, fields


def _cause(error: InputError) -> str:
    """Return an error's first sentence, without the advice about options that follows it."""
    return error.template.partition(". ")[0]
