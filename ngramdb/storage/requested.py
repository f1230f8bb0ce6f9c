"""The settings that a caller asks for: those of a new store, or a check on an existing one."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ngramdb.errors import require
from ngramdb.messages import option
from ngramdb.settings import Settings
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.tokens.symbols import RESERVED


@dataclass(frozen=True, slots=True)
class RequestedSettings:
    """None leaves a setting to the store, or to its default."""

    order: int | None = None
    tokenizer: str | None = None
    lowercase: bool | None = None
    vocab: tuple[str, ...] | None = None
    token_rules: int | None = None

    def over(self, base: Settings) -> tuple[Settings, frozenset[str] | None]:
        """The base with what was asked for, and the fixed vocabulary if one was."""
        require(self.lowercase in (None, False, True), "lowercase must be True or False")
        settings = Settings(
            base.order if self.order is None else self.order,
            base.tokenizer if self.tokenizer is None else self.tokenizer,
            base.lowercase if self.lowercase is None else bool(self.lowercase),
            base.vocab_sha256,
            self.token_rules or base.token_rules,
        )
        tokenizer = tokenizer_of(settings)
        if self.vocab is None:
            return settings, None
        vocabulary = frozenset(tokenizer.tokens(self.vocab)).difference(RESERVED)
        require(vocabulary, "the vocabulary is empty; give one token a line")
        return replace(settings, vocab_sha256=vocabulary_hash(vocabulary)), vocabulary

    def check(self, settings: Settings, path: str) -> None:
        require_same(settings, path, self.over(settings)[0], "this call asks for")


def vocabulary_hash(tokens: Iterable[str]) -> str:
    """What the settings record of a fixed vocabulary."""
    return hashlib.sha256("\n".join(sorted(tokens)).encode()).hexdigest()


def require_same(ours: Settings, path: str, theirs: Settings, who: str) -> None:
    """Refuse settings that contradict a store's. `who` begins the clause that gives them."""
    for mine, other in zip(_described(ours), _described(theirs), strict=True):
        require(
            mine == other,
            f"{path} has {mine}, but {who} {other}; settings are fixed when a store is created, "
            "so use the same ones or another store",
        )


def _described(settings: Settings) -> list[str]:
    vocabulary = settings.vocab_sha256
    return [
        option("order", settings.order),
        option("tokenizer", settings.tokenizer),
        option("lowercase", True) if settings.lowercase else f"no {option('lowercase')}",
        f"a {option('vocab')} with the hash {vocabulary[:16]}"
        if vocabulary
        else f"no {option('vocab')}",
    ]
