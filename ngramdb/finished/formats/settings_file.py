"""The JSON file beside a model file, which records how the model's text was tokenised."""

import base64
import json
import os
from dataclasses import replace
from pathlib import Path

from ngramdb.errors import InputError
from ngramdb.settings import Settings, StrPath


def settings_path(path: StrPath) -> str:
    """Return the path of the settings file that belongs to a model file."""
    return os.fspath(path) + ".json"


def settings_json(settings: Settings) -> bytes:
    """Return the contents of a settings file."""
    names = "tokenizer", "lowercase", "token_rules"
    recorded = {name: getattr(settings, name) for name in names}
    if settings.tokenizer_data:
        recorded["tokenizer_data"] = base64.b64encode(settings.tokenizer_data).decode()
    return json.dumps(recorded).encode() + b"\n"


def recorded_settings(path: StrPath) -> Settings:
    """Return the settings saved beside a model file, or else those by which KenLM reads text."""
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
