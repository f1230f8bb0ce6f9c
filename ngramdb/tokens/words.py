"""The tokenizer for ordinary text."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache

from ngramdb.tokens.spacing import spaced_as_written
from ngramdb.tokens.symbols import RESERVED
from ngramdb.tokens.tokenizer import Tokenizer


class Words(Tokenizer):
    """A tokenizer that splits at Unicode's word boundaries (UAX #29) and at punctuation marks."""

    keeps_plain_words = True

    def normalize(self, text: str) -> str:
        return super().normalize(text).replace("’", "'")

    def split(self, text: str) -> list[str]:
        return [word for run in text.split() for word in _words(run)]

    def join(self, tokens: Sequence[str]) -> str:
        return spaced_as_written(tokens)


def _words(run: str) -> Sequence[str]:
    """Return the words and punctuation marks in a run of non-space characters."""
    if (run.isalnum() and run.isascii()) or run in RESERVED:
        return (run,)
    return _split_short_run(run) if len(run) < 40 else _split_run(run)


def _split_run(run: str) -> tuple[str, ...]:
    return tuple(filter(None, _word_boundary_splitter()(run)))


_split_short_run = lru_cache(maxsize=1 << 15)(_split_run)


@cache
def _word_boundary_splitter() -> Callable[[str], list[str]]:
    """Return a function that splits at word boundaries, importing `regex` only on first use."""
    import regex

    return regex.compile(r"(?wV1)\b").split
