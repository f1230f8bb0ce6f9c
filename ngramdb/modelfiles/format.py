"""What a file format for finished models must be able to do."""

from abc import ABC, abstractmethod
from contextlib import closing
from typing import BinaryIO

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb.errors import ParameterError, option
from ngramdb.modelfiles.hashed_tables import hashed_tables
from ngramdb.modelfiles.ngram_trie import Block, NgramTrie
from ngramdb.modelfiles.tables import BackoffTables, NgramListing
from ngramdb.results import ProgressCallback


class ModelFormat(ABC):
    """One file format: how to recognise, read and write it.

    With the three abstract methods, a format can be loaded, queried, imported, converted, and
    pruned by counts or to a number of n-grams.
    """

    # A binary is searched in place, so it is never compressed. Its tokenizer's settings are
    # written to a file beside it.
    is_binary = False

    @abstractmethod
    def recognises(self, head: bytes) -> bool:
        """Return whether a file that starts with these bytes, once unpacked, has this format."""

    @abstractmethod
    def open_listing(self, path: str, progress: ProgressCallback | None = None) -> NgramListing:
        """Open a file in order to read its n-grams from start to end."""

    @abstractmethod
    def write(self, trie: NgramTrie, file: BinaryIO, meter: ProgressMeter) -> None:
        """Write a whole model to a file, and count its n-grams on the meter."""

    def open_tables(self, path: str) -> BackoffTables:
        """Open a file for queries, by reading its n-grams into hash tables in memory."""
        with closing(self.open_listing(path)) as listing:
            return hashed_tables(listing)

    def quantised(self, bits: int) -> "ModelFormat":
        """Return the format as it writes each probability and back-off in so many bits."""
        raise ParameterError(f"{option('quantize')} goes with {option('format', 'kenlm-trie')}")

    def unigram_bytes(self, trie: NgramTrie) -> int:
        """Return the most bytes that a file with only the trie's unigrams could take."""
        raise ParameterError(f"this format's size can't be foreseen; use {option('max_ngrams')}")

    def ngram_bytes(self, trie: NgramTrie, n: int, block: Block, priorities: Array) -> Array:
        """Return the most bytes that each n-gram adds, if they are kept in order of priority."""
        raise NotImplementedError
