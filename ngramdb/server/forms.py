"""Receiving an upload, whose files are saved under numbers in a temporary folder."""

import hashlib
import os
import re
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing
from typing import IO, Any

from anyio import to_thread
from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import ClientDisconnect

from ngramdb._util.outfiles import compression_of
from ngramdb.errors import StoreError
from ngramdb.files.input_file import split_extension
from ngramdb.server.namesakes import upload_name
from ngramdb.server.temporary import temporary_folder
from ngramdb.server.uploads import Upload, UploadedFile, UploadOptions

MOST_FILES = 1000  # in one request

_MOST_OPTION_BYTES = 100_000
_EXTENSION = re.compile(r"\.[a-z0-9]{1,12}")
_NO_FORM = "the body must be multipart/form-data, with a part for each file"
_LISTS = {"text_column", "keep"}


@asynccontextmanager
async def received(request: Request, most_files: int) -> AsyncIterator[Upload]:
    """Save a request's files as they arrive, in a temporary folder that lasts for the block."""
    kind, parameters = parse_options_header(request.headers.get("content-type"))
    if kind != b"multipart/form-data" or not parameters.get(b"boundary"):
        raise HTTPException(400, _NO_FORM)
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(temporary_folder())
            with closing(_Form(folder, parameters[b"boundary"], most_files)) as form:
                async for block in request.stream():
                    await to_thread.run_sync(form.parser.write, block)
        except (FormParserError, ClientDisconnect):
            raise HTTPException(400, _NO_FORM) from None
        except OSError as error:
            raise HTTPException(503, f"the upload can't be saved: {error.strerror}") from None
        except StoreError:
            raise HTTPException(503, "the server can't write in its temporary folder") from None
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
        sent = given[b"filename"].decode(errors="replace")
        name = upload_name(sent.replace("%22", '"'))  # as browsers write a quotation mark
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
