"""Reading and writing JSON Lines, JSON arrays, and the records within one JSON object."""

import json
import math
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress, islice, repeat
from operator import itemgetter
from typing import Any

from ngramdb import limits
from ngramdb._util.threads import batches
from ngramdb.errors import InputError, few, option, require
from ngramdb.files.input_file import InputFile, split_extension
from ngramdb.files.outputs import NewValues, NewWriter, TableWriter
from ngramdb.files.records import RowLayout, Rows, column_key
from ngramdb.files.streams import TextStream
from ngramdb.files.tables import (
    MISSING,
    AmbiguousName,
    Items,
    TableReader,
    is_absent,
    value_at,
    wanted_columns,
)

_LAYOUT = RowLayout()  # of rows whose `raws` are JSON
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_MARK = int.from_bytes(os.urandom(7))  # put between lines, it comes back if each is one whole value
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")

_READ_CHARS = 1 << 16
_ITEM_DECODER = json.JSONDecoder()  # strict, so that no string holds a line break
_LINE = re.compile(r"[^\r\n]*")
_SPACE = re.compile(r"\s*")
_COMMA = re.compile(r"\s*,\s*(?=\S)")
_LOOKAHEAD_CHARS = 8  # which show that a number has not been cut


class JsonReader(TableReader):
    """A reader of JSON objects or strings, given one a line or as the items of one list.

    Rows without the text field are reported and left out. A field that no row has is an error.
    """

    has_typed_cells = True
    _prefix = ""  # the path of the records, where the wanted columns start with it

    def writer(self) -> NewWriter:
        return JsonArrayWriter if self.stream.start()[:1] == "[" else JsonLinesWriter

    def batches(self) -> Iterator[Rows]:
        wanted, texts = wanted_columns(self.options), len(self.options.text_column) or 1
        unseen, example = list(range(len(wanted))), None
        left_out = first_left_out = 0
        for lines, raws, objects in self._objects():
            columns = [
                self._column(objects, n.removeprefix(self._prefix), lines) for _, n in wanted
            ]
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
        start = self.stream.start()[:1]
        if self.options.records or start == "[" or (start == "{" and self._is_one_object()):
            items = batches(self._items(start), lambda item: len(item[1]), _READ_CHARS)
            source = (zip(*some, strict=True) for some in items)
        for lines, raws in source:
            texts = _trimmed(raws)
            if not all(texts):
                lines, raws, texts = (list(compress(each, texts)) for each in (lines, raws, texts))
            if texts:
                yield lines, raws, self._parse(texts, lines)

    def _parse(self, texts: list[str], lines: Sequence[int]) -> list[dict[str, Any]]:
        """Parse some lines as objects, all at once. A bare string becomes the field `text`."""
        array = f"[{f',{_MARK},'.join(texts)}]"
        try:
            items = _DECODER.decode(array)
            if len(items) != 2 * len(texts) - 1 or items[1::2] != [_MARK] * (len(texts) - 1):
                raise json.JSONDecodeError("Extra data", "", 0)
            objects: list[Any] = items[::2]
            kinds = set(map(type, objects))
            cause = "" if kinds <= {dict, str} else "expected a JSON object; write one a line"
            # Text that was cut inside an emoji has half a pair.
            if "\\" in array and _SURROGATE_ESCAPE.search(array):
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

    def _is_one_object(self) -> bool:
        """Return whether the file's first line is not simply the first of its rows."""
        most = limits.MAX_RECORD_CHARS
        line = self.stream.peek(most, lambda piece: "\n" in piece.lstrip()).lstrip()
        line = _LINE.match(line)[0].rstrip()  # type: ignore[index]
        try:
            row = _DECODER.decode(line)
            value = value_at(row, wanted_columns(self.options)[0][1])
        except json.JSONDecodeError as error:
            return error.pos >= len(line) or len(line) >= most
        except (AmbiguousName, ValueError, RecursionError):
            return False
        is_json = split_extension(self.file.path)[1] == ".json" and not self.options.lists_as_items
        has_list = isinstance(value, Items) or list in map(type, row.values())
        if value is not MISSING and not (is_json and has_list):
            return False
        return self.stream.peek(len(line) + _READ_CHARS).strip() == line

    def _items(self, start: str) -> Iterator[tuple[int, str]]:
        """Yield the number of each record in the file's list, and its own text on one line."""
        pieces: Iterable[str] = self.stream.pieces(_READ_CHARS)
        path = self.options.records or ""
        if path == ".":
            path = ""
        elif start == "{" and not path:
            if self.file.size is None:  # it can't be opened again
                text = self.stream.peek(limits.MAX_RECORD_CHARS + 1)
                require(
                    len(text) <= limits.MAX_RECORD_CHARS,
                    f"{self.file} is too long to search for its list; pass {option('records')}",
                )
                path = self._only_list([text])
            else:
                again = TextStream(self.file, self.options)
                with again.bytes:
                    path = self._only_list(again.pieces(_READ_CHARS))
        walk = _Walk(pieces, self.file)
        if path:
            texts = self._records(walk, path)
        else:
            texts = walk.items() if start == "[" else iter([walk.value()])
        for number, text in enumerate(texts, 1):
            yield number, " ".join(map(str.strip, text.split("\n"))) + "\n"
        if walk.next_mark():
            raise walk.error("Extra data")

    def _only_list(self, pieces: Iterable[str]) -> str:
        """Return the path of an object's only list of objects, or "" if the object is a row."""
        names = [column_key(name) for _, name in wanted_columns(self.options)]
        lists, is_row = dict[str, bool](), False  # and whether each has the text column
        for path, texts in _Walk(pieces, self.file).members():
            if (first := next(texts, ""))[:1] != "{":
                is_row |= column_key(path) == names[0]
            elif len(lists) < 100:
                lists[path] = names[0] in map(column_key, _DECODER.decode(first))
        named = [path for path in lists if names[0].startswith(column_key(path) + ".")]
        if is_row and (rivals := list(compress(lists, lists.values()))):
            raise InputError(
                f"both {self.file} and the items of its list {rivals[0]!r} have the text column; "
                f"pass {option('records', rivals[0])} for those, or {option('records', '.')} for "
                "the object itself"
            )
        if is_row or not lists:
            return ""
        if named:
            wanted = (name for _, name in wanted_columns(self.options))
            is_whole = self.options.lists_as_items or not all(
                name.startswith(named[0] + ".") for name in wanted
            )
            self._prefix = "" if is_whole else named[0] + "."
            return self._prefix[:-1]
        if len(lists) > 1:
            raise InputError(
                f"{self.file} has several lists of objects; name one with {option('records')}: "
                f"{few(list(lists))}"
            )
        return next(iter(lists))

    def _records(self, walk: "_Walk", wanted: str) -> Iterator[str]:
        """Yield the items of the list at a path, which may lead through other lists."""
        found, others = False, dict[str, None]()
        while mark := walk.next_mark():
            for path, texts in [("", walk.items())] if mark == "[" else walk.members():
                if column_key(path) == column_key(wanted):
                    found = True
                    yield from texts
                elif not path or wanted.startswith(path + "."):
                    for text in texts:
                        inner = value_at(_DECODER.decode(text), wanted[len(path) :].lstrip("."))
                        for each in inner if isinstance(inner, Items) else [inner]:
                            found |= isinstance(each, list)
                            yield from map(json.dumps, each if isinstance(each, list) else ())
                elif len(others) < 100 and next(texts, None):
                    others[path] = None
        if not found:
            raise InputError(
                f"{self.file} has no list {wanted!r} for {option('records')}; found "
                f"{few(list(others)) or 'none'}"
            )


class _Walk:
    """A walk through JSON of any size, which has `json` check one value at a time.

    A streaming parser would respell numbers, and replace half of a surrogate pair in silence.
    """

    def __init__(self, pieces: Iterable[str], file: InputFile) -> None:
        self._pieces, self._file, self._text, self._at, self._item = iter(pieces), file, "", 0, 1

    def next_mark(self) -> str:
        """Return the next character that is not white space, or "" at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> str:
        """Return the text of the next value."""
        while True:
            try:
                end = _ITEM_DECODER.raw_decode(self._text, self._at)[1]
            except (ValueError, RecursionError) as error:  # it may only be cut
                if self._text[self._at : self._at + 1].isspace():
                    self.next_mark()
                elif len(self._text) - self._at > limits.MAX_RECORD_CHARS or not self._read_more():
                    raise self.error(_fault(error)) from None
                continue
            if end + _LOOKAHEAD_CHARS < len(self._text) or not self._read_more():
                self._file.check_record(end - self._at, self._item)
                start, self._at = self._at, end
                return self._text[start:end]

    def items(self) -> Iterator[str]:
        """Yield the text of each item of the list that comes next."""
        self._take("[")
        self._item = 1
        if self.next_mark() == "]":
            self._take("]")
            return
        while True:
            yield self.value()
            self._item += 1
            if comma := _COMMA.match(self._text, self._at):
                self._at = comma.end()
            elif self._take(",]") == "]":
                return

    def members(self, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Iterator[str]]]:
        """Yield the dotted path of each value within the next object, and its items if a list."""
        if depth > limits.MAX_NESTING:
            raise self.error("nested too deeply")
        self._take("{")
        mark = self._take("}") if self.next_mark() == "}" else ","
        while mark == ",":
            if self.next_mark() != '"':
                raise self.error("Expecting a name in double quotes")
            path = prefix + _ITEM_DECODER.decode(self.value())
            self._take(":")
            if self.next_mark() == "{":
                yield from self.members(path + ".", depth + 1)
            elif self.next_mark() == "[":
                yield path, (items := self.items())
                deque(items, maxlen=0)
            else:
                self.value()
                yield path, iter(())
            mark = self._take(",}")

    def error(self, fault: str) -> InputError:
        return InputError(
            f"{self._file}, item {self._item}: not valid JSON ({fault}); the file must have one "
            "object a line, or be one whole array or object whose items are within the limit of "
            f"{limits.MAX_RECORD_CHARS:,} characters"
        )

    def _take(self, marks: str) -> str:
        if not (mark := self.next_mark()) or mark not in marks:
            raise self.error(f"Expecting {' or '.join(map(repr, marks))}")
        self._at += 1
        return mark

    def _read_more(self) -> bool:
        """Read on, if there is more. Doubling keeps the repeated parsing of a value linear."""
        rest = self._text[self._at :]
        if more := "".join(islice(self._pieces, len(rest) // _READ_CHARS + 1)):
            self._text, self._at = rest + more, 0
        return bool(more)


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
