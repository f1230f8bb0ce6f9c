"""Tokenizers by name. A class is imported when it is used, so that `--help` stays quick."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ngramdb.errors import require

if TYPE_CHECKING:
    from ngramdb.tokens.tokenizer import Tokenizer

TOKENIZERS = {
    "words": "ngramdb.tokens.words:Words",
    "whitespace": "ngramdb.tokens.whitespace:Whitespace",
    "chars": "ngramdb.tokens.characters:Characters",
}


def tokenizer_named(name: str, lowercase: bool = False) -> "Tokenizer":
    """A tokenizer from the registry."""
    require(
        name in tuple(TOKENIZERS),
        f"unknown tokenizer {name!r}; choose from {', '.join(TOKENIZERS)}",
    )
    kind: type[Tokenizer] = resolve_name(TOKENIZERS[name])
    return kind(lowercase)
