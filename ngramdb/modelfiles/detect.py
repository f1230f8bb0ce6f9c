"""Telling the format of a model file from its content."""

import io
import os

from ngramdb._util.open_stores import is_database
from ngramdb.errors import InputError
from ngramdb.files.finding import split_extension
from ngramdb.files.streams import CountedFile, Unpacked, read_errors
from ngramdb.modelfiles import MODEL_FORMATS, format_named
from ngramdb.modelfiles.arpa_sections import HEAD_BYTES, model_input
from ngramdb.modelfiles.format import ModelFormat
from ngramdb.settings import StrPath


def model_format(path: StrPath) -> ModelFormat | None:
    """Return a model file's format, or None for anything else, such as a store or no file."""
    path = os.path.abspath(path)
    if not os.path.isfile(path) or is_database(path):
        return None
    file = model_input(path)
    with (
        read_errors(file),
        CountedFile(file) as raw,
        io.BufferedReader(Unpacked(file, raw)) as unpacked,
        open(path, "rb") as as_stored,
    ):
        head = unpacked.read(HEAD_BYTES)
        for format in map(format_named, reversed(MODEL_FORMATS)):  # ARPA is the slowest to test
            if format.recognises(head):
                if format.is_binary and not format.recognises(as_stored.read(HEAD_BYTES)):
                    raise InputError(f"{file} is a compressed KenLM binary; unpack it first")
                return format
    # The ARPA reader can say what is wrong with a file that only has the name of one.
    return format_named("arpa") if split_extension(path)[1] == ".arpa" else None
