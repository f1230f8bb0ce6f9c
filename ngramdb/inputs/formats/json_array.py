"""Streaming the items of a file that is one JSON array, however large."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from ngramdb.errors import InputError
from ngramdb.inputs.streams import TextStream

_READ_CHARS = 1 << 16
_DEEPEST = 1000
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+(?:"|(\\?)\Z)', re.DOTALL)  # perhaps unfinished
_BRACKET = re.compile(r"[][{}]")


def array_items(stream: TextStream) -> Iterator[str]:
    """Yield each item of a file's JSON array as a line of JSON Lines."""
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
