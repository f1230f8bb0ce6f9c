"""Telling whether a sentence was in the training text."""

from collections.abc import Sequence

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import ModelError
from ngramdb.lm.spec import ModelSpec
from ngramdb.messages import option
from ngramdb.storage.lookup.kept_text import texts_of, unpacked
from ngramdb.storage.lookup.snapshot import Snapshot


class KnownSentences:
    """Tells whether some models' kept text holds a sentence, from a hash of each one.

    A collision, which is very rare, could only make a novel sentence seem known.
    """

    def __init__(self, snapshot: Snapshot, models: Sequence[int]) -> None:
        self._tokenizer = snapshot.tokenizer
        hashes: list[Array] = [np.empty(0, np.int64)]
        texts = [text for model in models for text, *_ in texts_of(snapshot.connection, model)]
        unfinished: list[bytes] = []
        for chunk in unpacked(snapshot.connection, texts):
            if chunk.counts is not None:
                raise ModelError(
                    f"{option('novel', True)} needs the training sentences, and a count file has "
                    "none"
                )
            first, *others = chunk.text().split(b"\n")
            unfinished.append(first)
            if others:
                sentences = [b"".join(unfinished), *others[:-1]]
                hashes.append(np.fromiter(map(hash, sentences), np.int64))
                unfinished = others[-1:]
        self._hashes = np.sort(np.concatenate(hashes))

    def __call__(self, tokens: Sequence[str]) -> bool:
        key = hash(f"{' '.join(self._tokenizer.canonical(tokens))} ".encode())
        place = self._hashes.searchsorted(key)
        return bool(place < len(self._hashes) and self._hashes[place] == key)


def known_sentences(snapshot: Snapshot, spec: ModelSpec) -> KnownSentences:
    """Return the test for the chosen models' sentences, which is built once for each commit."""
    models = tuple(row.id for row in spec.counted_rows(snapshot))
    return snapshot.cached((KnownSentences, models), lambda: KnownSentences(snapshot, models))
