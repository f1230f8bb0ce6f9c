"""JSON Lines, and a JSON array."""

import json
import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ngramdb.inputs.records import Record, WholeRecord
from ngramdb.outputs.writer import Scored, TableWriter


class JsonLinesWriter(TableWriter):
    """A row that came as JSON keeps its very text, so no number is rounded or respelt."""

    def write(self, scored: Scored) -> None:
        self.file.write("".join(f"{line}\n" for line in self.lines(scored)).encode())

    def lines(self, scored: Scored) -> Iterator[str]:
        """Each record's object."""
        name = json.dumps(self.column, ensure_ascii=False)
        for is_json, group in groupby(scored, lambda pair: _is_json(pair[0])):
            if is_json:
                for record, value in group:
                    start = record.raw.lstrip("\ufeff").strip()[:-1]
                    yield f"{start}, {name}: {as_json(value)}}}"
            else:
                yield from map(as_json, self.objects(list(group)))


class JsonArrayWriter(JsonLinesWriter):
    """An item on each line."""

    _separator = "[\n"

    def write(self, scored: Scored) -> None:
        if scored:
            self.file.write((self._separator + ",\n".join(self.lines(scored))).encode())
            self._separator = ",\n"

    def finish(self) -> None:
        self.file.write(b"[]\n" if self._separator == "[\n" else b"\n]\n")


def _is_json(record: Record) -> bool:
    is_object = isinstance(record, WholeRecord) and isinstance(record.row, dict)
    return is_object and record.raw.rstrip().endswith("}")


def as_json(value: Any) -> str:
    """Strict JSON, in which a number that isn't finite is null, and a date or a decimal is text."""
    return json.dumps(_strict(value), ensure_ascii=False, default=as_text)


def as_text(value: Any) -> str:
    """A value for which a format has no type."""
    if isinstance(value, bytes):
        return value.hex()
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def _strict(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    return list(map(_strict, value)) if isinstance(value, list | tuple) else value
