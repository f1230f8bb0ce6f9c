"""A back-off model as a list of n-grams, which is how one travels between files and stores."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from ngramdb._util.arrays import Array
from ngramdb.tokens.symbols import STOP_ID

FIRST_WORD_ID = STOP_ID + 1

LOG_ZERO = -99.0  # ARPA's convention
LARGEST_LOG = 300  # beyond it, a probability would be 0 or infinite as a float


class Entries(NamedTuple):
    """Some n-grams of one order, with a column for each."""

    ngrams: Array
    probs: Array  # log10
    backoffs: Array  # log10, and 0 where there is none


class NgramListing(Protocol):
    """The reserved tokens have their usual ids, and `words[i]` has the id `FIRST_WORD_ID + i`."""

    order: int

    @property
    def words(self) -> list[str]: ...

    def entries(self) -> Iterator[Entries]:
        """All of them, from the unigrams up. Every id has a unigram. Others may be repeated."""
