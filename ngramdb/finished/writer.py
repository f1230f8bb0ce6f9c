"""What the writers of finished models have in common."""

from abc import ABC, abstractmethod
from typing import BinaryIO

from ngramdb._util.arrays import Array
from ngramdb._util.progress import ProgressMeter
from ngramdb.finished.trie import Block, NgramTrie


class TrieWriter(ABC):
    """It can also say beforehand how large its file would be, at most."""

    def __init__(self, trie: NgramTrie) -> None:
        self.trie = trie

    @abstractmethod
    def write(self, file: BinaryIO, meter: ProgressMeter) -> None:
        """Write the whole model, and count its n-grams on the meter."""

    @abstractmethod
    def least_size(self) -> int:
        """The bytes of a file with only the unigrams."""

    @abstractmethod
    def sizes(self, n: int, block: Block, priorities: Array) -> Array:
        """The bytes that each n-gram adds, if they are kept in the order of their priorities."""
