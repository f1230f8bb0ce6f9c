"""Writing JSON Lines and JSON arrays."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any

from ngramdb.inputs.blocks import RecordBlock
from ngramdb.inputs.records import Record, WholeRecord
from ngramdb.outputs.writer import Columns, TableWriter, rows_of


class JsonLinesWriter(TableWriter):
    """A writer of one JSON object a line.

    A row that came as JSON keeps its own text, so that no number is rounded or respelt.
    """

    def write(self, block: RecordBlock, columns: Columns) -> None:
        self.file.write("\n".join([*self.lines(block, columns), ""]).encode())

    def lines(self, block: RecordBlock, columns: Columns) -> Iterator[str]:
        """Yield each record as a JSON object with the new columns last, without a line end."""
        objects = block.json.lines if block.json else _as_objects(block.records)
        parts: list[Iterable[str]] = [map(itemgetter(slice(-1)), objects)]
        for name, values in zip(self.names, columns, strict=True):
            parts += repeat(f", {as_json(name)}: "), _each_as_json(values)
        return map("".join, zip(*parts, repeat("}")))


class JsonArrayWriter(JsonLinesWriter):
    """A writer of one JSON array, with an object on each line."""

    _separator = "[\n"

    def write(self, block: RecordBlock, columns: Columns) -> None:
        if block:
            self.file.write((self._separator + ",\n".join(self.lines(block, columns))).encode())
            self._separator = ",\n"

    def finish(self) -> None:
        self.file.write(b"[]\n" if self._separator == "[\n" else b"\n]\n")


def _as_objects(records: Sequence[Record]) -> Iterator[str]:
    """Yield the row behind each record as the text of a JSON object."""
    for is_json, group in groupby(records, _is_json):
        if is_json:
            yield from (record.raw.lstrip("\ufeff").strip() for record in group)
        else:
            yield from map(as_json, rows_of(list(group)))


def _each_as_json(values: Sequence[Any]) -> Iterable[str]:
    """Return each value as JSON. Numbers are encoded as one list, which is far faster."""
    if values and set(map(type, values)) <= {int, float, type(None)}:
        return as_json(list(values))[1:-1].split(", ")
    return map(as_json, values)


def _is_json(record: Record) -> bool:
    """Return whether a record's raw text is a JSON object, to which a field can be appended."""
    is_object = isinstance(record, WholeRecord) and isinstance(record.row, dict)
    return is_object and record.raw.rstrip().endswith("}")


def as_text(value: Any) -> str:
    """Return a value as text, with bytes in hexadecimal and dates and times in ISO 8601."""
    if isinstance(value, bytes):
        return value.hex()
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=as_text)


def as_json(value: Any, encoder: json.JSONEncoder = _ENCODER) -> str:
    """Return a value as strict JSON, with null for NaN and infinity.

    The default encoder writes dates and decimals as text.
    """
    try:
        return encoder.encode(value)
    except ValueError:
        return encoder.encode(finite_only(value))


def finite_only(value: Any) -> Any:
    """Return a value with None in place of each infinity or NaN, at any depth."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: finite_only(item) for key, item in value.items()}
    return list(map(finite_only, value)) if isinstance(value, list | tuple) else value


def as_cell(value: Any) -> str:
    """Return a value as the text of a cell: empty for None, and JSON for a list, object or bool."""
    if value is None:
        return ""
    return as_json(value) if isinstance(value, dict | list | bool) else as_text(value)
