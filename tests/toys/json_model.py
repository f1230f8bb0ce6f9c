"""A file format for finished models: one JSON object with the words and the n-grams."""

import json
from pathlib import Path

import numpy as np

from ngramdb.modelfiles.format import ModelFormat
from ngramdb.modelfiles.ngram_trie import TrieListing
from ngramdb.modelfiles.tables import LOG_ZERO, Entries, NgramListing


class JsonFormat(ModelFormat):
    def recognises(self, head):
        return head.startswith(b'{"toy model"')

    def open_listing(self, path, progress=None):
        return JsonListing(json.loads(Path(path).read_bytes()))

    def write(self, trie, file, meter):
        listing = TrieListing(trie)
        blocks = [
            [ngrams.tolist(), np.maximum(probs, LOG_ZERO).tolist(), backoffs.tolist()]
            for ngrams, probs, backoffs in listing.entries()
        ]
        model = {"toy model": listing.order, "words": listing.words, "blocks": blocks}
        file.write(json.dumps(model).encode())


class JsonListing(NgramListing):
    def __init__(self, model):
        self.order, self._model = model["toy model"], model

    @property
    def words(self):
        return self._model["words"]

    def entries(self):
        return (Entries(*map(np.array, block)) for block in self._model["blocks"])
