"""The formats of model files by name. A format is imported when used, to keep `--help` quick."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

MODEL_FORMATS = {
    "arpa": "ngramdb.finished.formats.arpa:ArpaFormat",
    "kenlm": "ngramdb.finished.formats.probing:ProbingFormat",
    "kenlm-trie": "ngramdb.finished.formats.trie:TrieFormat",
}

if TYPE_CHECKING:
    from ngramdb.finished.formats.format import ModelFormat


def format_named(name: str) -> "ModelFormat":
    """Return the format that is registered under a name."""
    return cast("ModelFormat", resolve_name(MODEL_FORMATS[name])())
