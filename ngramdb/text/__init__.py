"""Text to tokens and back. The tokenizers are named here, and imported only when used."""

from functools import lru_cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

from ngramdb.errors import ParameterError
from ngramdb.settings import Settings

if TYPE_CHECKING:
    from ngramdb.text.tokenizer import Tokenizer


# A name that ends in a colon is followed by where the tokenizer's definition comes from.
TOKENIZERS = {
    "words": "ngramdb.text.tokenizer:Words",
    "whitespace": "ngramdb.text.tokenizer:Whitespace",
    "verbatim": "ngramdb.text.tokenizer:Verbatim",
    "chars": "ngramdb.text.tokenizer:Characters",
    "hf:": "ngramdb.text.subwords:HuggingFace",
    "spm:": "ngramdb.text.subwords:SentencePiece",
}


def is_tokenizer(name: object) -> bool:
    """Return whether `name` names a tokenizer, such as "words" or "hf:gpt2"."""
    kind, colon, origin = str(name).partition(":")
    return isinstance(name, str) and kind + colon in TOKENIZERS and bool(colon) == bool(origin)


def unknown_tokenizer(name: object) -> str:
    """Return the error message for a name that is no tokenizer's, listing the choices."""
    choices = (f"{each}NAME" if each.endswith(":") else each for each in TOKENIZERS)
    return f"unknown tokenizer {name!r}; choose from {', '.join(choices)}"


def tokenizer_class(name: str) -> type["Tokenizer"]:
    """Import and return the class of the named tokenizer, or raise ParameterError."""
    if not is_tokenizer(name):
        raise ParameterError(unknown_tokenizer(name))
    kind, colon, _ = name.partition(":")
    return cast(type["Tokenizer"], resolve_name(TOKENIZERS[kind + colon]))


@lru_cache(16)
def tokenizer_of(settings: Settings) -> "Tokenizer":
    """Return the tokenizer that a store's settings describe."""
    kind = tokenizer_class(settings.tokenizer)
    return kind(settings.lowercase, settings.token_rules, settings.tokenizer_data)
