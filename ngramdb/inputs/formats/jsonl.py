"""Reading JSON Lines and JSON arrays."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from ngramdb.errors import InputError
from ngramdb.inputs.formats.nested import NestedReader
from ngramdb.inputs.streams import TextStream
from ngramdb.messages import option

_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")

_READ_CHARS = 1 << 16
_DEEPEST = 1000
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+(?:"|(\\?)\Z)', re.DOTALL)  # perhaps unfinished
_BRACKET = re.compile(r"[][{}]")


class JsonLinesReader(NestedReader):
    """A reader of JSON objects or strings, given one a line or as the items of one array."""

    def objects(self) -> Iterator[tuple[int, dict[str, Any], str | None, Any]]:
        stream = self.stream
        lines = _array_items(stream) if stream.starts_with("[") else stream.lines()
        for line, raw in enumerate(lines, 1):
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
        raise stream.file.error(
            line, f"not valid JSON ({cause}); each line must hold one whole object"
        ) from None
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        raise stream.file.error(line, "expected a JSON object; write one object a line")
    return value


def _without_lone_surrogates(stream: TextStream, line: int, value: Any) -> Any:
    """Return a JSON value with U+FFFD for each lone surrogate, or raise if errors are strict.

    Text that was cut in the middle of an emoji leaves half of a surrogate pair.
    """
    text, halves = _SURROGATE.subn("\ufffd", json.dumps(value, ensure_ascii=False))
    if halves and stream.options.errors == "strict":
        raise stream.file.error(
            line,
            f"half of a surrogate pair; pass {option('errors', 'replace')} to read it as U+FFFD",
        )
    return json.loads(text)


def _array_items(stream: TextStream) -> Iterator[str]:
    """Yield each item of a file's JSON array as a line of JSON Lines, however large the file."""
    import ijson

    parsed: list[Any] = ijson.sendable_list()
    parser, items, pending = ijson.items_coro(parsed, "item"), 0, 0
    try:
        for piece in _check_depth(stream.pieces(_READ_CHARS)):
            parser.send(piece.encode())
            pending = 0 if parsed else pending + len(piece)
            stream.check_record(pending, items + 1)
            # The parser's own floats refuse large integers, so it gives decimals.
            yield from [
                json.dumps(item, ensure_ascii=False, default=float) + "\n" for item in parsed
            ]
            items += len(parsed)
            parsed.clear()
        parser.close()
    except (ijson.JSONError, RecursionError, ValueError, ArithmeticError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{stream.file}, item {items + len(parsed) + 1}: not valid JSON ({cause}); the file "
            "must be one whole array, or have one object a line"
        ) from None


def _check_depth(pieces: Iterator[str]) -> Iterator[str]:
    """Yield pieces of JSON text unchanged, but raise ValueError if they nest too deeply.

    The parser's memory grows with the square of the depth, so it must not see deep nesting.
    """
    depth, unfinished = 0, ""
    for piece in pieces:
        parts = _STRING.split(unfinished + piece)
        unfinished = "" if len(parts) == 1 or parts[-2] is None else '"' + parts[-2]
        steps = (1 if each in "[{" else -1 for each in _BRACKET.findall("".join(parts[::2])))
        depths = list(accumulate(steps, initial=depth))
        if max(depths) > _DEEPEST:
            raise ValueError("nested too deeply")
        depth = depths[-1]
        yield piece
