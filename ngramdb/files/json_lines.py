"""Reading and writing JSON Lines and JSON arrays."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice, repeat
from operator import itemgetter
from typing import Any

from ngramdb.errors import InputError, option
from ngramdb.files.records import JsonRows, Record, RecordBlock, RowColumns, WholeRecord
from ngramdb.files.streams import TextStream, with_lf
from ngramdb.files.tables import FieldFinder, NestedReader, Object, in_columns, wanted_columns
from ngramdb.files.writer import NewValues, TableWriter, rows_of

_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")

_READ_CHARS = 1 << 16
_ARRAY_DECODER = json.JSONDecoder()  # strict, so that no string holds a line break
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_LONGEST_WORD = 16  # of JSON's literals and escapes, any of which the end of a piece may cut


class JsonLinesReader(NestedReader):
    """A reader of JSON objects or strings, given one a line or as the items of one array."""

    @property
    def is_array(self) -> bool:
        """Whether the file is one JSON array."""
        return self.stream.starts_with("[")

    def objects(self) -> Iterator[Object]:
        return self._objects(_ArrayItems(self.stream) if self.is_array else self.stream.lines(), 1)

    def _objects(self, lines: Iterable[str], first: int) -> Iterator[Object]:
        """Yield the row on each line that isn't blank, given the first line's number."""
        for line, raw in enumerate(lines, first):
            if text := raw.lstrip("\ufeff").strip():
                row = _parse(self.stream, line, text)
                yield line, row, raw, row

    def blocks(self, as_documents: bool) -> Iterator[Record | RecordBlock]:
        (_, name), *others = wanted_columns(self.options)
        if others or self.is_array or self.options.split != "lines":
            yield from super().blocks(as_documents)
            return
        finder = FieldFinder(self)

        def records(lines: list[str], first: int) -> Iterator[Record]:
            return map(self._in_sentences, finder.records(self._objects(lines, first)))

        for first, lines, plain in self._line_blocks(name):
            if plain:
                finder.note_all_seen()
                texts = list(map(with_lf, plain[0])) if "\r" in "".join(plain[0]) else plain[0]
                yield RecordBlock(texts, partial(records, lines, first), plain[1])
            else:
                yield from records(lines, first)
        finder.finish()

    def columns(self) -> Iterator[RowColumns]:
        options = self.options
        if len(options.text_column) > 1 or options.label_column or self.is_array:
            yield from super().columns()
            return
        finder = FieldFinder(self)
        for first, lines, plain in self._line_blocks((*options.text_column, "text")[0]):
            kept = plain and _flat_columns(plain[1].objects, options.keep)
            if plain and kept is not None:
                finder.note_all_seen()
                numbers, labels = range(first, first + len(lines)), [self.file.label] * len(lines)
                yield RowColumns(plain[0], numbers, labels, kept)
            else:
                yield from in_columns(finder.records(self._objects(lines, first)))
        finder.finish()

    def _line_blocks(
        self, name: str
    ) -> Iterator[tuple[int, list[str], tuple[list[str], JsonRows] | None]]:
        """Yield the file's lines in blocks, with the first one's number and their `_plain_rows`."""
        first = 1
        for text in self.stream.line_blocks(_READ_CHARS):
            lines = with_lf(text).removesuffix("\n").split("\n")
            yield first, lines, self._plain_rows(text, lines, name)
            first += len(lines)

    def _plain_rows(
        self, text: str, lines: list[str], name: str
    ) -> tuple[list[str], JsonRows] | None:
        """Return the texts and rows of some lines, if each is an object with a string under `name`.

        They are parsed as one array. Anything unusual is left to `_objects`.
        """
        lines = list(map(str.strip, lines))
        mark = int.from_bytes(os.urandom(7))  # it comes back between the items if each is whole
        try:
            items = _DECODER.decode(f"[{f',{mark},'.join(lines)}]")
            objects = items[::2]
            texts = list(map(itemgetter(name), objects))
            if _SURROGATE_ESCAPE.search(text):
                json.dumps(objects, ensure_ascii=False).encode()  # which refuses half of a pair
        except (ValueError, RecursionError, LookupError, TypeError):
            return None
        if len(objects) != len(lines) or items[1::2] != [mark] * (len(lines) - 1):
            return None
        return (texts, JsonRows(lines, objects)) if set(map(type, texts)) == {str} else None


def _flat_columns(
    objects: list[dict[str, Any]], names: Sequence[str]
) -> dict[str, list[Any]] | None:
    """Return some fields of some objects, or None unless all have them, and none is nested."""
    try:
        columns = {name: list(map(itemgetter(name), objects)) for name in names}
    except KeyError:
        return None
    return (
        None if any({dict, list} & set(map(type, each)) for each in columns.values()) else columns
    )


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


class _ArrayItems:
    """The items of a file's JSON array as lines of JSON Lines, however large the file.

    Each keeps its own text, so that no number is rounded.
    """

    def __init__(self, stream: TextStream) -> None:
        self._stream, self._pieces = stream, stream.pieces(_READ_CHARS)
        self._text, self._at = "", 0  # what has been read, and how far it has been used
        self._number = 1  # of the next item

    def __iter__(self) -> Iterator[str]:
        try:
            self._take("[")
            mark = self._take("]") if self._peek() == "]" else ","
            while mark == ",":
                yield " ".join(map(str.strip, self._item().split("\n"))) + "\n"
                self._number += 1
                mark = self._take(",]")
            if self._peek():
                raise ValueError("text follows the array")
        except (ValueError, RecursionError) as error:
            cause = "nested too deeply" if isinstance(error, RecursionError) else error
            raise InputError(
                f"{self._stream.file}, item {self._number}: not valid JSON "
                f"({getattr(cause, 'msg', cause)}); the file must be one whole array, or have one "
                "object a line"
            ) from None

    def _peek(self) -> str:
        """Skip white space, and return the next character, or "" at the end of the file."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _take(self, marks: str) -> str:
        """Consume and return the next character, or raise ValueError unless it is among `marks`."""
        mark = self._peek()
        if not mark or mark not in marks:
            raise ValueError(f"expected {' or '.join(map(repr, marks))}")
        self._at += 1
        return mark

    def _item(self) -> str:
        """Consume the next value, and return its text."""
        self._peek()
        while True:
            try:
                start, self._at = self._at, _ARRAY_DECODER.raw_decode(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                is_cut = error.pos + _LONGEST_WORD > len(self._text) or "Unterminated" in error.msg
                if not (is_cut and self._read_more()):
                    raise
            else:
                self._stream.check_record(self._at - start, self._number)
                return self._text[start : self._at]

    def _read_more(self) -> bool:
        """Read at least as much as is still unused, and return whether the file had any more.

        Doubling keeps the repeated parsing of a long item linear.
        """
        unused = self._text[self._at :]
        self._stream.check_record(len(unused), self._number)
        more = "".join(islice(self._pieces, len(unused) // _READ_CHARS + 1))
        self._text, self._at = unused + more, 0
        return bool(more)


class JsonLinesWriter(TableWriter):
    """A writer of one JSON object a line.

    A row that came as JSON keeps its own text, so that no number is rounded or respelt.
    """

    def write(self, block: RecordBlock, columns: NewValues) -> None:
        self.file.write("\n".join([*self.lines(block, columns), ""]).encode())

    def lines(self, block: RecordBlock, columns: NewValues) -> Iterator[str]:
        """Yield each record as a JSON object with the new columns last, without a line end."""
        objects = block.json.lines if block.json else _as_objects(block.records)
        parts: list[Iterable[str]] = [map(itemgetter(slice(-1)), objects)]
        for name, values in zip(self.names, columns, strict=True):
            parts += repeat(f", {as_json(name)}: "), _each_as_json(values)
        return map("".join, zip(*parts, repeat("}")))


class JsonArrayWriter(JsonLinesWriter):
    """A writer of one JSON array, with an object on each line."""

    _separator = "[\n"

    def write(self, block: RecordBlock, columns: NewValues) -> None:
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
