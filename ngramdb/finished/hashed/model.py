"""The model behind a KenLM binary, a loaded ARPA file and a preloaded store's bulk scoring."""

from functools import cached_property

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.cells import PADDING
from ngramdb.finished.formats.probing import HashTables, unsound_weight
from ngramdb.finished.hashed.hash_table import ABSENT, find_slots
from ngramdb.finished.hashed.keys import ngram_keys
from ngramdb.finished.hashed.loops import loops
from ngramdb.finished.hashed.stepper import Stepper
from ngramdb.finished.hashed.vocabulary import LINE_END_ID, HashedVocabulary
from ngramdb.finished.listing import LARGEST_LOG
from ngramdb.lm.backoff import BackoffModel
from ngramdb.lm.protocol import ModelState, Step
from ngramdb.tokens.symbols import START_ID, STOP_ID
from ngramdb.tokens.tokenizer import Tokenizer, without_empty_sentences


class HashedModel(BackoffModel):
    """Its tables hold the prefix and the suffix of every n-gram, as KenLM's do."""

    vocabulary: HashedVocabulary
    backs_off = True
    batch_chars = 300_000  # the arrays of so much text stay in the processor's cache

    def __init__(self, tables: HashTables, tokenizer: Tokenizer) -> None:
        super().__init__(len(tables.orders), tokenizer, HashedVocabulary(tables))
        self.tables = tables
        unigrams, self._kenlm_ids = tables.orders[0], self.vocabulary.kenlm_ids
        with np.errstate(invalid="ignore"):
            self._probs = -np.abs(unigrams["prob"].astype(np.float64)).take(self._kenlm_ids)
            self._backoffs = unigrams["backoff"].astype(np.float64).take(self._kenlm_ids)

    def entries(self, ngrams: Array) -> tuple[Array, Array, Array]:
        if len(ngrams) == 1:
            probs, backoffs = self._probs.take(ngrams[0]), self._backoffs.take(ngrams[0])
            return np.ones(len(probs), bool), _sound(probs), _sound(backoffs)
        table = self.tables.orders[len(ngrams) - 1]
        slots = find_slots(table, ngram_keys(self._kenlm_ids.take(ngrams)))
        listed = slots != ABSENT
        probs, backoffs = np.zeros((2, len(slots)))
        probs[listed] = -np.abs(_sound(table["prob"][slots[listed]]))
        if len(ngrams) < self.order:
            backoffs[listed] = _sound(table["backoff"][slots[listed]])
        return listed, probs, backoffs

    def encode_text(self, text: str, mid_sentence: bool = False) -> tuple[Array, Array]:
        if (spaced := self.tokenizer.spaced(text)) is None:
            return super().encode_text(text, mid_sentence)
        data = b"".join([b" ", spaced.replace(b"\n", b" \0 "), b" ", PADDING])
        ids = loops().read_words(data, self.vocabulary.table)
        line_ends = np.flatnonzero(ids == LINE_END_ID)
        ids[line_ends] = STOP_ID
        ids[ids == START_ID] = STOP_ID
        is_end = ids == STOP_ID
        return without_empty_sentences(ids, is_end, is_end, line_ends, mid_sentence)

    def log10_probabilities(self, ids: Array, bos: bool = True) -> Array:
        """An order at a time over the whole text, carrying only what was found to the next."""
        ids = np.concatenate([[STOP_ID], ids], dtype=np.int64)
        is_stop, logs = ids == STOP_ID, np.empty(len(ids) + 1)
        self._probs.take(ids, out=logs[:-1], mode="wrap")
        logs[-1], words, stops = 0, self._kenlm_ids.take(ids), np.flatnonzero(is_stop)
        hits = np.arange(len(ids)), words.astype(np.uint64), self._backoffs.take(ids)
        # As a context, one sentence's end is the next one's start.
        words[stops], hits[2][stops] = self._kenlm_ids[START_ID], self._backoffs[START_ID]
        extend = loops(len(ids)).extend
        with np.errstate(invalid="ignore"):
            for n, table in enumerate(self.tables.orders[1:], 2):
                ends = np.zeros(len(ids), bool) if bos and n == 2 else is_stop
                hits = extend(n, hits, words, ends, table, logs)
        return _sound(logs[1:-1])

    def advance(self, state: ModelState, word: str) -> Step:
        return self.stepper.advance(state, word)

    @cached_property
    def stepper(self) -> Stepper:
        return Stepper(self.tables, self.vocabulary, self.tokenizer)


def _sound(logs: Array) -> Array:
    if not logs.max(initial=0) < LARGEST_LOG:  # which NaN isn't either
        raise unsound_weight()
    return logs
