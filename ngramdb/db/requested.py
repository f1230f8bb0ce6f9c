"""The settings that a caller asks for, which create a new store or must match an existing one."""

import hashlib
import os
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace

from ngramdb.errors import ParameterError, option, require
from ngramdb.settings import Settings
from ngramdb.text import tokenizer_class, tokenizer_of
from ngramdb.text.symbols import RESERVED


@dataclass(frozen=True, slots=True)
class RequestedSettings:
    """The settings that a caller gave. None leaves one to the store, or to its default."""

    order: int | None = None
    tokenizer: str | None = None
    lowercase: bool | None = None
    vocab: tuple[str, ...] | None = None
    token_rules: int | None = None
    tokenizer_data: bytes = field(default=b"", repr=False)
    tokens_only: bool | None = None

    def over(self, base: Settings) -> tuple[Settings, frozenset[str] | None]:
        """Return `base` with the requested settings applied, and any requested vocabulary."""
        require(self.lowercase in (None, False, True), "lowercase must be True or False")
        require(self.tokens_only in (None, False, True), "tokens_only must be True or False")
        settings = Settings(
            base.order if self.order is None else self.order,
            base.tokenizer if self.tokenizer is None else self.tokenizer,
            base.lowercase if self.lowercase is None else bool(self.lowercase),
            base.vocab_sha256,
            self.token_rules or base.token_rules,
            self._tokenizer_data(base),
            base.tokens_only if self.tokens_only is None else bool(self.tokens_only),
        )
        if self.vocab is None:
            return settings, None
        tokenizer = tokenizer_of(settings)
        vocabulary = frozenset(tokenizer.counted(tokenizer.tokens(self.vocab))).difference(RESERVED)
        require(vocabulary, "the vocabulary is empty; give one token a line")
        return replace(settings, vocab_sha256=vocabulary_hash(vocabulary)), vocabulary

    def _tokenizer_data(self, base: Settings) -> bytes:
        """Return a subword tokenizer's definition, fetching it unless `base` already has it.

        A definition that a store saved under a name is not fetched again. A local file is always
        read, so that it can be compared.
        """
        if self.tokenizer is None:
            return base.tokenizer_data
        kind, origin = tokenizer_class(self.tokenizer), self.tokenizer.partition(":")[2]
        if self.tokenizer == base.tokenizer and not os.path.exists(origin):
            return base.tokenizer_data
        return self.tokenizer_data or kind.fetch(origin)


def vocabulary_hash(tokens: Iterable[str]) -> str:
    """Return the SHA-256 by which the settings identify a fixed vocabulary."""
    return hashlib.sha256("\n".join(sorted(tokens)).encode()).hexdigest()


def require_same(
    ours: Settings, path: str, theirs: Settings, who: str, advice: str, but: Container[str] = ()
) -> None:
    """Raise ParameterError unless `theirs` agree with the settings of the store at `path`.

    `who` introduces their settings in the message, as in "other.db has", and `advice` ends it. The
    settings that are named in `but` may differ.
    """
    mine, other = described(ours), described(theirs)
    for name in mine:
        if name not in but and mine[name] != other[name]:
            raise ParameterError(f"{path} has {mine[name]}, but {who} {other[name]}; {advice}")


def described(settings: Settings) -> dict[str, str]:
    """Return a phrase for each setting that shapes the counts, such as "no --lowercase"."""
    tokenizer = option("tokenizer", settings.tokenizer)
    lowercase, vocab = f"no {option('lowercase')}", f"no {option('vocab')}"
    if settings.tokenizer_data:
        digest = hashlib.sha256(settings.tokenizer_data).hexdigest()
        tokenizer = f"a subword {option('tokenizer')} with the hash {digest[:16]}"
    if settings.lowercase:
        lowercase = option("lowercase", True)
    if settings.vocab_sha256:
        vocab = f"a {option('vocab')} with the hash {settings.vocab_sha256[:16]}"
    order = option("order", settings.order)
    return {"order": order, "tokenizer": tokenizer, "lowercase": lowercase, "vocab": vocab}
