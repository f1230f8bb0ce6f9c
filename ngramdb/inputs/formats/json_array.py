"""The items of a file that is one JSON array, however large."""

import json
from collections.abc import Iterator
from typing import Any

from ngramdb.errors import InputError
from ngramdb.inputs.streams import TextStream

_READ_CHARS = 1 << 16


def array_items(stream: TextStream) -> Iterator[str]:
    """Each item as a line of JSON Lines."""
    import ijson

    parsed: list[Any] = ijson.sendable_list()
    parser, items, pending = ijson.items_coro(parsed, "item"), 0, 0
    try:
        for piece in stream.pieces(_READ_CHARS):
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
