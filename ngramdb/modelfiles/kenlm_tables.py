"""Scoring as KenLM does, whether its n-grams are in hash tables or in a trie.

Both find an n-gram from its suffix and its first word. What they know of the suffix is its node:
its key in hash tables, and its record in a trie. A unigram's node is its KenLM id.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from math import copysign

import numpy as np
from cachetools import LRUCache, cached

from ngramdb._util.arrays import Array
from ngramdb._util.loops import loop
from ngramdb.modelfiles.hashing import WordTable, word_key, word_keys
from ngramdb.modelfiles.tables import (
    FIRST_WORD_ID,
    LARGEST_LOG,
    BackoffTables,
    DecoderState,
    Step,
    Stepper,
    checked_logs,
    unsound_weight,
)
from ngramdb.text.symbols import CAPITAL_UNKNOWN, RESERVED, START_ID, STOP_ID, UNKNOWN_ID
from ngramdb.text.tokenizer import Tokenizer
from ngramdb.text.vocabulary import OOV, Vocabulary, with_prefix
from ngramdb.text.windows import Ngram

_CACHED_WORDS = 500_000
_CACHED_FOLLOWERS = 3_000_000  # at 20 bytes each
_SCANS_TO_REPAY_TABLE = 100  # a short command looks for its few words among all the keys

# Given a suffix's node and a word, returns their n-gram's node, log10 probability and back-off.
Extender = Callable[[int, int], tuple[int, float, float] | None]
_Followers = tuple[Array, Array, Array]  # their ids, log10 probabilities and nodes


class HigherOrder(ABC):
    """The n-grams of one order above the first."""

    @abstractmethod
    def extend(
        self, places: Array, nodes: Array, earlier: Array, logs: Array, backoffs: Array
    ) -> int:
        """Look up the n-gram of `earlier[place]` and a node at each place, and count those found.

        Their probabilities go to `logs[place]`. Their places, nodes and back-offs go to the start
        of the other arrays.
        """

    @abstractmethod
    def extender(self) -> Extender:
        """Return a function that looks up one n-gram."""


class KenlmTables(BackoffTables):
    """A model's `unigrams`, with a `prob` and a `backoff` by KenLM's id, and its other orders.

    `sizes` has the number of n-grams that the model's author listed at each order.
    """

    vocabulary: "HashedVocabulary"
    is_complete = True

    def __init__(
        self,
        vocabulary: "HashedVocabulary",
        unigrams: Array,
        higher: Sequence[HigherOrder],
        sizes: list[int],
    ) -> None:
        self.vocabulary, self.unigrams, self.higher = vocabulary, unigrams, higher
        self.order, self.sizes = len(sizes), sizes

    def find(self, ngrams: Array) -> tuple[Array, Array, Array]:
        words = self.vocabulary.kenlm_ids.take(ngrams)
        places, nodes = np.arange(words.shape[1]), words[-1].astype(np.int64)
        with np.errstate(invalid="ignore"):
            logs = -np.abs(self.unigrams["prob"][nodes], dtype=float)
            weights = self.unigrams["backoff"][nodes].astype(float)
        for order, earlier in zip(self.higher, words[-2::-1], strict=False):
            places = places[: order.extend(places, nodes, earlier, logs, weights)]
        listed, (probs, backoffs) = np.zeros(len(logs), bool), np.zeros((2, len(logs)))
        listed[places], probs[places], backoffs[places] = True, logs[places], weights[: len(places)]
        return listed, checked_logs(probs), checked_logs(backoffs)

    def followers(self, context: Ngram) -> tuple[Array, Array]:
        return self._followers(context)[:2]

    @cached_property
    def _followers(self) -> Callable[[Ngram], _Followers]:
        lists = LRUCache[object, _Followers](_CACHED_FOLLOWERS, lambda found: len(found[0]) + 30)
        return cached(lists, lock=threading.Lock())(self._find_followers)

    def _find_followers(self, context: Ngram) -> _Followers:
        """Find a context's followers among its suffix's, since the tables have no list of them."""
        if not context:
            ids = np.sort(self.vocabulary.ids)  # in which order a trie is read straight through
            return ids, self.find(ids[None])[1], self.vocabulary.kenlm_ids.take(ids).astype(int)
        ids, _, nodes = self._followers(context[1:])
        places, nodes, (logs, backoffs) = np.arange(len(ids)), nodes.copy(), np.empty((2, len(ids)))
        earlier = np.full(len(ids), self.vocabulary.kenlm_ids[context[0]], np.int32)
        count = self.higher[len(context) - 1].extend(places, nodes, earlier, logs, backoffs)
        return ids[places[:count]], checked_logs(logs[places[:count]]), nodes[:count].copy()

    def log10_probabilities(self, ids: Array, bos: bool) -> Array:
        """Return the log10 probability of each token of running text.

        It makes one pass over the whole text for each order, and carries only the n-grams that it
        found to the next.
        """
        ids = np.concatenate([[STOP_ID], ids], dtype=np.int32)
        places, nodes = np.arange(len(ids)), np.empty(len(ids), np.int64)
        logs, backoffs = np.zeros(len(ids) + 1), np.empty(len(ids))
        words = np.zeros(self.order + len(ids), np.int32)  # with room to look back from the start
        unigrams = self.vocabulary.kenlm_ids, self.unigrams["prob"], self.unigrams["backoff"]
        _score_unigrams(ids, *unigrams, nodes, words[self.order :], logs, backoffs)
        for n, order in enumerate(self.higher, 2):
            places = places[: _back_off(places, nodes, backoffs, ids, bos and n == 2, logs)]
            earlier = words[self.order - n + 1 :]
            places = places[: order.extend(places, nodes, earlier, logs, backoffs)]
        return checked_logs(logs[1:-1])

    def stepper(self, tokenizer: Tokenizer) -> Stepper:
        """Return a function that scores one word for a decoder.

        A state has a pair for each earlier word that can still matter, the latest first: the word's
        id, and the back-off of the context that starts with it. As in KenLM, a back-off of -0.0
        says that the context can't matter.
        """
        order, table = self.order, self.vocabulary.table
        extenders = [each.extender() for each in self.higher]

        @lru_cache(_CACHED_WORDS)
        def unigram(word: str | bytes) -> tuple[int, float, bool, DecoderState]:
            spelled = word if isinstance(word, bytes) else tokenizer.spell(word).encode()
            id = self.vocabulary.kenlm_ids.item(table.id_of(spelled))
            prob, backoff = self.unigrams.item(id)[:2]
            return id, -abs(prob), id == 0, ((id, backoff),)[: order - 1]

        def step(state: DecoderState, word: str | bytes) -> Step:
            node, score, oov, following = unigram(word)
            matched = 1
            for earlier, _ in state:
                found = extenders[matched - 1](node, earlier)
                if found is None:
                    for _, backoff in state[matched - 1 :]:
                        score += backoff
                    break
                node, score, backoff = found
                matched += 1
                if matched < order:
                    following += ((earlier, backoff),)
            if not score < LARGEST_LOG:
                raise unsound_weight()
            while following and not following[-1][1] and copysign(1, following[-1][1]) < 0:
                following = following[:-1]
            return score, matched, oov, following

        return step


@loop(microseconds=0.4)
def _score_unigrams(
    ids: Array,
    kenlm_ids: Array,
    unigram_probs: Array,
    unigram_backoffs: Array,
    nodes: Array,
    words: Array,
    logs: Array,
    backoffs: Array,
) -> None:
    """Look up each token. `words` and `backoffs` are of the token as it is read in a context."""
    start = kenlm_ids[START_ID]  # one sentence's end is the next one's start
    for i in range(len(ids)):
        # Subtracting gives the same as `kenlm_ids`, without its cache misses.
        node = ids[i] - FIRST_WORD_ID if ids[i] >= FIRST_WORD_ID else kenlm_ids[ids[i]]
        word = start if ids[i] == STOP_ID else node
        logs[i], backoffs[i] = -abs(unigram_probs[node]), unigram_backoffs[word]
        nodes[i], words[i] = node, word


@loop(microseconds=0.4)
def _back_off(
    places: Array, nodes: Array, backoffs: Array, ids: Array, from_start: bool, logs: Array
) -> int:
    """Add the n-grams' back-offs to the next tokens' scores, and keep those that may extend.

    An n-gram can be listed only if both its prefix and its suffix are. One that ends a sentence is
    a context only if it stands for the next one's start.
    """
    count, expected = 0, -1  # the place after the last context
    for i in range(len(places)):
        place = places[i]
        places[count], nodes[count] = place, nodes[i]
        count += place == expected
        is_context = from_start | (ids[place] != STOP_ID)
        logs[place + 1] += backoffs[i] * is_context
        expected = place + 1 if is_context else -1
    return count


class HashedVocabulary(Vocabulary):
    """The words of a model in hash tables, which are looked up by their hashes.

    `keys` has each word's hash, by KenLM's id. `read_words` gives the words themselves, and is
    called only if they are needed. Our ids are KenLM's, moved past the reserved ones, and
    `kenlm_ids` turns ours back into KenLM's. As in KenLM, a sentence marker that the model lacks
    is scored as `<unk>`.
    """

    def __init__(self, keys: Array, read_words: Callable[[], list[str]]) -> None:
        self.keys, self.read_words, self._sought = keys, read_words, 0
        self._lacking = [marker for marker in RESERVED if word_key(marker.encode()) not in keys]
        self._keys = np.append(keys, word_keys(self._lacking)) if self._lacking else keys
        # The entry after the last is the one that OOV, being -1, picks out.
        self._rows = np.zeros(FIRST_WORD_ID + len(keys) + 1, np.int32)  # in `_keys`, by our id
        self._rows[FIRST_WORD_ID:-1] = np.arange(len(keys))
        self._own_ids = np.arange(FIRST_WORD_ID, FIRST_WORD_ID + len(self._keys))
        for marker, id in RESERVED.items():
            row = np.argmax(self._keys == word_key(marker.encode()))
            self._rows[id], self._own_ids[row] = row, id
        self.kenlm_ids = self._rows * (self._rows < len(keys)) if self._lacking else self._rows

    def __len__(self) -> int:
        return len(self._own_ids) - 1

    @cached_property
    def table(self) -> WordTable:
        table = WordTable(len(self._keys) + 1)
        table.add(*self._entries)
        return table

    @cached_property
    def _entries(self) -> tuple[Array, Array]:
        keys = np.append(self._keys, word_keys([CAPITAL_UNKNOWN]))
        return keys, np.append(self._own_ids, UNKNOWN_ID)

    def encode(self, tokens: Sequence[str]) -> Array:
        self._sought += len(tokens)
        if self._sought > _SCANS_TO_REPAY_TABLE:
            return self.table.encode(tokens)
        keys, ids = self._entries
        return np.array([next(iter(ids[keys == key]), OOV) for key in word_keys(tokens)], np.int32)

    def encode_text(self, tokenizer: Tokenizer, text: str) -> tuple[Array, Array]:
        return self.table.encode_text(tokenizer, text)

    def decode(self, ids: Array) -> list[str]:
        return [self._words[id] for id in self._rows.take(ids).tolist()]

    def starting_with(self, prefix: str, limit: int | None = None) -> Array:
        return with_prefix(self.ids, lambda id: self._words[self._rows[id]], prefix)[:limit]

    @cached_property
    def ids(self) -> Array:
        ids = self._own_ids[sorted(range(len(self._words)), key=self._words.__getitem__)]
        return np.asarray(ids[ids != START_ID], np.int32)

    @cached_property
    def _words(self) -> list[str]:
        return self.read_words() + self._lacking
