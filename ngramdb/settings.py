"""The settings that are fixed when a store is created, and the resources that a write may use."""

import os
import re
import zlib
from dataclasses import dataclass, field
from numbers import Integral

from ngramdb.errors import ParameterError, option, require

StrPath = str | os.PathLike[str]

MAX_ORDER = 10
# The version of the tokenising rules. A store always reads text by the version that it was created
# with, so that its words stay reachable. Version 2 lowers `İ` to a plain `i`, and reads
# `<UNK>` as `<unk>`. Version 3 counts a subword tokenizer's unknown piece as `<unk>`.
TOKEN_RULES = 3
_RESERVED_BYTES = 120 << 20  # what Python and SQLite need for themselves
SORTS = ("left", "right", "match", "random")
SIDES = ("both", "left", "right")
MEASURES = ("logdice", "pmi", "log-likelihood")  # of association, for collocations

DEFAULT_MODEL = "default"
DEFAULT_MEMORY = "512M"
DEFAULT_SMOOTHING = "kneser-ney"
SMOOTHING_FOR_CUT_LISTS = "interpolated"  # docs/estimators.md has the measurement


@dataclass(frozen=True, slots=True)
class Settings:
    """The settings by which a store reads and counts text, fixed when it is created."""

    order: int = 3
    tokenizer: str = "words"
    lowercase: bool = False
    vocab_sha256: str | None = None  # of the fixed vocabulary, if there is one
    token_rules: int = TOKEN_RULES
    tokenizer_data: bytes = field(default=b"", repr=False)  # a subword tokenizer's whole definition
    tokens_only: bool = False

    def __post_init__(self) -> None:
        require(
            isinstance(self.order, int) and 1 <= self.order <= MAX_ORDER,
            f"the order must be a whole number from 1 to {MAX_ORDER}, not {self.order!r}",
        )

    def fingerprint(self) -> str:
        """Return a text that is the same for the same settings, in any process."""
        return f"{self!r} {zlib.crc32(self.tokenizer_data)}"

    @property
    def fixed_vocab(self) -> bool:
        return self.vocab_sha256 is not None

    @property
    def keeps_wording(self) -> bool:
        """Whether wording is kept. It would hold the words that a fixed vocabulary drops."""
        return not (self.tokens_only or self.fixed_vocab)


@dataclass(frozen=True, slots=True)
class Resources:
    """What a job may use: bytes of memory, a number of threads, and a folder for spill files."""

    memory: int
    jobs: int
    spill_dir: str | None

    @classmethod
    def of(
        cls,
        memory: int | str = DEFAULT_MEMORY,
        jobs: int | None = None,
        spill_dir: StrPath | None = None,
    ) -> "Resources":
        """Check a caller's options and return them as resources. `memory` may have a unit."""
        jobs = threads(jobs)
        folder = None if spill_dir is None else os.path.abspath(spill_dir)
        require(
            folder is None or os.path.isdir(folder),
            f"{option('spill_dir')} {folder} is not a folder",
        )
        return cls(size_in_bytes(memory, "memory", 1024), jobs, folder)

    def batch_size(self, order: int) -> int:
        """Return how many n-grams of this order to sort at once within the memory budget.

        A quarter of the memory, or what they need if that is more, is left to Python and SQLite.
        The rest is shared by the counting threads and the three batches on their way to the tables.
        """
        bytes_to_sort_one = 100 + 20 * order
        free = max(min(self.memory * 3 // 4, self.memory - _RESERVED_BYTES), self.memory // 4)
        return max(free // (self.jobs + 3) // bytes_to_sort_one, 8)


def threads(jobs: int | None) -> int:
    """Return the number of threads to use: `jobs` if given, or else one a core, up to four.

    Beyond four, the writer or Python's global lock limits the speed.
    """
    jobs = min(os.cpu_count() or 1, 4) if jobs is None else jobs
    if not isinstance(jobs, Integral) or jobs < 1:
        raise ParameterError(f"{option('jobs')} must be 1 or more, not {jobs}")
    return jobs


def size_in_bytes(size: int | str, name: str, least: int) -> int:
    """Return the bytes in a size that is a number or has a unit, such as "512M".

    Raise ParameterError, naming the option `name`, if it is no size or is below `least`.
    """
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGT])I?)?B?\s*", str(size).upper())
    amount = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
    if amount < least:
        raise ParameterError(f"{option(name)} must be a size such as 512M or 2G, not {size!r}")
    return amount
