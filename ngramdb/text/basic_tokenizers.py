"""The tokenizers that need no definition: words, whitespace, verbatim and chars."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

from ngramdb.text.normalizing import not_unicode, require_unicode
from ngramdb.text.spacing import spaced_as_written
from ngramdb.text.symbols import RESERVED, SPACE
from ngramdb.text.tokenizer import ASCII_RUN, GIVEN, Tokenizer

_SEPARATING_CONTROLS = "\0\x1c\x1d\x1e\x1f"  # the first marks a given token
_CHARACTER_OR_MARKER = re.compile(r"<s>\s*|\s*</s>|<unk>|<sp>|\s+|.")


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


class Whitespace(Tokenizer):
    """A tokenizer that splits at Unicode white space, and nowhere else."""

    keeps_plain_words = True

    def split(self, text: str) -> list[str]:
        return self.runs(text)

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)

    def spaced(self, text: str) -> bytes:
        """Return normalised lines as UTF-8, with ASCII white space between the tokens.

        Only the rare lines that are not plain ASCII need normalising one by one.
        """
        if not text.isascii():
            lines = text.split("\n")
            text = "\n".join(
                [line if line.isascii() else " ".join(self.tokens(line)) for line in lines]
            )
        text = self.by_the_rules(text).replace("\x1a", "")
        for control in _SEPARATING_CONTROLS:
            text = text.replace(control, " ")
        return text.encode().lower() if self.lowercase else text.encode()


class Characters(Tokenizer):
    """A tokenizer that makes a token of each character, and `<sp>` of each run of white space."""

    space_token = SPACE

    def split(self, text: str) -> list[str]:
        return [piece.strip() or SPACE for piece in _CHARACTER_OR_MARKER.findall(text)]

    def split_run(self, run: str) -> list[str]:
        """Return `<sp>` and then a run's characters. In running text, `<s>` is three characters."""
        return [token for part in run.split() for token in (SPACE, *part)]

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(" " if token == SPACE else token for token in tokens).strip()

    def canonical(self, tokens: Sequence[str]) -> Sequence[str]:
        return self.split_run(self.join(tokens))[1:]


class Verbatim(Whitespace):
    """A tokenizer that splits at ASCII white space, and does no Unicode normalisation."""

    def normalize(self, text: str) -> str:
        require_unicode(text)
        text = self.by_the_rules(text)
        return text.lower() if self.lowercase else text

    def runs(self, text: str) -> list[str]:
        return ASCII_RUN.findall(text)

    def spaced(self, text: str) -> bytes:
        text = self.by_the_rules(text).replace(GIVEN, " ")
        try:
            return (text.lower() if self.lowercase else text).encode()
        except UnicodeEncodeError as error:
            raise not_unicode(error.object[error.start]) from None
