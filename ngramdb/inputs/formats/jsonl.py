"""JSON Lines files to records."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ngramdb.inputs.formats.columns import Columns, has_column
from ngramdb.inputs.formats.table import TableReader
from ngramdb.inputs.records import Record
from ngramdb.inputs.streams import TextStream
from ngramdb.messages import option

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class JsonLinesReader(TableReader):
    """Each line holds an object, or just a string."""

    def rows(self) -> Iterator[Record]:
        stream = self.stream
        names: list[str] = []
        columns, label, labels_seen = None, self.options.label_column, False
        unlabelled: list[str] = []  # the keys of a row without the label
        for raw in stream.lines():
            if text := raw.lstrip("\ufeff").strip():
                row = _parse(stream, text)
                if label and not has_column(list(row), label):
                    unlabelled, row = list(row), row | {label: None}
                else:
                    labels_seen = True
                if columns is None or list(row) != names:
                    names = list(row)
                    columns = Columns.find(self, names, stream.line)
                yield columns.record(list(row.values()), stream.line, raw)
        if unlabelled and not labels_seen:
            Columns.find(self, unlabelled, stream.line)  # names the missing column


def _parse(stream: TextStream, text: str) -> dict[str, Any]:
    try:
        value = json.loads(text, strict=False, parse_constant=lambda _: None)
        if _SURROGATE_ESCAPE.search(text):
            value = _without_lone_surrogates(stream, value)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too long a number, or nested too deeply")
        raise stream.error(
            stream.line, f"not valid JSON ({cause}); each line must hold one whole object"
        ) from None
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        raise stream.error(stream.line, "expected a JSON object; write one object a line")
    return value


def _without_lone_surrogates(stream: TextStream, value: Any) -> Any:
    """Text that was cut in the middle of an emoji leaves half of a surrogate pair."""
    text, halves = _SURROGATE.subn("\ufffd", json.dumps(value, ensure_ascii=False))
    if halves and stream.options.errors == "strict":
        raise stream.error(
            stream.line,
            f"half of a surrogate pair; pass {option('errors', 'replace')} to read it as U+FFFD",
        )
    return json.loads(text)
