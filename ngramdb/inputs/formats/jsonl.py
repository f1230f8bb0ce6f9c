"""Reading JSON Lines and JSON arrays."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ngramdb.inputs.formats.json_array import array_items
from ngramdb.inputs.formats.nested import NestedReader
from ngramdb.inputs.streams import TextStream
from ngramdb.messages import option

_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class JsonLinesReader(NestedReader):
    """A reader of JSON objects or strings, given one a line or as the items of one array."""

    def objects(self) -> Iterator[tuple[int, dict[str, Any], str | None, Any]]:
        stream = self.stream
        if stream.starts_with("["):
            numbered = enumerate(array_items(stream), 1)
        else:
            numbered = enumerate(stream.lines(), 1)
        for line, raw in numbered:
            if text := raw.lstrip("\ufeff").strip():
                row = _parse(stream, line, text)
                yield line, row, raw, row


def _parse(stream: TextStream, line: int, text: str) -> dict[str, Any]:
    """Parse one line of JSON as an object. A bare string becomes the field `text`."""
    try:
        value = _DECODER.decode(text)
        if _SURROGATE_ESCAPE.search(text):
            value = _without_lone_surrogates(stream, line, value)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too long a number, or nested too deeply")
        raise stream.error(
            line, f"not valid JSON ({cause}); each line must hold one whole object"
        ) from None
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        raise stream.error(line, "expected a JSON object; write one object a line")
    return value


def _without_lone_surrogates(stream: TextStream, line: int, value: Any) -> Any:
    """Return a JSON value with U+FFFD for each lone surrogate, or raise if errors are strict.

    Text that was cut in the middle of an emoji leaves half of a surrogate pair.
    """
    text, halves = _SURROGATE.subn("\ufffd", json.dumps(value, ensure_ascii=False))
    if halves and stream.options.errors == "strict":
        raise stream.error(
            line,
            f"half of a surrogate pair; pass {option('errors', 'replace')} to read it as U+FFFD",
        )
    return json.loads(text)
