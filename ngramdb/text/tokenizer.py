"""What every tokenizer has in common, and the four that need no definition."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import chain
from typing import ClassVar, NamedTuple, cast

import numpy as np

from ngramdb import limits
from ngramdb._util.arrays import Array, ranges
from ngramdb._util.threads import batches
from ngramdb.errors import InputError, few, option
from ngramdb.settings import TOKEN_RULES
from ngramdb.text.byte_arrays import LINE_END, distinct_runs
from ngramdb.text.chunks import END, FEW_TOKENS, Chunk
from ngramdb.text.normalizing import normalize, not_unicode, require_unicode
from ngramdb.text.spacing import spaced_as_written
from ngramdb.text.symbols import CAPITAL_UNKNOWN, RESERVED, SPACE, START, STOP, UNKNOWN

# A string to tokenise, tokens to take as they are, or a subword tokenizer's ids.
Text = str | Sequence[str] | Sequence[int]

GIVEN = "\0"  # starts a run that is one token already
ASCII_RUN = re.compile(r"\S+", re.ASCII)

_SEPARATING_CONTROLS = "\0\x1c\x1d\x1e\x1f"  # the first marks a given token
_CHARACTER_OR_MARKER = re.compile(r"<s>\s*|\s*</s>|<unk>|<sp>|\s+|.")
_CAPITAL_UNKNOWN = re.compile(r"(?<![^\s\0])<UNK>(?!\S)", re.ASCII)


class Examples(NamedTuple):
    """Some fixed lines as a library split them, which show if another version would differ."""

    pieces: str  # JSON
    library: str  # its name and version


@dataclass(frozen=True)
class Tokenizer(ABC):
    """The base of all tokenizers, which split text into tokens and join tokens into text.

    No token holds white space, and none reaches across it. A run is a stretch of text between white
    space. `rules` is the store's version of `settings.TOKEN_RULES`, and `data` is the definition of
    a tokenizer that needs one.
    """

    lowercase: bool = False
    rules: int = TOKEN_RULES
    data: bytes = field(default=b"", repr=False)

    space_token: ClassVar[str | None] = None  # stands for the white space inside a sentence
    keeps_plain_words: ClassVar = False  # a run of ASCII letters and digits is one token
    reads_whole_lines: ClassVar = False  # its tokens depend on the white space around a run

    @property
    def has_words(self) -> bool:
        """Return whether its tokens are whole words, and not characters or subwords."""
        return not (self.space_token or self.reads_whole_lines)

    @classmethod
    def fetch(cls, origin: str) -> bytes:
        """Load a tokenizer's `data` from `origin`, which follows the colon in its name."""
        return b""

    @abstractmethod
    def split(self, text: str) -> list[str]:
        """Return the tokens of a normalised text, markers such as `<s>` included."""

    @abstractmethod
    def join(self, tokens: Sequence[str]) -> str:
        """Return the text that a person would write for these tokens."""

    def normalize(self, text: str) -> str:
        """Return a text in the normalised form that `split` takes."""
        return normalize(self.by_the_rules(text), self.lowercase)

    def by_the_rules(self, text: str) -> str:
        """Return a text with the corrections that the store's version of the rules makes.

        A store that was created before a correction never gets it: see `settings.TOKEN_RULES`.
        """
        if self.rules >= 2:
            if self.lowercase and not text.isascii():  # `lower` would keep the dot, as a mark
                text = text.replace("İ", "i").replace("I\u0307", "i")
            if "<" in text and CAPITAL_UNKNOWN in text and not self.space_token:
                text = _CAPITAL_UNKNOWN.sub(UNKNOWN, text)
        return text

    def runs(self, text: str) -> list[str]:
        """Split a text at the characters that this tokenizer takes for white space."""
        return text.split()

    def split_run(self, run: str) -> list[str]:
        """Return the tokens of one run of running text, which lay between ASCII white space."""
        return self.split(run)

    def unspaced(self, text: str) -> str:
        """Return the characters that some tokens spell, given with white space between them."""
        return "".join(text.replace(self.space_token or " ", "").split())

    def written(self, token: str) -> bytes | None:
        """Return the UTF-8 that a token stands for, or None if that may be any unknown text."""
        return b" " if token == self.space_token else token.encode()

    def canonical(self, tokens: Sequence[str]) -> Sequence[str]:
        """Return the tokens of a generated sentence as the store would keep them."""
        return tokens

    @cached_property
    def unknown_piece(self) -> str | None:
        """Return the one token that this tokenizer gives for all text that it can't spell."""
        return None

    def counted(self, tokens: list[str]) -> list[str]:
        """Return tokens as a store counts them, with `<unk>` for text that can't be spelled.

        Scoring skips this step, so that a model lacks those tokens, and reports them as OOVs.
        """
        return tokens

    def examples(self) -> Examples | None:
        """Return how a library splits some fixed lines, or None if no library is used."""
        return None

    def spell(self, text: str) -> str:
        """Return one token, or the start of one, as the store writes it."""
        return self.space_token if self.space_token and text.isspace() else self.normalize(text)

    def prefixes(self, text: str) -> list[str]:
        """Return the spellings that a token may begin with if it was typed as beginning `text`.

        There can be two, since a capital sigma is lowered differently at the end of a word.
        """
        start = self.spell(text)
        if text.endswith("Σ") and start.endswith("ς"):
            return [start, start[:-1] + "σ"]
        return [start]

    def is_blank(self, text: Text) -> bool:
        """Return whether a text has no tokens."""
        if not isinstance(text, str):
            return len(text) == 0
        return not (text[:1].isalnum() or self.runs(self.normalize(text.replace("\0", " "))))

    def tokens(self, text: Text) -> list[str]:
        """Return the tokens of a string or token list, keeping its markers and adding none.

        This is how contexts, n-grams and prompts are read.
        """
        if isinstance(text, str):
            return self.split(self.normalize(text.replace("\0", " ")))
        if not isinstance(text, Iterable) or is_frame(text):
            raise InputError(f"expected text or a list of strings, but found {text!r}")
        return [self.given_token(token) for token in text]

    def unreadable(self, tokens: Iterable[str]) -> list[str]:
        """Return those of the tokens that this tokenizer never produces from text."""
        return [token for token in tokens if self.tokens(token) != [token]]

    def line(self, text: Text) -> str:
        """Return a string or token list as input for `encode`, without a final line end."""
        if isinstance(text, str):
            return text.replace("\0", " ").replace("\r", "\n")
        return " ".join(GIVEN + token for token in self.tokens(text))

    def lines(self, texts: Sequence[Text]) -> str:
        """Return many texts as one input for `encode`, each followed by a line end."""
        try:
            return self.line("\n".join(cast(Sequence[str], texts))) + "\n"
        except TypeError:  # some are token lists
            return "\n".join(map(self.line, texts)) + "\n"

    def encode(self, text: str, mid_sentence: bool = False) -> tuple[Chunk, Array]:
        """Tokenise lines of text, and return their chunk and the token count at each line's end.

        Empty sentences are dropped. `mid_sentence` says that the text continues a sentence.
        """
        if len(text) < 5 * FEW_TOKENS:
            return self._encode_short(text, mid_sentence)
        try:
            runs, run_ids = distinct_runs(text)
        except UnicodeEncodeError as error:
            raise not_unicode(error.object[error.start]) from None
        tokens, lengths = self._split_runs(self.normalize("\n".join(runs)).split("\n"))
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

        is_gap = is_end = indices == END
        if self.space_token in index:
            is_gap = is_end | (indices == index[self.space_token])
        indices, line_ends = without_empty_sentences(
            indices, is_end, is_gap, line_ends, mid_sentence
        )
        return Chunk(list(index), indices), line_ends

    def spaced(self, text: str) -> bytes | None:
        """Return lines as UTF-8 with ASCII white space between tokens, or None if that is slow."""
        return None

    def _encode_short(self, text: str, mid_sentence: bool) -> tuple[Chunk, Array]:
        """Return what `encode` does, but work a token at a time, which suits a short text."""
        index, indices, line_ends = {STOP: END}, [], []
        for number, line in enumerate(text.split("\n")):
            if number and mid_sentence:
                indices.append(END)
                mid_sentence = False
            line_ends.append(len(indices))
            runs = self.normalize("\n".join(ASCII_RUN.findall(line))).split("\n") if line else []
            for token in chain.from_iterable(map(self._run_tokens, runs)):
                if mid_sentence or token not in (STOP, self.space_token):
                    indices.append(index.setdefault(token, len(index)))
                    mid_sentence = token != STOP
        return Chunk(list(index), np.array(indices, np.int32)), np.array(line_ends[1:], np.int64)

    def _run_tokens(self, run: str) -> list[str]:
        """Return the tokens of one run of running text, where `<s>` ends a sentence like `</s>`."""
        if self.keeps_plain_words and run.isalnum() and run.isascii():
            return [run]
        tokens = [run[1:] or STOP] if run.startswith(GIVEN) else self.split_run(run)
        return [STOP if token == START else token for token in tokens]

    def _split_runs(self, runs: list[str]) -> tuple[list[str], Array]:
        """Return the tokens of all the runs, and how many each run has.

        Most runs are one word as they stand, and skip the splitting.
        """
        plain = np.full(len(runs), self.keeps_plain_words)
        for test in str.isalnum, str.isascii:
            plain &= np.fromiter(map(test, runs), bool, len(runs))
        spaced, lengths = runs.copy(), np.ones(len(runs), np.int32)
        for place in np.flatnonzero(~plain).tolist():
            tokens = self._run_tokens(runs[place])
            spaced[place], lengths[place] = " ".join(tokens), len(tokens)
        return self.runs(" ".join(spaced)), lengths

    def given_token(self, token: str | int) -> str:
        """Return an item of a token list as the store spells it, or raise if it isn't one token."""
        if not isinstance(token, str):
            raise InputError(f"expected text or a list of strings, but found {token!r}")
        parts = self.runs(self.spell(token).replace("\0", " "))
        if len(parts) != 1:
            raise InputError(
                f"{token!r} is not one token: it is empty or holds white space; "
                "a list is read as the tokens of one text"
            )
        return parts[0]


def without_empty_sentences(
    tokens: Array, is_end: Array, is_gap: Array, line_ends: Array, mid_sentence: bool
) -> tuple[Array, Array]:
    """Drop the sentence ends and space tokens that would start a sentence.

    `is_gap` marks both, and `is_end` only the ends. Return the tokens that are left, and how many
    of them there are up to each line's end.
    """
    dropped = np.flatnonzero(is_gap & np.append(not mid_sentence, is_end)[:-1])
    if not len(dropped):
        return tokens, line_ends + 1
    return np.delete(tokens, dropped), line_ends + 1 - dropped.searchsorted(line_ends, "right")


def is_frame(value: object) -> bool:
    """Return whether a value is a DataFrame or an Arrow table, which iterate over their columns."""
    return hasattr(value, "columns") and hasattr(value, "shape")


def unreadable_warning(where: str, tokens: Collection[str], lowercase: bool = False) -> str:
    """Return the warning that the source `where` has tokens that the tokenizer never produces."""
    advice = (
        "for text that is already tokenised, create the store with "
        f"{option('tokenizer', 'whitespace')} or verbatim"
    )
    if lowercase and 2 * sum(token != token.lower() for token in tokens) > len(tokens):
        advice = (
            f"they have capitals, so create the store without {option('lowercase', True)}, and "
            "give it text in the same case"
        )
    return (
        f"{where} has {len(tokens):,} token(s) that the store's tokenizer never produces, so no "
        f"text will match them: {few(sorted(tokens))}; {advice}"
    )


class Encoder:
    """Tokenises a running text that comes in pieces, each ending at white space.

    Attributes:
        rest: The end of the last piece, if it has to wait for the next.
        mid_sentence: Whether the tokens so far stop within a sentence.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self.rest, self.mid_sentence = tokenizer, "", False

    def encode(self, text: str, more: bool) -> tuple[Chunk, Array]:
        """Return the chunk of the next piece, and the token count at each line's end.

        If `more` text follows, a tokenizer that reads whole lines leaves an unfinished one to wait.
        """
        text, self.rest = self.rest + text, ""
        if more and self._tokenizer.reads_whole_lines:
            # Only a line that is longer than a block is cut, and then before a space.
            cut = text.rfind("\n") + 1
            if len(text) - cut > limits.BLOCK_CHARS:
                cut = len(text.rstrip(" \t")) or len(text)
            text, self.rest = text[:cut], text[cut:]
        chunk, line_ends = self._tokenizer.encode(text, self.mid_sentence)
        if len(chunk.indices):
            self.mid_sentence = bool(chunk.indices[-1] != END)
        return chunk, line_ends


def encoded(pieces: Iterable[str], tokenizer: Tokenizer) -> Iterator[Chunk]:
    """Tokenise the pieces of one running text, and yield its chunks that have any tokens."""
    encoder = Encoder(tokenizer)
    for batch in chain(batches(pieces, len, limits.BLOCK_CHARS // 2), [[]]):
        if batch or encoder.rest:
            chunk, _ = encoder.encode("".join(batch), more=bool(batch))
            if len(chunk.indices):
                yield chunk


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
