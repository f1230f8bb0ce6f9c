"""A finished model as a list of n-grams, the form in which it moves between files and stores."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.tokens.symbols import STOP_ID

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
