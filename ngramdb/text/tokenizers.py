"""Text to tokens."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from ngramdb.arrays import Array, ranges
from ngramdb.errors import InputError
from ngramdb.settings import Settings
from ngramdb.symbols import RESERVED, SPACE, START, STOP
from ngramdb.text.chunks import END, Chunk
from ngramdb.text.runs import LINE_END, distinct_runs

Text = str | Sequence[str]  # a string to tokenise, or tokens to take as they are

# Byte order marks, soft hyphens, zero-width spaces, direction marks and DOS's end-of-file mark.
# Zero-width joiners stay: they are part of the spelling in Persian, Hindi and emoji.
_INVISIBLE = re.compile("[\x1a\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
# Thai, Lao, Burmese and Khmer mark the end of a word with a zero-width space.
_ZERO_WIDTH_WORD_END = re.compile("\u200b(?<=[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff].)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CHARACTER_OR_MARKER = re.compile(r"<s>\s*|\s*</s>|<unk>|<sp>|\s+|.")
_VERBATIM = "\0"  # starts a run that is one token already


def normalize(text: str, lowercase: bool = False) -> str:
    """NFC, without invisible characters."""
    if text.isascii():
        return (text.lower() if lowercase else text).replace("\x1a", "")
    if surrogate := _SURROGATE.search(text):
        raise _not_unicode(surrogate[0])
    text = _INVISIBLE.sub("", _ZERO_WIDTH_WORD_END.sub(" ", text))
    return unicodedata.normalize("NFC", text.lower() if lowercase else text)


def clean_label(label: str | int) -> str:
    """A model's name or a class label, without stray spaces."""
    return " ".join(normalize(str(label).replace("\0", " ")).split())


@dataclass(frozen=True, slots=True)
class Tokenizer:
    """One of the three tokenizers, with a store's choice of letter case."""

    name: str
    lowercase: bool

    @classmethod
    def of(cls, settings: Settings) -> "Tokenizer":
        return cls(settings.tokenizer, settings.lowercase)

    def normalize(self, text: str) -> str:
        text = normalize(text, self.lowercase)
        return text.replace("’", "'") if self.name == "words" else text

    def is_blank(self, text: Text) -> bool:
        if not isinstance(text, str):
            return not text
        return not (text[:1].isalnum() or self.normalize(text.replace("\0", " ")).strip())

    def tokens(self, text: Text) -> list[str]:
        """Exactly the tokens given, markers included: for contexts, n-grams and prompts."""
        if not isinstance(text, str):
            if not isinstance(text, Iterable):
                raise InputError(f"expected text or a list of strings, but found {text!r}")
            return [self._verbatim(token) for token in text]
        text = self.normalize(text.replace("\0", " "))
        if self.name == "chars":
            return [piece.strip() or SPACE for piece in _CHARACTER_OR_MARKER.findall(text)]
        if self.name == "whitespace":
            return text.split()
        return [word for run in text.split() for word in _words(run)]

    def line(self, text: Text) -> str:
        """A string or token list as input for `encode`, without a final line end."""
        if isinstance(text, str):
            return text.replace("\0", " ").replace("\r", "\n")
        return " ".join(_VERBATIM + token for token in self.tokens(text))

    def encode(self, text: str, mid_sentence: bool = False) -> tuple[Chunk, Array]:
        """Tokenise lines of text. Also returns how many tokens lie before each line's end.

        Empty sentences are dropped. `mid_sentence` says that the text continues a sentence.
        """
        try:
            runs, run_ids = distinct_runs(text)
        except UnicodeEncodeError as error:
            raise _not_unicode(error.object[error.start]) from None
        tokens, lengths = self._segment_all(self.normalize("\n".join(runs)).split("\n"))
        index = {STOP: END}
        flat = np.array([index.setdefault(token, len(index)) for token in tokens], np.int32)
        starts = np.cumsum(lengths, dtype=np.int32) - lengths
        if LINE_END in runs:
            flat[starts[runs.index(LINE_END)]] = -1
        if (lengths == 1).all():
            indices = flat.take(run_ids)
        else:
            indices = flat.take(ranges(starts.take(run_ids), lengths.take(run_ids)))
        line_ends = np.flatnonzero(indices < 0)
        indices[line_ends] = END

        is_end = indices == END
        is_gap = is_end | (indices == index.get(SPACE, END)) if self.name == "chars" else is_end
        idle = np.flatnonzero(is_gap & np.append(not mid_sentence, is_end)[:-1])
        line_ends += 1 - np.searchsorted(idle, line_ends, side="right")
        return Chunk(list(index), np.delete(indices, idle)), line_ends

    def _segment_all(self, runs: list[str]) -> tuple[list[str], Array]:
        """The tokens of all runs, and how many each has. Most runs are a word as they stand."""
        plain = np.full(len(runs), self.name != "chars")
        for test in str.isalnum, str.isascii:
            plain &= np.fromiter(map(test, runs), bool, len(runs))
        spaced, lengths = runs.copy(), np.ones(len(runs), np.int32)
        for place in np.flatnonzero(~plain).tolist():
            tokens = self._segment(runs[place])
            spaced[place], lengths[place] = " ".join(tokens), len(tokens)
        return " ".join(spaced).split(), lengths

    def _segment(self, run: str) -> list[str]:
        """The tokens of a run, which may still hold white space other than ASCII's."""
        if run.startswith(_VERBATIM):
            tokens = [run[1:] or STOP]
        elif self.name == "chars":
            return [token for part in run.split() for token in (SPACE, *part)]
        elif self.name == "words":
            tokens = [word for part in run.split() for word in _words(part)]
        else:
            tokens = run.split()
        return [STOP if token == START else token for token in tokens]

    def _verbatim(self, token: str) -> str:
        if not isinstance(token, str):
            raise InputError(f"expected text or a list of strings, but found {token!r}")
        parts = self.normalize(token.replace("\0", " ")).split()
        if self.name == "chars" and token.isspace():
            return SPACE
        if len(parts) != 1:
            raise InputError(
                f"{token!r} is not one token: it is empty or holds white space; "
                "a list is read as the tokens of one text"
            )
        return parts[0]


def _words(run: str) -> Sequence[str]:
    if (run.isalnum() and run.isascii()) or run in RESERVED:
        return (run,)
    return _split_short_run(run) if len(run) < 40 else _split_run(run)


def _split_run(run: str) -> tuple[str, ...]:
    return tuple(filter(None, _word_boundary_splitter()(run)))


_split_short_run = lru_cache(maxsize=1 << 15)(_split_run)


@cache
def _word_boundary_splitter() -> Callable[[str], list[str]]:
    import regex

    return regex.compile(r"(?wV1)\b").split


def _not_unicode(surrogate: str) -> InputError:
    return InputError(
        f"the text holds U+{ord(surrogate):04X}, a lone surrogate, which is what is left of a "
        "byte that could not be decoded; decode the text with the right encoding"
    )
