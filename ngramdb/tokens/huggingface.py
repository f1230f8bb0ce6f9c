"""Tokenising with a Hugging Face tokenizer, without adding its special tokens."""

import json
import os
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, cast

import numpy as np

from ngramdb._util.arrays import Array, distinct
from ngramdb._util.extras import extra
from ngramdb.errors import InputError, NgramDBError
from ngramdb.tokens.subwords import Subwords, definition_in
from ngramdb.tokens.symbols import CAPITAL_UNKNOWN, UNKNOWN

# GPT-2's notation for bytes: a visible one is itself, and the others follow on from U+0100.
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _VISIBLE} | {
    chr(256 + place): byte for place, byte in enumerate(sorted(set(range(256)) - set(_VISIBLE)))
}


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
                tokenizer = library.Tokenizer.from_str(definition_in(path).decode())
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
        model, steps = (
            definition["model"],
            [definition.get(k) for k in ("pre_tokenizer", "decoder")],
        )
        inner, last = (
            model.get(k) or "" for k in ("continuing_subword_prefix", "end_of_word_suffix")
        )
        return '"ByteLevel"' in json.dumps(steps), inner, last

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
