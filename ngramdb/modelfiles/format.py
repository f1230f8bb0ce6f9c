"""What a format of model files must do, how it is told, and the settings file beside one."""

import base64
import json
import os
from abc import ABC, abstractmethod
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from ngramdb._util.arrays import Array
from ngramdb._util.outfiles import is_database
from ngramdb._util.progress import ProgressMeter
from ngramdb.errors import InputError, ParameterError, option, warn
from ngramdb.files.input_file import InputFile, path_text, split_extension
from ngramdb.files.streams import ByteStream, read_errors
from ngramdb.modelfiles import MODEL_FORMATS, format_named
from ngramdb.modelfiles.hashed_tables import hashed_tables
from ngramdb.modelfiles.ngram_trie import Block, NgramTrie
from ngramdb.modelfiles.tables import BackoffTables, NgramListing, fingerprint_of
from ngramdb.results import ProgressCallback
from ngramdb.settings import Settings, StrPath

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


_AS_KENLM = Settings(tokenizer="verbatim")
_NAMES = "tokenizer", "lowercase", "token_rules"
_KEYS = {*_NAMES, "tokenizer_data", "fingerprint"}


def settings_path(path: StrPath) -> str:
    """Return the path of the settings file that belongs to a model file."""
    return os.fspath(path) + ".json"


def settings_json(settings: Settings, binary: str) -> bytes:
    """Return the contents of the settings file for a binary that has been written."""
    recorded = {name: getattr(settings, name) for name in _NAMES}
    recorded["fingerprint"] = fingerprint_of(binary)
    if settings.tokenizer_data:
        recorded["tokenizer_data"] = base64.b64encode(settings.tokenizer_data).decode()
    return json.dumps(recorded).encode() + b"\n"


def recorded_settings(path: str, is_written: bool = True) -> Settings:
    """Return the settings saved beside a model file, or else those by which KenLM reads text.

    Settings without a fingerprint, as older releases and people write them, are taken on trust.
    Only those can apply to a model that is yet to be written.
    """
    beside = settings_path(path)
    if not os.path.isfile(beside) or (is_written and not os.path.isfile(path)):
        return _AS_KENLM
    try:
        recorded = json.loads(Path(beside).read_bytes())
        if not isinstance(recorded, dict):
            warn(f"{beside} is ignored, since it holds no settings")
        elif "fingerprint" in recorded and not is_written:
            return _AS_KENLM
        elif "fingerprint" in recorded and recorded["fingerprint"] != fingerprint_of(path):
            warn(
                f"{beside} is ignored, since it was written for another model file; delete it, "
                f"and pass {option('tokenizer')} and {option('lowercase')} if they are needed"
            )
        else:
            return _settings(recorded, beside)
    except (OSError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read the model's settings in {beside}: {error}") from None
    return _AS_KENLM


def _settings(recorded: dict[str, Any], beside: str) -> Settings:
    """Return the settings in a file's JSON object, or raise an error if they are malformed."""
    given = {name: recorded[name] for name in _NAMES if name in recorded}
    for name, value in given.items():
        if type(value) is not type(getattr(_AS_KENLM, name)):
            if recorded.keys() <= _KEYS:
                raise ValueError(f"{name} has the wrong type")
            warn(f"{beside} is ignored, since it holds another program's settings")
            return _AS_KENLM
    data = base64.b64decode(recorded.get("tokenizer_data", ""))
    return replace(_AS_KENLM, **given, tokenizer_data=data)


def guard_other_files(path: str) -> str | None:
    """Return a reason not to write settings to `path` if a file there holds anything else."""
    with suppress(OSError, ValueError, RecursionError):
        recorded = json.loads(Path(path).read_bytes())
        if isinstance(recorded, dict) and recorded and recorded.keys() <= _KEYS:
            return None
    reason = "another file, and would be overwritten by the binary's settings"
    return reason if os.path.exists(path) else None
