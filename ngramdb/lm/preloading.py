"""Holding a store's model in memory."""

from collections.abc import Iterator

import numpy as np

from ngramdb._util.arrays import log10s
from ngramdb.finished.hashed.building import hashed_model
from ngramdb.finished.listing import FIRST_WORD_ID, Entries
from ngramdb.lm.counted import CountedModel
from ngramdb.lm.protocol import LanguageModel
from ngramdb.lm.spec import ModelSpec
from ngramdb.lm.stored import build_model, counted_parts
from ngramdb.storage.lookup.base import ModelRow
from ngramdb.storage.lookup.imported import ImportedTables
from ngramdb.storage.lookup.preloaded import Preloaded
from ngramdb.storage.lookup.snapshot import Snapshot
from ngramdb.storage.lookup.trie import Trie
from ngramdb.tokens.symbols import NO_ID, RESERVED, STOP_ID


def preload(snapshot: Snapshot, spec: ModelSpec) -> tuple[LanguageModel, LanguageModel]:
    """The model, and one that gives the same scores to running text as fast as can be."""
    rows = [row for row, _ in spec.models(snapshot)]

    def in_memory(row: ModelRow) -> LanguageModel:
        tables = ImportedTables(snapshot, row)
        tables.order = spec.order_of(snapshot, [row])
        model = hashed_model(tables, snapshot.tokenizer, "<f8")
        model.name = row.name
        return model

    order, raw_from = 1, 1
    for part in counted_parts(build_model(snapshot, spec)):
        order, raw_from = part.order, part.estimator.raw_from
    lookup = Preloaded(snapshot, rows, order, raw_from)
    model = build_model(lookup, spec, in_memory)
    if isinstance(model, CountedModel) and model.backs_off and not model.estimator.weighs_contexts:
        finished = _Finished(model, lookup.tries[model.row.id])
        return model, hashed_model(finished, model.tokenizer, "<f8", complete=True)
    return model, model


class _Finished:
    """An `NgramListing` of a counted model's probabilities and back-off weights."""

    def __init__(self, model: CountedModel, trie: Trie) -> None:
        self._model, self._trie, self.order = model, trie, model.order
        words = model.vocabulary.ids[model.vocabulary.ids > STOP_ID]
        self.words = model.vocabulary.decode(words)
        self._listed_ids = np.zeros(len(trie.unigrams), np.int32)  # NO_ID for other models' words
        self._listed_ids[[*RESERVED.values(), *words]] = np.arange(1, FIRST_WORD_ID + len(words))

    def entries(self) -> Iterator[Entries]:
        estimator, lower = self._model.estimator, np.array([self._model.uniform])
        for n in range(1, self.order + 1):
            parts = []
            for rows in self._trie.walk(n):
                probs = estimator.probability([rows.level], lower.take(rows.suffixes))
                backoffs = np.ones(len(probs))
                if rows.as_contexts:
                    backoffs *= estimator.step(rows.as_contexts)[1]
                    parts.append(probs)
                ngrams = self._listed_ids.take(rows.ngrams)
                real = np.flatnonzero(ngrams[-1] != NO_ID)
                yield Entries(
                    ngrams.take(real, axis=1), log10s(probs[real]), log10s(backoffs[real])
                )
            lower = np.concatenate([np.empty(0), *parts])
