"""The JSON file beside a model file, which records how the model's text was tokenised."""

import base64
import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ngramdb.errors import InputError, option, warn
from ngramdb.modelfiles.tables import fingerprint_of
from ngramdb.settings import Settings, StrPath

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
