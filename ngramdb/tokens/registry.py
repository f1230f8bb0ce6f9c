"""Tokenizers by name. A class is imported when it is used, so that `--help` stays quick."""

from functools import lru_cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ngramdb.errors import require
from ngramdb.settings import Settings

if TYPE_CHECKING:
    from ngramdb.tokens.tokenizer import Tokenizer

TOKENIZERS = {
    "words": "ngramdb.tokens.words:Words",
    "whitespace": "ngramdb.tokens.whitespace:Whitespace",
    "verbatim": "ngramdb.tokens.verbatim:Verbatim",
    "chars": "ngramdb.tokens.characters:Characters",
}


@lru_cache(16)
def tokenizer_of(settings: Settings) -> "Tokenizer":
    """The tokenizer that some settings name."""
    require(
        settings.tokenizer in tuple(TOKENIZERS),
        f"unknown tokenizer {settings.tokenizer!r}; choose from {', '.join(TOKENIZERS)}",
    )
    kind: type[Tokenizer] = resolve_name(TOKENIZERS[settings.tokenizer])
    return kind(settings.lowercase, settings.token_rules)
