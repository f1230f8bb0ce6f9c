"""A file format for finished models: one JSON object with the words and the n-grams."""

import json
from pathlib import Path

import numpy as np

from ngramdb._util.arrays import log10s
from ngramdb.modelfiles.format import ModelFormat
from ngramdb.modelfiles.tables import LOG_ZERO, Entries, NgramListing


class JsonFormat(ModelFormat):
    def recognises(self, head):
        return head.startswith(b'{"toy model"')

    def open_listing(self, path, progress=None):
        return JsonListing(json.loads(Path(path).read_bytes()))

    def write(self, trie, file, meter):
        blocks = []
        for n, order in enumerate(trie.orders, 1):
            for block in order.blocks():
                probs = order.probs[block.rows]
                backoffs = order.backoffs[block.rows] if n < len(trie.orders) else 1 + 0 * probs
                logs = np.maximum(log10s([probs, backoffs]), LOG_ZERO)
                ids = trie.ngrams(n, block) + 1  # a listing counts its words from 1
                blocks.append([ids.tolist(), *logs.tolist()])
        words = trie.words.text.decode().split("\n")[3:-1]  # after <unk>, <s> and </s>
        model = {"toy model": len(trie.orders), "words": words, "blocks": blocks}
        file.write(json.dumps(model).encode())


class JsonListing(NgramListing):
    def __init__(self, model):
        self.order, self._model = model["toy model"], model

    @property
    def words(self):
        return self._model["words"]

    def entries(self):
        return (Entries(*map(np.array, block)) for block in self._model["blocks"])
