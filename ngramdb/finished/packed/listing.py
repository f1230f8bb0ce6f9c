"""Reading all the n-grams of a mapped trie, from the unigrams up."""

from collections.abc import Iterator

import numpy as np

from ngramdb._util.arrays import Array, slices
from ngramdb.errors import InputError
from ngramdb.finished.hashed.keys import word_keys
from ngramdb.finished.hashed.vocabulary import HashedVocabulary
from ngramdb.finished.listing import FIRST_WORD_ID, LARGEST_LOG, LOG_ZERO, Entries, NgramListing
from ngramdb.finished.packed.orders import PackedOrder, damaged_trie
from ngramdb.finished.tables import checked_logs
from ngramdb.tokens.symbols import RESERVED, START, START_ID, STOP

_RECORDS_AT_ONCE = 100_000


class PackedListing(NgramListing):
    """A trie's n-grams, with the suffixes that KenLM added. Every record is checked on the way."""

    def __init__(
        self, vocabulary: HashedVocabulary, unigrams: Array, higher: list[PackedOrder]
    ) -> None:
        self._unigrams, self._higher, self.order = unigrams, higher, len(higher) + 1
        words = vocabulary.read_words()
        if (word_keys(words) != vocabulary.keys).any() or " ".join(words).encode().split() != [
            word.encode() for word in words
        ]:
            raise InputError("the model file is damaged, or else some of its words are not UTF-8")
        if STOP not in words:
            raise InputError(f"the model has no unigram {STOP}, so it can't end a sentence")
        self._lacks_start = START not in words
        self._words = [word for word in words if word not in RESERVED]
        self._ids = np.array([RESERVED.get(word, 0) for word in words], np.int32)  # by KenLM's
        self._ids[self._ids == 0] = FIRST_WORD_ID + np.arange(len(self._words))

    @property
    def words(self) -> list[str]:
        return self._words

    def entries(self) -> Iterator[Entries]:
        if self._lacks_start:
            yield Entries(np.array([[START_ID]], np.int32), np.array([LOG_ZERO]), np.zeros(1))
        unigrams = self._unigrams[: len(self._ids)]
        yield Entries(self._ids[None], *_cleaned(unigrams["prob"], unigrams["backoff"]))
        for n, order in enumerate(self._higher, 2):
            for records, ngrams in self._blocks(n):
                yield Entries(ngrams, *_cleaned(order.probs(records), order.backoffs(records)))

    def _blocks(self, n: int) -> Iterator[tuple[Array, Array]]:
        """Yield runs of an order's records, with the ids of their n-grams."""
        if n == 1:
            yield np.arange(len(self._ids)), self._ids[None]
            return
        order = self._higher[n - 2]
        for suffixes, ngrams in self._blocks(n - 1):
            bounds = np.append(suffixes, suffixes[-1] + 1)
            if n == 2:
                pointers = self._unigrams["pointer"][bounds].view(np.int64)
            else:
                pointers = self._higher[n - 3].pointers(bounds)
            children = np.diff(pointers)
            if min(pointers.min(), children.min()) < 0 or pointers.max() > order.layout.count:
                raise damaged_trie("a pointer is out of range")
            for part in slices(children, _RECORDS_AT_ONCE):
                if size := int(children[part].sum()):
                    records = pointers[part.start] + np.arange(size)
                    words, owners = order.words(records), np.arange(len(children))[part]
                    owners = owners.repeat(children[part])
                    is_sorted = (np.diff(words) > 0) | (np.diff(owners) > 0)
                    if words.max() >= len(self._ids) or not is_sorted.all():
                        raise damaged_trie("its words are out of order")
                    yield records, np.vstack([self._ids.take(words), ngrams.take(owners, axis=1)])


def _cleaned(probs: Array, backoffs: Array) -> Iterator[Array]:
    """Yield some probabilities and then some back-offs, as an ARPA file would have them."""
    for logs in -np.abs(checked_logs(probs)), checked_logs(backoffs):
        yield np.where(logs < -LARGEST_LOG, LOG_ZERO, logs.astype(float))
