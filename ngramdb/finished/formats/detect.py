"""Telling a model file by its content."""

import base64
import io
import json
import os
from dataclasses import replace
from pathlib import Path

from ngramdb._util.open_stores import is_database
from ngramdb.errors import InputError
from ngramdb.finished.formats.arpa_sections import arpa_input, looks_like_arpa
from ngramdb.finished.formats.probing import SIGNATURE
from ngramdb.inputs.files import split_extension
from ngramdb.inputs.streams import read_errors
from ngramdb.inputs.unpacking import CountedFile, Unpacked
from ngramdb.settings import Settings, StrPath

_HEAD_BYTES = 1 << 20


def model_format(path: StrPath) -> str | None:
    """`kenlm` for a binary, `arpa`, or None for anything else, such as a store or no file."""
    path = os.path.abspath(path)
    if not os.path.isfile(path) or is_database(path):
        return None
    file = arpa_input(path)
    with (
        read_errors(file),
        CountedFile(file) as raw,
        io.BufferedReader(Unpacked(file, raw)) as unpacked,
    ):
        head = unpacked.read(_HEAD_BYTES)
        if head.startswith(SIGNATURE):
            with open(path, "rb") as plain:
                if plain.read(len(SIGNATURE)) != SIGNATURE:
                    raise InputError(f"{file} is a compressed KenLM binary; unpack it first")
            return "kenlm"
    is_named_so = split_extension(path)[1] == ".arpa"  # then its reader says what is wrong with it
    return "arpa" if is_named_so or looks_like_arpa(head) else None


def settings_path(path: StrPath) -> str:
    """Where the tokenizer's settings lie beside a model file, which has no place for them."""
    return os.fspath(path) + ".json"


def settings_json(settings: Settings) -> bytes:
    """What that file holds."""
    names = "tokenizer", "lowercase", "token_rules"
    recorded = {name: getattr(settings, name) for name in names}
    if settings.tokenizer_data:
        recorded["tokenizer_data"] = base64.b64encode(settings.tokenizer_data).decode()
    return json.dumps(recorded).encode() + b"\n"


def recorded_settings(path: StrPath) -> Settings:
    """The settings beside a model file, or else those under which KenLM reads text."""
    settings, beside = Settings(tokenizer="verbatim"), settings_path(path)
    if not os.path.isfile(beside):
        return settings
    try:
        recorded = json.loads(Path(beside).read_bytes())
        for name in recorded.keys() & {"tokenizer", "lowercase", "token_rules"}:
            if type(recorded[name]) is not type(getattr(settings, name)):
                raise ValueError(f"{name} has the wrong type")
            settings = replace(settings, **{name: recorded[name]})
        settings = replace(
            settings, tokenizer_data=base64.b64decode(recorded.get("tokenizer_data", ""))
        )
    except (OSError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"cannot read the model's settings in {beside}: {error}") from None
    return settings
