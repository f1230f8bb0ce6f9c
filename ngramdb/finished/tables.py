"""What every searchable form of a finished model offers: hash tables, a trie or SQL tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.counting.windows import Ngram, after, log10s_of_text
from ngramdb.errors import InputError, ModelError
from ngramdb.finished.listing import LARGEST_LOG, NgramListing
from ngramdb.finished.mapped_file import MappedFile
from ngramdb.tokens.symbols import NO_ID
from ngramdb.tokens.tokenizer import Tokenizer
from ngramdb.tokens.vocabulary import Vocabulary

DecoderState = tuple[Any, ...]  # what a model remembers of the words so far; () is no context
Step = tuple[float, int, bool, DecoderState]  # log10 probability, matched length, OOV, next state
# Scores one word for a decoder. A word is bytes only if it is not UTF-8.
Stepper = Callable[[DecoderState, str | bytes], Step]


class BackoffTables(ABC):
    """The n-grams of a finished model, with their probabilities and back-off weights.

    A subclass must write only `find`. It may override the other methods to make them faster.
    """

    order: int
    vocabulary: Vocabulary
    sizes: list[int]  # for a model file: the number of n-grams of each order
    is_complete = False  # whether the prefix and the suffix of every n-gram are listed too
    batch_chars: int | None = None  # how much text to score at a time, if that matters
    file: MappedFile | None = None  # if the tables are a file's own bytes

    @abstractmethod
    def find(self, ngrams: Array) -> tuple[Array, Array, Array]:
        """Return whether each n-gram is listed, and its log10 probability and back-off weight.

        Both are 0 for an n-gram that is not listed.
        """

    def listing(self) -> NgramListing:
        """Return a list of all the n-grams, or raise `ModelError` if the tables can't give one."""
        raise ModelError("this kind of model file can't list its n-grams")

    def followers(self, context: Ngram) -> tuple[Array, Array]:
        """Return the ids of the tokens listed after a context, and their log10 probabilities."""
        listed, probs, _ = self.find(after(context, self.vocabulary.ids))
        return self.vocabulary.ids[listed], probs[listed]

    def probabilities(self, windows: Array) -> tuple[Array, Array]:
        """Return each window's probability, and the length of the longest n-gram that was listed.

        An n-gram that is not listed gets its context's back-off weight times the probability of
        the n-gram without its first word.
        """
        logs, matched = np.zeros(windows.shape[1]), np.ones(windows.shape[1], np.int8)
        for n in range(1, len(windows) + 1):
            places = np.flatnonzero(windows[-n] != NO_ID)
            ngrams = windows[-n:].take(places, axis=1)
            listed, probs, _ = self.find(ngrams)
            if n > 1:
                logs[places[~listed]] += self.find(ngrams[:-1, ~listed])[2]
            logs[places[listed]], matched[places[listed]] = probs[listed], n
        return 10**logs, matched

    def log10_probabilities(self, ids: Array, bos: bool) -> Array:
        """Return the log10 probability of each token of running text."""
        return log10s_of_text(self.probabilities, ids, self.order, bos)

    def stepper(self, tokenizer: Tokenizer) -> Stepper | None:
        """Return a function that scores a single word quickly, if these tables have one."""
        return None


def checked_logs(logs: Array) -> Array:
    """Return some log10 values from a model file, or raise `InputError` if one is impossible."""
    if not logs.max(initial=0) < LARGEST_LOG:  # NaN fails this test too
        raise unsound_weight()
    return logs


def unsound_weight() -> InputError:
    """Return the error for a probability or back-off that can't be a log10 value."""
    return InputError("the model file is damaged: it holds a weight that is no log10 value")
