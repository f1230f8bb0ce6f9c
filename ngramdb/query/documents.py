"""Following documents from batch to batch, for a model that adapts to them."""

from collections.abc import Iterable, Iterator
from itertools import islice, tee

import numpy as np

from ngramdb._util.arrays import Array, log10s
from ngramdb.inputs.records import Record
from ngramdb.inputs.texts import growing_batches
from ngramdb.lm.protocol import LanguageModel
from ngramdb.query.batch import Batch
from ngramdb.tokens.tokenizer import Text


class Documents:
    """The batches of one input must come to it in order."""

    def __init__(self) -> None:
        self._numbers: Array = np.ones(1, np.int32)  # the document of each text of the batch
        self._earlier: Array = np.empty((2, 0), np.int32)  # the last ids read, and their documents

    def batches(self, items: Iterable[Text | Record], size: int) -> Iterator[list[Text]]:
        """`growing_batches`, each of which is to be scored before the next is taken."""
        items, copies = tee(items)
        for texts in growing_batches(items, size):
            self.expect(islice(copies, len(texts)))
            yield texts

    def expect(self, items: Iterable[Text | Record]) -> None:
        """Note which texts of the next batch go on with a document."""
        starts = [not (isinstance(item, Record) and item.continues) for item in items]
        self._numbers = self._numbers[-1] + np.cumsum(starts, dtype=np.int32)

    def numbers(self, batch: Batch) -> Array:
        """The number of each token's document."""
        return np.repeat(self._numbers, np.diff(batch.bounds))

    def adapted(self, model: LanguageModel, batch: Batch, logs: Array, bos: bool) -> Array:
        """A batch's log10 probabilities, in the light of what each document has held so far."""
        if not len(logs):
            return logs
        read = np.hstack([self._earlier, [batch.ids, self.numbers(batch)]], dtype=np.int32)
        self._earlier = read[:, -model.memory :]
        return log10s(model.adapt(10 ** logs.astype(float), read[0], read[1], bos))
