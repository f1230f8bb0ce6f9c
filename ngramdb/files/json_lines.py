"""Reading and writing JSON Lines and JSON arrays."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress, islice, repeat
from operator import itemgetter
from typing import Any

from ngramdb import limits
from ngramdb._util.threads import batches
from ngramdb.errors import InputError, option
from ngramdb.files.outputs import NewValues, NewWriter, TableWriter
from ngramdb.files.records import Layout, Rows
from ngramdb.files.tables import (
    MISSING,
    AmbiguousName,
    TableReader,
    is_absent,
    value_at,
    wanted_columns,
)

_LAYOUT = Layout()  # of rows whose `raws` are JSON
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")

_READ_CHARS = 1 << 16
_ITEM_DECODER = json.JSONDecoder()  # strict, so that no string holds a line break
# What comes before an array's first item and before a later one, and what may come instead.
_FIRST = re.compile(r"\s*\[\s*"), re.compile(r"\s*\[\s*\]\s*")
_LATER = re.compile(r"\s*,\s*"), re.compile(r"\s*\]\s*")


class JsonReader(TableReader):
    """A reader of JSON objects or strings, given one a line or as the items of one array.

    Rows without the text field are reported and left out. A field that no row has is an error.
    """

    has_typed_cells = True

    def writer(self) -> NewWriter:
        return JsonArrayWriter if self.stream.starts_with("[") else JsonLinesWriter

    def batches(self) -> Iterator[Rows]:
        wanted, texts = wanted_columns(self.options), len(self.options.text_column) or 1
        unseen, example = list(range(len(wanted))), None
        left_out = first_left_out = 0
        for lines, raws, objects in self._objects():
            columns = [self._column(objects, name, lines) for _, name in wanted]
            unseen = [n for n in unseen if all(map(is_absent, columns[n]))]
            example = example or (lines[0], _field_names(objects[0]))
            if MISSING in columns[0]:
                found = [row.count(MISSING) < texts for row in zip(*columns[:texts], strict=True)]
                if not all(found):
                    left_out += found.count(False)
                    first_left_out = first_left_out or lines[found.index(False)]
                every: list[Sequence[Any]] = [lines, raws, objects, *columns]
                lines, raws, objects, *columns = (list(compress(each, found)) for each in every)
            yield self.rows_of(columns, lines, raws, objects, _LAYOUT)
        if example and unseen:
            raise self.no_column(example[0], *wanted[unseen[0]], example[1])
        if left_out:
            self.notes.warnings.append(
                f"{self.file}: left out {left_out:,} row(s) with no field {wanted[0][1]!r}, "
                f"the first on line {first_left_out}"
            )

    def _column(self, objects: list[dict[str, Any]], name: str, lines: Sequence[int]) -> list[Any]:
        """Return each object's value at a path, or else that of its folders, or MISSING."""
        with suppress(KeyError):
            return list(map(itemgetter(name), objects))
        values, default = [], self.partition.get(name, MISSING)
        for line, row in zip(lines, objects, strict=True):
            try:
                values.append(default if (value := value_at(row, name)) is MISSING else value)
            except AmbiguousName as error:
                raise self.file.error(line, str(error)) from None
        return values

    def _objects(self) -> Iterator[tuple[Sequence[int], Sequence[str], list[dict[str, Any]]]]:
        """Yield the numbers, texts and objects of the lines that aren't blank, in batches."""
        source: Iterable[Any] = self.stream.line_batches()
        if self.stream.starts_with("["):
            items = batches(self._array_items(), lambda item: len(item[1]), _READ_CHARS)
            source = (zip(*some, strict=True) for some in items)
        for lines, raws in source:
            texts = _trimmed(raws)
            if not all(texts):
                lines, raws, texts = (list(compress(each, texts)) for each in (lines, raws, texts))
            if texts:
                yield lines, raws, self._parse(texts, lines)

    def _parse(self, texts: list[str], lines: Sequence[int]) -> list[dict[str, Any]]:
        """Parse some lines as objects, all at once. A bare string becomes the field `text`."""
        mark = int.from_bytes(os.urandom(7))  # it comes back between the items if each is whole
        array = f"[{f',{mark},'.join(texts)}]"
        try:
            items = _DECODER.decode(array)
            if len(items) != 2 * len(texts) - 1 or items[1::2] != [mark] * (len(texts) - 1):
                raise json.JSONDecodeError("Extra data", "", 0)
            objects: list[Any] = items[::2]
            kinds = set(map(type, objects))
            cause = "" if kinds <= {dict, str} else "expected a JSON object; write one a line"
            if _SURROGATE_ESCAPE.search(array):  # text that was cut inside an emoji has half a pair
                mended, halves = _SURROGATE.subn("\ufffd", json.dumps(objects, ensure_ascii=False))
                objects = json.loads(mended) if halves else objects
                if halves and self.options.errors == "strict":
                    advice = f"pass {option('errors', 'replace')} to read it as U+FFFD"
                    cause = f"half of a surrogate pair; {advice}"
        except (ValueError, RecursionError) as error:
            cause = f"not valid JSON ({_fault(error)}); each line must hold one whole object"
        if cause and len(texts) == 1:
            raise self.file.error(lines[0], cause)
        if cause:  # parsing each line alone shows which one it is
            return [self._parse([text], [n])[0] for text, n in zip(texts, lines, strict=True)]
        if str in kinds:
            return [{"text": each} if isinstance(each, str) else each for each in objects]
        return objects

    def _array_items(self) -> Iterator[tuple[int, str]]:
        """Yield the number of each item in the file's array, and its own text on one line.

        A streaming parser would respell numbers, and replace half of a surrogate pair in silence.
        """
        pieces, text, at, number = self.stream.pieces(_READ_CHARS), "", 0, 1
        while True:
            before, ending = _FIRST if number == 1 else _LATER
            try:
                if not (gap := before.match(text, at)):
                    raise json.JSONDecodeError("Expecting ',' or the file's end after ']'", "", 0)
                at = _ITEM_DECODER.raw_decode(text, gap.end())[1]
            except (ValueError, RecursionError) as error:
                # The item may only be cut. Doubling keeps the repeated parsing of it linear.
                text, at = text[at:], 0
                is_long = len(text) > limits.MAX_RECORD_CHARS
                if not is_long and (more := "".join(islice(pieces, len(text) // _READ_CHARS + 1))):
                    text += more
                    continue
                if not is_long and ending.fullmatch(text):
                    return
                raise InputError(
                    f"{self.file}, item {number}: not valid JSON ({_fault(error)}); the file must "
                    "have one object a line, or be one whole array whose items are within the "
                    f"limit of {limits.MAX_RECORD_CHARS:,} characters"
                ) from None
            self.stream.check_record(at - gap.end(), number)
            yield number, " ".join(map(str.strip, text[gap.end() : at].split("\n"))) + "\n"
            number += 1


def _trimmed(raws: Iterable[str]) -> list[str]:
    """Return lines without the white space around them, or a joined file's byte order mark."""
    return list(map(str.strip, map(str.lstrip, raws, repeat("\ufeff"))))


def _fault(error: ValueError | RecursionError) -> str:
    """Return what the parser found wrong, without its place."""
    if isinstance(error, RecursionError):
        return "nested too deeply"
    return getattr(error, "msg", "too long a number")


def _field_names(value: Any, depth: int = 3) -> list[str]:
    """Return the dotted paths of a row's fields, down to `depth` levels, for an error message."""
    if isinstance(value, list) and value:
        value = value[0]
    if not isinstance(value, dict) or not depth:
        return []
    names = []
    for key, item in value.items():
        names += [f"{key}.{inner}" for inner in _field_names(item, depth - 1)] or [key]
    return names


class JsonLinesWriter(TableWriter):
    """A writer of one JSON object a line.

    A row that came as JSON keeps its own text, so that no number is rounded or respelt.
    """

    def write(self, rows: Rows, columns: NewValues) -> None:
        self.file.write("\n".join([*self._lines(rows, columns), ""]).encode())

    def _lines(self, rows: Rows, columns: NewValues) -> Iterator[str]:
        """Yield each row as a JSON object with the new columns last, without a line end."""
        objects: Iterable[str]
        if rows.layout is _LAYOUT:  # of which any row may be a bare string
            own = zip(_trimmed(rows.raws), rows.cells, strict=True)
            objects = [text if text[0] == "{" else as_json(row) for text, row in own]
        else:
            objects = map(as_json, rows.dicts())
        parts: list[Iterable[str]] = [map(itemgetter(slice(-1)), objects)]
        for name, values in zip(self.names, columns, strict=True):
            parts += repeat(f", {as_json(name)}: "), _each_as_json(values)
        return map("".join, zip(*parts, repeat("}")))


class JsonArrayWriter(JsonLinesWriter):
    """A writer of one JSON array, with an object on each line."""

    _separator = "[\n"

    def write(self, rows: Rows, columns: NewValues) -> None:
        self.file.write((self._separator + ",\n".join(self._lines(rows, columns))).encode())
        self._separator = ",\n"

    def finish(self) -> None:
        self.file.write(b"[]\n" if self._separator == "[\n" else b"\n]\n")


def _each_as_json(values: Sequence[Any]) -> Iterable[str]:
    """Return each value as JSON. Numbers are encoded as one list, which is far faster."""
    if values and set(map(type, values)) <= {int, float, type(None)}:
        return as_json(list(values))[1:-1].split(", ")
    return map(as_json, values)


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
