"""Hugging Face's and SentencePiece's tokenizers. A store keeps their whole definition."""

import json
import os
import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, groupby
from numbers import Integral
from pathlib import Path
from typing import Any, cast

import numpy as np

from ngramdb._util.arguments import extra
from ngramdb._util.arrays import Array, distinct
from ngramdb._util.outfiles import is_database
from ngramdb.errors import InputError, NgramDBError
from ngramdb.text.chunks import END, Chunk
from ngramdb.text.normalizing import require_unicode
from ngramdb.text.symbols import CAPITAL_UNKNOWN, RESERVED, START, STOP, UNKNOWN
from ngramdb.text.tokenizer import GIVEN, Examples, Tokenizer, without_empty_sentences

# White space after `<unk>` belongs to the next word.
_MARKER = re.compile(r"\s*(<s>|</s>|<unk>)(?:\s+\Z|(?<=s>)\s+)?")
_WHITE_SPACE = re.compile(r"[\s\0]")
_BYTE_PIECE = re.compile("<0x([0-9A-F]{2})>")
_ESCAPED = re.compile(r"<U\+([0-9A-F]{4})>")
# GPT-2's notation for bytes: a visible one is itself, and the others follow on from U+0100.
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _VISIBLE} | {
    chr(256 + place): byte for place, byte in enumerate(sorted(set(range(256)) - set(_VISIBLE)))
}

# Stores compare their saved pieces of these lines, so the lines must never change.
_EXAMPLES = (
    "The quick fox didn't jump; IT'S 3.14159, or 1,000,000!",
    "  two  spaces,\ta tab and a no-break\xa0space ",
    "unbelievably antidisestablishmentarian snake_case(camelCase) https://a.org/?b=1",
    "Na\xefve cafe\u0301, \ufb01ne \uff21\xb2 Stra\xdfe \u0130yi \u201cso\u201d\u200b\u2026",
    "Привет ΟΔΟΣ مرحبا नमस्ते 天気です 한국어 สวัสดี",
    "\u2603 \U0001f469\u200d\U0001f4bb \x07 <unk> [UNK] </s> <|endoftext|>",
)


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

    @staticmethod
    @abstractmethod
    def library() -> Any:
        """Import and return the library, or say which extra to install."""

    @abstractmethod
    def text_of(self, pieces: list[str]) -> str:
        """Return the text that the library decodes some pieces as."""

    def unknown_among(self, tokens: list[str]) -> set[str | None]:
        """Return a set with those of the tokens that stand for text that has no piece."""
        return {self.unknown_piece}

    def counted(self, tokens: list[str]) -> list[str]:
        if self.rules < 3:
            return tokens
        unknown = self.unknown_among(tokens).difference(RESERVED) | {CAPITAL_UNKNOWN}
        return [UNKNOWN if token in unknown else token for token in tokens]

    def examples(self) -> Examples:
        self.piece(0)  # a tokenizer that can't be loaded is an error, unlike a line that it refuses
        found: list[list[str] | None] = []
        for line in _EXAMPLES:
            try:
                pieces, places, _ = self.pieces_of([line])
                found.append([pieces[each] for each in places.tolist()])
            except InputError:
                found.append(None)
        library = self.library()
        return Examples(json.dumps(found), f"{library.__name__} {library.__version__}")

    def token_of(self, piece: str) -> str:
        """Return the token for one of the library's pieces.

        Its `<unk>` is put in capitals, to be an OOV, which an `<unk>` in a list of tokens isn't.
        """
        return CAPITAL_UNKNOWN if piece == UNKNOWN and self.rules >= 3 else _escaped(piece)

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
                tokens += [self.token_of(pieces[each]) for each in places.tolist()]
        return tokens

    def join(self, tokens: Sequence[str]) -> str:
        if UNKNOWN not in tokens:
            return self.text_of(list(map(_unescaped, tokens)))
        return " ".join(  # the library would leave out an `<unk>` that isn't one of its pieces
            " ".join(run) if is_unknown else self.join(list(run)).strip()
            for is_unknown, run in groupby(tokens, lambda token: token == UNKNOWN)
        )

    def unspaced(self, text: str) -> str:
        return "".join(self.join(text.split()).split())

    def written(self, token: str) -> bytes | None:
        if token in (UNKNOWN, CAPITAL_UNKNOWN, self.unknown_piece):
            return None
        if byte := _BYTE_PIECE.fullmatch(token):
            return bytes.fromhex(byte[1])
        return _unescaped(token).replace("▁", " ").encode()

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
            token = self.token_of(piece)
        return super().given_token(token)

    def encode(self, text: str, mid_sentence: bool = False) -> tuple[Chunk, Array]:
        lines = text.split("\n")
        plain = [
            ("" if line.startswith(GIVEN) or line.isspace() else self.normalize(line))
            for line in lines
        ]
        pieces, places, lengths = self.pieces_of(plain)
        index, end = {STOP: END}, [STOP]

        def indices_of(tokens: Iterable[str]) -> Array:
            """Return the tokens' indices in the chunk, adding new ones. `<s>` becomes END."""
            ends = (STOP if token == START else token for token in tokens)
            return np.array([index.setdefault(token, len(index)) for token in ends], np.int32)

        # After its pieces, each line gets its tokens if those were given, and then its end.
        after = [
            [*(run.removeprefix(GIVEN) for run in line.split()), STOP] if line[:1] == GIVEN else end
            for line in lines
        ]
        sizes, indices = list(map(len, after)), indices_of(map(self.token_of, pieces)).take(places)
        indices = np.insert(indices, np.repeat(lengths.cumsum(), sizes), indices_of(chain(*after)))
        indices, line_ends = indices[:-1], np.cumsum(lengths + sizes)[:-1] - 1
        is_end = indices == END
        indices, line_ends = without_empty_sentences(
            indices, is_end, is_end, line_ends, mid_sentence
        )
        return Chunk(list(index), indices), line_ends


def _escaped(piece: str) -> str:
    """Return a piece with each white space character or NUL written as in `<U+0020>`."""
    return _WHITE_SPACE.sub(lambda space: f"<U+{ord(space[0]):04X}>", piece)


def _unescaped(token: str) -> str:
    """Return the piece that a token spells."""
    return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), token) if "<" in token else token


def _definition_in(path: str) -> bytes:
    """Return the bytes of a tokenizer's file. Raise InputError if it is unreadable or a store."""
    if is_database(path):
        raise InputError(f"{path} is a store, not a tokenizer's file")
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the tokenizer {path}: {error.strerror}") from None


class HuggingFace(Subwords):
    """A Hugging Face tokenizer, whose `data` is the contents of its `tokenizer.json`."""

    @staticmethod
    def library() -> Any:
        return extra("tokenizers", "subword", "a Hugging Face tokenizer")

    @classmethod
    def fetch(cls, origin: str) -> bytes:
        library = cls.library()
        path = os.path.join(origin, "tokenizer.json") if os.path.isdir(origin) else origin
        try:
            if os.path.exists(path) or path.endswith(".json"):
                tokenizer = library.Tokenizer.from_str(_definition_in(path).decode())
            else:
                tokenizer = library.Tokenizer.from_pretrained(origin)
        except NgramDBError:
            raise
        except Exception as error:  # the library and the hub's client have many kinds
            raise InputError(
                f"cannot load the tokenizer hf:{origin} ({_cause(error)}); give a model's name on "
                "the hub, or the path of a tokenizer.json"
            ) from None
        definition = json.loads(tokenizer.to_str()) | {"truncation": None, "padding": None}
        if "dropout" in definition["model"]:  # which would split a text differently each time
            definition["model"]["dropout"] = None
        return json.dumps(definition, ensure_ascii=False, sort_keys=True).encode()

    @cached_property
    def unknown_piece(self) -> str | None:
        """Return the unknown piece that the definition names, which needs no library."""
        try:
            model = json.loads(self.data)["model"]
            number = model.get("unk_id")
            piece = model.get("unk_token") if number is None else model["vocab"][number][0]
        except (ValueError, LookupError, TypeError, AttributeError):
            return None  # loading it will say what is wrong
        return piece if piece and isinstance(piece, str) else None

    def written(self, token: str) -> bytes | None:
        is_byte_level, inner_mark, end_mark = self._notation
        if is_byte_level and token != self.unknown_piece and _BYTES.keys() >= set(token):
            return bytes(map(_BYTES.__getitem__, token.removesuffix(end_mark)))
        if end_mark and token.endswith(end_mark):
            token = token.removesuffix(end_mark) + " "
        if inner_mark and token not in (inner_mark, self.unknown_piece, UNKNOWN, CAPITAL_UNKNOWN):
            token = token.removeprefix(inner_mark) if token.startswith(inner_mark) else f" {token}"
        return super().written(token)

    @cached_property
    def _notation(self) -> tuple[bool, str, str]:
        """Return whether pieces spell bytes, and what marks a word's inner and last pieces."""
        definition = json.loads(self.data)
        model, steps = definition["model"], [*map(definition.get, ["pre_tokenizer", "decoder"])]
        inner, last = model.get("continuing_subword_prefix"), model.get("end_of_word_suffix")
        return '"ByteLevel"' in json.dumps(steps), inner or "", last or ""

    def pieces_of(self, lines: list[str]) -> tuple[list[str], Array, Array]:
        encoder = _encoder(self.data)
        try:
            ids = [each.ids for each in encoder.encode_batch(lines, add_special_tokens=False)]
        except MemoryError:
            raise
        except Exception as error:  # as when it lacks both a word and an unknown piece
            raise InputError(f"the tokenizer can't split this text ({_cause(error)})") from None
        (used,), places = distinct(np.fromiter(chain.from_iterable(ids), np.int64)[None])
        return list(map(encoder.id_to_token, used.tolist())), places, np.array(list(map(len, ids)))

    def piece(self, id: int) -> str | None:
        return cast(str | None, _encoder(self.data).id_to_token(id))

    def text_of(self, pieces: list[str]) -> str:
        encoder = _encoder(self.data)
        ids = [id for id in map(encoder.token_to_id, pieces) if id is not None]
        return str(encoder.decode(ids, skip_special_tokens=False))


@lru_cache(4)
def _encoder(data: bytes) -> Any:
    """Return the library's tokenizer for the contents of a `tokenizer.json`.

    From version 1.0, the library encodes only through a compiled tokenizer.
    """
    library = HuggingFace.library()
    try:
        tokenizer = library.Tokenizer.from_str(data.decode())
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # older versions raise plain exceptions
        raise InputError(
            f"tokenizers {library.__version__} can't load the saved tokenizer ({_cause(error)}); "
            "install the version of that package that it was saved with, or a newer one"
        ) from None


def _cause(error: Exception) -> str:
    """Return the first line of a library's error."""
    return str(error).strip().partition("\n")[0]


class SentencePiece(Subwords):
    """A SentencePiece tokenizer, whose `data` is the contents of its `.model` file.

    As in the library, text that the model has no piece for becomes a token of its own.
    """

    @staticmethod
    def library() -> Any:
        return extra("sentencepiece", "subword", "a SentencePiece tokenizer")

    @classmethod
    def fetch(cls, origin: str) -> bytes:
        _processor(data := _definition_in(origin))
        return data

    def pieces_of(self, lines: list[str]) -> tuple[list[str], Array, Array]:
        pieces = _processor(self.data).encode(lines, out_type=str, num_threads=1)
        index = {
            piece: place for place, piece in enumerate(dict.fromkeys(chain.from_iterable(pieces)))
        }
        places = np.fromiter(map(index.__getitem__, chain.from_iterable(pieces)), np.int64)
        return list(index), places, np.array(list(map(len, pieces)))

    def piece(self, id: int) -> str | None:
        processor = _processor(self.data)
        return processor.id_to_piece(id) if id < len(processor) else None

    def unknown_among(self, tokens: list[str]) -> set[str | None]:
        processor = _processor(self.data)
        unknown = processor.unk_id()

        def is_unknown(piece: str) -> bool:
            return bool(processor.piece_to_id(piece) == unknown)

        # From text, they are runs of characters that have no piece. A list may give other tokens.
        lacking = (token for token in tokens if is_unknown(_unescaped(token)))
        return {self.piece(unknown), *(t for t in lacking if all(map(is_unknown, _unescaped(t))))}

    def text_of(self, pieces: list[str]) -> str:
        return str(_processor(self.data).decode_pieces(pieces)) if pieces else ""


@lru_cache(4)
def _processor(data: bytes) -> Any:
    """Return the library's processor for the contents of a `.model` file, or raise InputError."""
    library = SentencePiece.library()
    try:
        processor = library.SentencePieceProcessor()
        processor.load_from_serialized_proto(data)
    except (RuntimeError, OSError, ValueError):
        raise InputError(
            f"sentencepiece {library.__version__} can't load the tokenizer: it is not a "
            "SentencePiece model, or it needs another version of that package"
        ) from None
    return processor
