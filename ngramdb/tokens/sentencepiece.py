"""Tokenising with a SentencePiece model."""

from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.extras import extra
from ngramdb.errors import InputError
from ngramdb.tokens.subwords import Subwords, definition_in, unescaped


class SentencePiece(Subwords):
    """A SentencePiece tokenizer, whose `data` is the contents of its `.model` file.

    As in the library, text that the model has no piece for becomes a token of its own.
    """

    @staticmethod
    def library() -> Any:
        return extra("sentencepiece", "subword", "a SentencePiece tokenizer")

    @classmethod
    def fetch(cls, origin: str) -> bytes:
        _processor(data := definition_in(origin))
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
        lacking = (token for token in tokens if is_unknown(unescaped(token)))
        return {self.piece(unknown), *(t for t in lacking if all(map(is_unknown, unescaped(t))))}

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
