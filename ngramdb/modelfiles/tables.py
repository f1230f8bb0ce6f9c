"""The two forms of a finished model: a listing of its n-grams, and tables that are searched."""

import hashlib
import mmap
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.errors import InputError, ModelError, StoreError
from ngramdb.text.symbols import NO_ID, STOP_ID
from ngramdb.text.tokenizer import Tokenizer
from ngramdb.text.vocabulary import Vocabulary
from ngramdb.text.windows import Ngram, after, log10s_of_text

FIRST_WORD_ID = STOP_ID + 1

LOG_ZERO = -99.0  # how an ARPA file writes the logarithm of 0
LARGEST_LOG = 300  # beyond it, a probability would be 0 or infinite as a float

_UNITS_PER_LOG = 1e8  # enough to keep an ARPA file's decimals


class Entries(NamedTuple):
    """Some n-grams of one order, with their probabilities and back-off weights."""

    ngrams: Array  # a column of token ids for each
    probs: Array  # log10
    backoffs: Array  # log10, and 0 where there is none


class NgramListing(ABC):
    """The words and n-grams of a finished model, to be read once from start to end.

    The reserved tokens have their usual ids, and `words[i]` has the id `FIRST_WORD_ID + i`.
    """

    order: int

    @property
    @abstractmethod
    def words(self) -> list[str]:
        """Return the model's words in order of id, without the reserved tokens."""

    @abstractmethod
    def entries(self) -> Iterator[Entries]:
        """Yield all the n-grams in blocks, from the unigrams up.

        Every id has exactly one unigram. A longer n-gram may be listed more than once.
        """

    def close(self) -> None:  # noqa: B027
        """Close the file that the listing is read from, if there is one."""


def as_integers(entries: Entries) -> Array:
    """Return the probabilities and back-offs as two rows of integers, to sort or to store.

    Both are in units of 1e-8, which takes half the room of floats. A probability loses its minus
    sign, and a back-off's sign becomes its lowest bit.
    """
    probs, backoffs = (
        np.rint(np.abs(logs) * _UNITS_PER_LOG).astype(np.int64)
        for logs in (entries.probs, entries.backoffs)
    )
    return np.stack([probs, backoffs << 1 | (entries.backoffs > 0)])


def as_logs(values: Array) -> tuple[Array, Array]:
    """Return the log10 probabilities and back-offs that `as_integers` encoded."""
    probs, backoffs = values
    return -probs / _UNITS_PER_LOG, (backoffs >> 1) * (2 * (backoffs & 1) - 1) / _UNITS_PER_LOG


_SAMPLES, _SAMPLE_BYTES = 64, 16_384


class MappedFile:
    """A file's bytes in `data`, with a `fingerprint` of what they were when it was opened.

    Moving another file to its path does no harm. Writing into it changes `data`, and reading past
    its new end kills the process, so call `require_unchanged` before each query.
    """

    def __init__(self, path: str) -> None:
        self._path, self._file = path, os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file).atexit = False
        status = os.fstat(self._file)
        self._stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        self.data = mmap.mmap(self._file, 0, access=mmap.ACCESS_READ)
        self.fingerprint = _fingerprint(self.data)

    def require_unchanged(self) -> None:
        """Raise `StoreError` if the file has been overwritten with other bytes."""
        status = os.fstat(self._file)
        stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if stamp == self._stamp:
            return
        # The times also change with `touch`, `chmod` and `mv`.
        if status.st_size != len(self.data) or _fingerprint(self.data) != self.fingerprint:
            raise StoreError(
                f"{self._path} was overwritten while it was in use; load it again, or restart the "
                "server. To replace a binary safely, write a new file and rename it, as mv does"
            )
        self._stamp = stamp


def fingerprint_of(path: str) -> str:
    """Return the fingerprint of a file, or "" if it is empty and so can't be mapped."""
    return MappedFile(path).fingerprint if os.path.getsize(path) else ""


def _fingerprint(data: mmap.mmap) -> str:
    """Return a file's size and a hash of at most a megabyte of it, taken at even steps.

    Hashing all of a large model would make it slow to open. Settings files hold fingerprints, so
    the recipe must not change.
    """
    digest = hashlib.sha256()
    for start in range(0, len(data), max(-(-len(data) // _SAMPLES), _SAMPLE_BYTES)):
        digest.update(data[start : start + _SAMPLE_BYTES])
    return f"{len(data)}:{digest.hexdigest()}"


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
    return damaged("it holds a weight that is no log10 value")


def damaged(cause: str) -> InputError:
    """Return the error for a model file whose contents make no sense."""
    return InputError(f"the model file is damaged: {cause}; copy or build it again")
