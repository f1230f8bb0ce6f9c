"""Receiving uploaded files, and reading them into a store.

A file is saved under a number and its extension. Its own name only ever names its source.
"""

import hashlib
import os
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import accumulate
from typing import IO, Any

from anyio import to_thread
from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, ValidationError
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import ClientDisconnect

import ngramdb
from ngramdb._util.outfiles import compression_of
from ngramdb.documents.fields import VIEW_COLUMNS, column_names
from ngramdb.errors import few, holding_warnings, option, require, warn
from ngramdb.files.corpus import varied
from ngramdb.files.finding import passed_over, path_text, slashed, split_extension
from ngramdb.files.options import ReadOptions
from ngramdb.files.reader import has_columns
from ngramdb.files.records import column_key
from ngramdb.results import ProgressCallback
from ngramdb.server.routes import Message
from ngramdb.settings import DEFAULT_MODEL, ReadingOptions
from ngramdb.text.normalizing import clean_label

MOST_FILES = 1000  # in one request

_MOST_OPTION_BYTES = 100_000
_MOST_KEPT_COLUMNS = 200
_EXTENSION = re.compile(r"\.[a-z0-9]{1,12}")
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f]")
_NO_FORM = "the body must be multipart/form-data, with a part for each file"
_NO_DOCUMENT = "it is a hidden file, or a data set's description of itself"
_LISTS = {"text_column", "keep"}
_FOR_TABLES = {*_LISTS, "no_header", "delimiter", "label_column"}


class UploadOptions(BaseModel):
    """The parts of an upload that are not files: the options of `ingest` that name no path."""

    model_config = ConfigDict(extra="forbid")

    model: str | None = None
    update: bool = False
    readmit: bool = False
    note: str | None = None
    format: str | None = None
    encoding: str | None = None
    errors: str | None = None
    split: str | None = None
    language: str | None = None
    text_column: list[str] = []
    keep: list[str] = []
    no_header: bool = False
    delimiter: str | None = None
    label_column: str | None = None
    count_column: str | None = None
    records: str | None = None
    keep_all: bool = False  # keep every column of a table that isn't read as text


@dataclass
class UploadedFile:
    """One file, and what became of it.

    Attributes:
        outcome: `added`, `updated`, `unchanged`, `duplicate`, `empty`, `skipped` or `refused`.
        columns: Those of a table, or those that all the tables in an archive have.
        fields: What a condition calls each column that the store has kept.
        sources: What the store now holds of it, with the options that read it.
    """

    name: str
    size: int = 0
    outcome: str = "refused"
    reason: Message | None = None
    format: str | None = None
    columns: list[str] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)
    sources: list[ngramdb.Source] = field(default_factory=list)


@dataclass
class Upload:
    """The files of one request, by their temporary paths in a folder, and how to read them."""

    folder: str
    files: dict[str, UploadedFile]
    options: UploadOptions
    sha256: str = ""  # of all the files' bytes
    _members: dict[str, set[str]] = field(default_factory=dict)  # of each archive, by its name

    def __repr__(self) -> str:
        """Describe the request, alike each time that it is sent."""
        sizes = [(each.name, each.size) for each in self.files.values()]
        return repr((sizes, self.sha256, self.options))

    def ingest(self, store: ngramdb.Store, progress: ProgressCallback | None) -> list[UploadedFile]:
        """Read every file that can be read, and return what became of each."""
        given = self.options.model_dump(exclude_defaults=True, exclude={"keep_all"})
        # A wrong option is no file's fault, so it refuses the whole request.
        reading, names = ReadOptions.of(given), [each.name for each in self.files.values()]
        skipped = passed_over(names, reading)
        # A hidden folder is easily dropped along with others, so it too counts as lying in one.
        skipped |= {name for name in names if "/" in name and passed_over([f"/{name}"], reading)}
        before = {(each.name, each.model) for each in store.sources()}
        # Files that are read alike share a transaction, but not one that may replace a source.
        is_replacing = self.options.update or self.options.readmit
        may_replace = {each for name, _ in before if is_replacing for each in _holders(name)}
        groups, options = defaultdict[str, list[str]](list), {}
        met = set[str]()
        for path, file in self.files.items():
            if file.name in skipped:
                file.outcome, file.reason = "skipped", Message(_NO_DOCUMENT)
                continue
            if file.name in met:
                file.reason = Message("another file of this upload has the same name; rename it")
                continue
            met.add(file.name)
            try:
                own = self._options_for(path, given)
            except ngramdb.NgramDBError as error:
                file.reason = self._named(error.template)
                continue
            options[key := path if file.name in may_replace else repr(own)] = own
            groups[key].append(path)
        for key, paths in groups.items():
            self._ingest(store, paths, options[key] | {"progress": progress})
        self._describe(before, store.sources())
        for key, paths in groups.items():
            for path in paths:
                _note_fields(self.files[path], options[key].get("keep", []))
        return list(self.files.values())

    def _options_for(self, path: str, given: dict[str, Any]) -> dict[str, Any]:
        """Return the options for one file, and note its format and columns."""
        file, corpus = self.files[path], ngramdb.read(path, **_reading(given))
        file.format = "archive" if corpus.folders else corpus.files[0].format
        if corpus.folders:
            self._members[file.name] = {slashed(path_text(each.below)) for each in corpus.files}
        tables = [
            varied(corpus, [each]).column_names() for each in filter(has_columns, corpus.files)
        ]
        file.columns = reduce(_in_both, tables) if tables else []
        if not (tables or self.options.count_column):
            return {key: value for key, value in given.items() if key not in _FOR_TABLES}
        if not self.options.keep_all or self.options.no_header or self.options.count_column:
            return given
        return given | {"keep": _other_columns(file.columns, self.options.text_column or ["text"])}

    def _ingest(self, store: ngramdb.Store, paths: list[str], options: dict[str, Any]) -> None:
        """Ingest some files at once or, if that is refused, each half of them."""
        try:
            with holding_warnings() as warnings:
                changes = store.ingest({path: self.files[path].name for path in paths}, **options)
        except ngramdb.NgramDBError as error:
            if len(paths) > 1 and not isinstance(error, ngramdb.StoreError):
                for half in paths[: len(paths) // 2], paths[len(paths) // 2 :]:
                    self._ingest(store, half, options)
            else:
                for path in paths:
                    self.files[path].reason = self._named(error.template)
            return
        for path in paths:
            self.files[path].outcome = "updated" if changes.updated else "unchanged"
        for warning in warnings:
            warn(self._named(warning))
        if changes.withheld:
            warn(
                f"left out {changes.withheld:,} document(s) that were removed before; "
                f"{option('readmit', True)} lets them back in"
            )

    def _describe(self, before: set[tuple[str, str]], after: list[ngramdb.Source]) -> None:
        """Give each file that was read its sources, and its outcome if they are new."""
        named, model = defaultdict(list), clean_label(self.options.model or DEFAULT_MODEL)
        for source in after:
            # An update remembers a table's labels, unless it is given a model.
            has_labels = self.options.model is None and "label_column" in source.options
            if has_labels or self.options.label_column or source.model == model:
                for name in _holders(source.name):
                    named[name].append(source)
        for file in self.files.values():
            if file.reason:
                continue
            is_archive = file.format == "archive"
            file.sources = own = [
                e for e in named[file.name] if (e.name != file.name) == is_archive
            ]
            keys = {(each.name, each.model) for each in own}
            if not own:
                file.outcome, file.reason = "skipped", Message("it has no text that could be added")
            elif before.isdisjoint(keys) and not any(each.documents for each in own):
                file.outcome = "empty"
            elif before.isdisjoint(keys):
                file.outcome = "duplicate" if all(each.duplicate_of for each in own) else "added"
            elif not keys <= before:  # an archive has gained files
                file.outcome = "updated"
            members = {f"{file.name}/{each}" for each in self._members.get(file.name, ())}
            if is_archive and (gone := sorted({each.name for each in own} - members)):
                warn(
                    f"{file.name} no longer has {few(gone)}, whose text counts until it is removed"
                )

    def _named(self, template: str) -> Message:
        """Return a message with the files' own names in place of their temporary paths."""

        def named(found: re.Match[str]) -> str:
            path, file = self._numbered[int(found[1])]
            return found[0].replace(path, file.name)

        start = re.escape(os.path.join(self.folder, ""))
        return Message(re.sub(start + r"(\d+)[.\w]*", named, template))

    @cached_property
    def _numbered(self) -> list[tuple[str, UploadedFile]]:
        return list(self.files.items())


def _note_fields(file: UploadedFile, wanted: list[str]) -> None:
    """Name the columns that the store has of a file, and refuse it if they lack a wanted one."""
    kept = dict.fromkeys(name for each in file.sources for name in each.options.get("keep", ()))
    file.fields, held = column_names(kept, [*VIEW_COLUMNS, "text"]), set(map(column_key, kept))
    lacking = [name for name in wanted if column_key(name) not in held]
    if file.outcome == "unchanged" and lacking:
        file.outcome = "refused"
        file.reason = Message(
            f"its text is there already, but without the column(s) {few(lacking)}; pass "
            f"{option('update', True)} to read it again with them"
        )


def _holders(name: str) -> Iterator[str]:
    """Return the names of the files that a source may be from: its own, or an archive's."""
    return accumulate(name.split("/"), "{}/{}".format)


def _reading(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key in ReadingOptions.__annotations__}


def _in_both(some: list[str], others: list[str]) -> list[str]:
    keys = set(map(column_key, others))
    return [name for name in some if column_key(name) in keys]


def _other_columns(columns: list[str], text_columns: list[str]) -> list[str]:
    """Return the columns to keep: all but the text and those that no name can choose."""
    texts, numbers = set(map(column_key, text_columns)), map(str, range(1, len(columns) + 1))
    unclear = {"", *numbers} | {k for k, n in Counter(map(column_key, columns)).items() if n > 1}
    kept = [
        name
        for number, name in enumerate(columns, 1)
        if column_key(name) not in unclear and texts.isdisjoint([column_key(name), str(number)])
    ]
    require(
        len(kept) <= _MOST_KEPT_COLUMNS,
        f"{option('keep_all', True)} keeps at most {_MOST_KEPT_COLUMNS} columns, and the table has "
        f"{len(kept):,} more than its text",
    )
    return kept


@asynccontextmanager
async def received(request: Request, most_files: int) -> AsyncIterator[Upload]:
    """Save a request's files as they arrive, in a temporary folder that lasts for the block."""
    kind, parameters = parse_options_header(request.headers.get("content-type"))
    if kind != b"multipart/form-data" or not parameters.get(b"boundary"):
        raise HTTPException(400, _NO_FORM)
    with tempfile.TemporaryDirectory(prefix="ngramdb-upload-") as folder:
        try:
            with closing(_Form(folder, parameters[b"boundary"], most_files)) as form:
                async for block in request.stream():
                    await to_thread.run_sync(form.parser.write, block)
        except (FormParserError, ClientDisconnect):
            raise HTTPException(400, _NO_FORM) from None
        except OSError as error:
            raise HTTPException(503, f"the upload can't be saved: {error.strerror}") from None
        if not (form.is_whole and form.files):
            raise HTTPException(400, _NO_FORM)
        yield Upload(folder, form.files, form.options(), form.digest.hexdigest())


class _Form:
    """A multipart body, whose parser writes each file to a folder and gathers the other values."""

    def __init__(self, folder: str, boundary: bytes, most_files: int) -> None:
        self.files: dict[str, UploadedFile] = {}
        self.is_whole, self.digest = False, hashlib.sha256()
        self._folder, self._most_files, self._room = folder, most_files, _MOST_OPTION_BYTES
        self._values: list[tuple[str, bytearray]] = []
        self._headers = bytearray()
        self._file: IO[bytes] | None = None
        self.parser = MultipartParser(
            boundary,
            {
                "on_part_begin": self._headers.clear,
                "on_header_field": lambda data, start, end: self._headers.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._headers.extend(data[start:end]),
                "on_header_end": lambda: self._headers.extend(b"\n"),
                "on_headers_finished": self._begin,
                "on_part_data": lambda data, start, end: self._write(data[start:end]),
                "on_part_end": self.close,
                "on_end": lambda: setattr(self, "is_whole", True),
            },
        )

    def _begin(self) -> None:
        header = re.search(rb"(?im)^content-disposition(.*)", self._headers)
        _, given = parse_options_header(bytes(header[1]) if header else None)
        if b"filename" not in given:
            self._values.append((given.get(b"name", b"").decode(errors="replace"), bytearray()))
            self._spend(len(self._headers) + 1)
            return
        if len(self.files) == (most := self._most_files):
            raise HTTPException(413, f"an upload has at most {most:,} files; send it in parts")
        name = _source_name(given[b"filename"])
        extensions = filter(_EXTENSION.fullmatch, [split_extension(name)[1], compression_of(name)])
        path = os.path.join(self._folder, f"{len(self.files)}{''.join(extensions)}")
        self.files[path], self._file = UploadedFile(name), open(path, "xb")  # noqa: SIM115

    def _write(self, data: bytes) -> None:
        if self._file:
            self.files[self._file.name].size += self._file.write(data)
            self.digest.update(data)
        else:
            self._spend(len(data))
            self._values[-1][1].extend(data)

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise HTTPException(
                413, f"an upload's options have at most {_MOST_OPTION_BYTES:,} bytes"
            )

    def close(self) -> None:
        """Close the file that is being written, if there is one."""
        file, self._file = self._file, None
        if file:
            file.close()

    def options(self) -> UploadOptions:
        """Return the parts that are not files, checked as any other request's keys are."""
        given: dict[str, Any] = {}
        for name, data in self._values:
            value = data.decode(errors="replace")
            given[name] = [*given.get(name, ()), value] if name in _LISTS else value
        try:
            return UploadOptions.model_validate(given)
        except ValidationError as error:
            problems = [each | {"loc": ("body", *each["loc"])} for each in error.errors()]
            raise RequestValidationError(problems) from None


def _source_name(sent: bytes) -> str:
    """Return a file's name with its folders, in a form that can't be taken for a server's path."""
    text = sent.decode(errors="replace").replace("%22", '"')  # as browsers write a quotation mark
    parts = re.split(r"[/\\]", _CONTROL.sub(" ", text))
    return "/".join(part for part in parts if part.strip(". ")) or "unnamed file"
