"""A back-off model that is read from a store's tables, query by query."""

import numpy as np

from ngramdb._util.arrays import Array, distinct
from ngramdb.lm.backoff import BackoffModel
from ngramdb.lm.protocol import Ngram
from ngramdb.storage.lookup.imported import ImportedTables
from ngramdb.storage.lookup.vocabulary import StoredVocabulary
from ngramdb.tokens.symbols import START_ID


class ImportedModel(BackoffModel):
    """`order` may be below the file's own."""

    def __init__(self, tables: ImportedTables, order: int) -> None:
        snapshot, row = tables.snapshot, tables.row
        super().__init__(order, snapshot.tokenizer, StoredVocabulary(snapshot, [row.id]))
        self.tables, self.name = tables, row.name

    def entries(self, ngrams: Array) -> tuple[Array, Array, Array]:
        keys, inverse = distinct(ngrams)
        places, _, probs, backoffs = self.tables.find(keys, len(keys))
        values = np.zeros((3, keys.shape[1]))
        values[:, places] = np.ones(len(places)), probs, backoffs
        listed, probs, backoffs = values.take(inverse, axis=1)
        return listed > 0, probs, backoffs

    def followers(self, context: Ngram) -> tuple[Array, Array]:
        _, ids, probs, _ = self.tables.find(np.array(context, np.int32)[:, None], len(context) + 1)
        return ids[ids != START_ID], probs[ids != START_ID]
