"""A document's fields: their form as JSON, and the names of their columns."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import repeat
from json.encoder import encode_basestring
from typing import Any

import numpy as np

from ngramdb import limits
from ngramdb.documents.rows import NO_FIELDS
from ngramdb.errors import InputError
from ngramdb.inputs.formats.columns import nesting_depth
from ngramdb.outputs.json import as_json, as_text, finite_only
from ngramdb.tokens.normalizing import require_unicode

VIEW_COLUMNS = "model", "source", "number", "line", "sentences", "words", "added_at", "fields"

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


# How to write the values of a column that has just one of these types.
_PLAIN_COLUMNS: dict[frozenset[type], Callable[[Any], str]] = {
    frozenset([int]): str,
    frozenset([str]): encode_basestring,
}


class FieldEncoder:
    """Writes documents' fields as JSON, and notes the names and kinds of value that it meets."""

    def __init__(self) -> None:
        self._kinds: dict[str, set[str]] = {}
        self._shapes: set[tuple[Any, ...]] = set()  # the names and types of plain fields so far

    @property
    def kinds(self) -> str:
        """Return a JSON object with the kinds of value that each field may hold."""
        return dumped_kinds(self._kinds)

    def encode(self, fields: dict[str, Any], source: str, line: int) -> str:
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
        kinds = [frozenset(map(type, each)) for each in columns.values()]
        if set(kinds) <= _PLAIN_COLUMNS.keys():
            template = ",".join(
                _ENCODER.encode(name).replace("%", "%%") + ":%s" for name in columns
            )
            cells = map(map, map(_PLAIN_COLUMNS.__getitem__, kinds), columns.values())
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
