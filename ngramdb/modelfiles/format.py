"""What a format of model files must be able to do, and how a file's format is told."""

import os
from abc import ABC, abstractmethod
from contextlib import closing
from typing import BinaryIO

from ngramdb._util.arrays import Array
from ngramdb._util.open_stores import is_database
from ngramdb._util.progress import ProgressMeter
from ngramdb.errors import InputError, ParameterError, option
from ngramdb.files.finding import InputFile, path_text, split_extension
from ngramdb.files.streams import ByteStream, read_errors
from ngramdb.modelfiles import MODEL_FORMATS, format_named
from ngramdb.modelfiles.hashed_tables import hashed_tables
from ngramdb.modelfiles.ngram_trie import Block, NgramTrie
from ngramdb.modelfiles.tables import BackoffTables, NgramListing
from ngramdb.results import ProgressCallback
from ngramdb.settings import StrPath

HEAD_BYTES = 1 << 20  # how much of a file's start is searched for a header


class ModelFormat(ABC):
    """One file format: how to recognise, read and write it.

    With the three abstract methods, a format can be loaded, queried, imported, converted, and
    pruned by counts or to a number of n-grams.
    """

    # A binary is searched in place, so it is never compressed. Its tokenizer's settings are
    # written to a file beside it.
    is_binary = False

    @abstractmethod
    def recognises(self, head: bytes) -> bool:
        """Return whether a file that starts with these bytes, once unpacked, has this format."""

    @abstractmethod
    def open_listing(self, path: str, progress: ProgressCallback | None = None) -> NgramListing:
        """Open a file in order to read its n-grams from start to end."""

    @abstractmethod
    def write(self, trie: NgramTrie, file: BinaryIO, meter: ProgressMeter) -> None:
        """Write a whole model to a file, and count its n-grams on the meter."""

    def open_tables(self, path: str) -> BackoffTables:
        """Open a file for queries, by reading its n-grams into hash tables in memory."""
        with closing(self.open_listing(path)) as listing:
            return hashed_tables(listing)

    def quantised(self, bits: int) -> "ModelFormat":
        """Return the format as it writes each probability and back-off in so many bits."""
        raise ParameterError(f"{option('quantize')} goes with {option('format', 'kenlm-trie')}")

    def unigram_bytes(self, trie: NgramTrie) -> int:
        """Return the most bytes that a file with only the trie's unigrams could take."""
        raise ParameterError(f"this format's size can't be foreseen; use {option('max_ngrams')}")

    def ngram_bytes(self, trie: NgramTrie, n: int, block: Block, priorities: Array) -> Array:
        """Return the most bytes that each n-gram adds, if they are kept in order of priority."""
        raise NotImplementedError


def model_format(path: StrPath) -> ModelFormat | None:
    """Return a model file's format, or None for anything else, such as a store or no file."""
    path = os.path.abspath(path)
    if not os.path.isfile(path) or is_database(path):
        return None
    file = model_input(path)
    with read_errors(file), ByteStream(file) as stream, open(path, "rb") as as_stored:
        head = stream.as_file().read(HEAD_BYTES)
        names = sorted(MODEL_FORMATS, key=lambda name: name == "arpa")  # the slowest test last
        for name in names:
            format: ModelFormat = format_named(name)
            if format.recognises(head):
                if format.is_binary and not format.recognises(as_stored.read(HEAD_BYTES)):
                    raise InputError(f"{file} is a compressed KenLM binary; unpack it first")
                return format
    # The ARPA reader can say what is wrong with a file that only has the name of one.
    arpa: ModelFormat = format_named("arpa")
    return arpa if split_extension(path)[1] == ".arpa" else None


def model_input(path: str) -> InputFile:
    """Return a model file as an input, or raise `InputError` if it is no ordinary file.

    A model is read more than once, so it can't come through a pipe.
    """
    if not os.path.isfile(path):
        raise InputError(f"cannot read {path_text(path)}: there is no such ordinary file")
    if is_database(path):
        raise InputError(f"{path_text(path)} is a store, not a model file; open or merge it")
    return InputFile(path, None, "arpa", os.path.getsize(path))
