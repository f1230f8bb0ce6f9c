"""Telling whether a sentence was in the training text."""

from collections.abc import Iterable

import numpy as np

from ngramdb.arrays import Array
from ngramdb.errors import ModelError
from ngramdb.storage.ledger import texts_of
from ngramdb.storage.snapshot import Snapshot
from ngramdb.symbols import SPACE
from ngramdb.tasks.recount import unpacked
from ngramdb.tasks.scorer import Scorer


class KnownSentences:
    """A hash of each kept sentence. A collision could only cost a novel sentence, very rarely."""

    def __init__(self, scorer: Scorer) -> None:
        snapshot, models = scorer.lookup, scorer.model_ids
        assert isinstance(snapshot, Snapshot)  # only the file has the text
        hashes: list[Array] = [np.empty(0, np.int64)]
        texts = [text for model in models for text, *_ in texts_of(snapshot.connection, model)]
        unfinished: list[bytes] = []
        for chunk in unpacked(snapshot.connection, texts):
            if chunk.counts is not None:
                raise ModelError("--novel needs the training sentences, and a count file has none")
            first, *others = chunk.text().split(b"\n")
            unfinished.append(first)
            if others:
                sentences = [b"".join(unfinished), *others[:-1]]
                hashes.append(np.fromiter(map(hash, sentences), np.int64))
                unfinished = others[-1:]
        self._hashes = np.sort(np.concatenate(hashes))
        self._chars = snapshot.settings.tokenizer == "chars"

    def __call__(self, tokens: Iterable[str]) -> bool:
        text = " ".join(tokens)
        if self._chars:  # as it will be printed
            text = " ".join(text.replace(SPACE, "\n").replace(" ", "").split())
            text = " ".join(SPACE if character == " " else character for character in text)
        key = hash(f"{text} ".encode())
        return key in self._hashes[self._hashes.searchsorted(key) :][:1]
