"""Writing JSON Lines and JSON arrays."""

import json
import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ngramdb.inputs.records import Record, WholeRecord
from ngramdb.outputs.writer import Scored, TableWriter, rows_of


class JsonLinesWriter(TableWriter):
    """A writer of one JSON object a line.

    A row that came as JSON keeps its own text, so that no number is rounded or respelt.
    """

    def write(self, scored: Scored) -> None:
        self.file.write("".join(f"{line}\n" for line in self.lines(scored)).encode())

    def lines(self, scored: Scored) -> Iterator[str]:
        """Yield each record as a JSON object with the new column last, without a line end."""
        name = json.dumps(self.column, ensure_ascii=False)
        for is_json, group in groupby(scored, lambda pair: _is_json(pair[0])):
            if is_json:
                for record, value in group:
                    start = record.raw.lstrip("\ufeff").strip()[:-1]
                    yield f"{start}, {name}: {as_json(value)}}}"
            else:
                records, values = zip(*group, strict=True)
                for row, value in zip(rows_of(records), values, strict=True):
                    yield as_json(row | {self.column: value})


class JsonArrayWriter(JsonLinesWriter):
    """A writer of one JSON array, with an object on each line."""

    _separator = "[\n"

    def write(self, scored: Scored) -> None:
        if scored:
            self.file.write((self._separator + ",\n".join(self.lines(scored))).encode())
            self._separator = ",\n"

    def finish(self) -> None:
        self.file.write(b"[]\n" if self._separator == "[\n" else b"\n]\n")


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
