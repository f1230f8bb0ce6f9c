"""What the tokenizers of neural models have in common. A store keeps their whole definition."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import Path

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.open_stores import is_database
from ngramdb.errors import InputError
from ngramdb.tokens.chunks import END, Chunk
from ngramdb.tokens.normalizing import require_unicode
from ngramdb.tokens.symbols import START, STOP
from ngramdb.tokens.tokenizer import GIVEN, Tokenizer, without_empty_sentences

_MARKER = re.compile(r"\s*(<s>|</s>|<unk>)\s*")
_WHITE_SPACE = re.compile(r"[\s\0]")
_ESCAPED = re.compile(r"<U\+([0-9A-F]{4})>")


class Subwords(Tokenizer):
    """The base of tokenizers that leave the splitting into subword pieces to a library.

    Tokens are the pieces as the library spells them, with any white space escaped as in `<U+0020>`.
    """

    reads_whole_lines = True

    @abstractmethod
    def pieces_of(self, lines: list[str]) -> tuple[list[str], Array, Array]:
        """Split lines into pieces with the library.

        Return the distinct pieces, the index among them of each token in turn, and the number of
        tokens in each line.
        """

    @abstractmethod
    def piece(self, id: int) -> str | None:
        """Return the piece that has this id in the library, or None if there is none."""

    @abstractmethod
    def text_of(self, pieces: list[str]) -> str:
        """Return the text that the library decodes some pieces as."""

    def normalize(self, text: str) -> str:
        """Return the text, lower-cased if asked. The library does any other normalising."""
        require_unicode(text)
        return text.lower() if self.lowercase else text

    def spell(self, text: str) -> str:
        require_unicode(text)
        return _escaped(text)

    def split(self, text: str) -> list[str]:
        tokens = []
        for place, part in enumerate(_MARKER.split(text)):
            if place % 2:
                tokens.append(part)
            elif part:
                pieces, places, _ = self.pieces_of([part])
                tokens += [_escaped(pieces[each]) for each in places.tolist()]
        return tokens

    def join(self, tokens: Sequence[str]) -> str:
        return self.text_of(
            [_ESCAPED.sub(lambda code: chr(int(code[1], 16)), each) for each in tokens]
        )

    def prefixes(self, text: str) -> list[str]:
        """Return a prefix as typed, which may be a piece's own spelling, and as the library's."""
        return list(dict.fromkeys([self.spell(text), "".join(self.tokens(text))]))

    def unreadable(self, tokens: Iterable[str]) -> list[str]:
        """Return no tokens, since a piece's spelling doesn't show whether text can produce it."""
        return []

    def given_token(self, token: str | int) -> str:
        if isinstance(token, Integral) and not isinstance(token, bool):
            if not 0 <= token < 1 << 31 or (piece := self.piece(int(token))) is None:
                raise InputError(f"the tokenizer has no id {token}")
            token = piece
        return super().given_token(token)

    def encode(self, text: str, mid_sentence: bool = False) -> tuple[Chunk, Array]:
        lines = text.split("\n")
        plain = [
            ("" if line.startswith(GIVEN) or line.isspace() else self.normalize(line))
            for line in lines
        ]
        pieces, places, lengths = self.pieces_of(plain)
        index = {STOP: END}

        def indices_of(tokens: Iterable[str]) -> Array:
            """Return the tokens' indices in the chunk, adding new ones. `<s>` becomes END."""
            ends = (STOP if token == START else token for token in tokens)
            return np.array([index.setdefault(token, len(index)) for token in ends], np.int32)

        parts = np.split(indices_of(map(_escaped, pieces)).take(places), np.cumsum(lengths)[:-1])
        for number, line in enumerate(lines):
            if line.startswith(GIVEN):
                parts[number] = indices_of(run.removeprefix(GIVEN) for run in line.split())
        stops = np.cumsum([len(part) for part in parts[:-1]], dtype=np.int64)
        indices = np.insert(np.concatenate(parts), stops, END)
        is_end, line_ends = indices == END, stops + np.arange(len(stops))
        indices, line_ends = without_empty_sentences(
            indices, is_end, is_end, line_ends, mid_sentence
        )
        return Chunk(list(index), indices), line_ends


def _escaped(piece: str) -> str:
    """Return a piece with each white space character or NUL written as in `<U+0020>`."""
    return _WHITE_SPACE.sub(lambda space: f"<U+{ord(space[0]):04X}>", piece)


def definition_in(path: str) -> bytes:
    """Return the bytes of a tokenizer's file. Raise InputError if it is unreadable or a store."""
    if is_database(path):
        raise InputError(f"{path} is a store, not a tokenizer's file")
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the tokenizer {path}: {error.strerror}") from None
