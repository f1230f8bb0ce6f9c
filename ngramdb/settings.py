"""A store's fixed settings, and the groups of options that many calls share."""

import os
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, TypedDict

from ngramdb.errors import ParameterError, option, require
from ngramdb.results import ProgressCallback

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]
Words = StrPath | Iterable[str]  # a file with a word on each line, or the words
Models = str | Sequence[str] | None  # one model, several, or all
Mix = Mapping[str, float] | Iterable[str]  # weights by name, or names to weigh equally
Bindings = Sequence[Any] | Mapping[str, Any]  # the values of a statement's placeholders
ColumnNames = str | int | Iterable[str | int]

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


class EstimatorOptions(TypedDict, total=False):
    """How counts are turned into probabilities.

    Attributes:
        order: A lower order than the store's.
        smoothing: The estimator's name. By default `kneser-ney`, or `interpolated` for a list of
            counts that was cut off.
        delta: What `add-delta` adds to every count.
        lambdas: The weights of `interpolated`, from the unigram up.
        uniform_weight: The weight that `interpolated` gives to the uniform distribution.
        vocab_size: A vocabulary size to use in place of the real one, as textbook exercises do.
            Probabilities then don't sum to 1.
    """

    order: int | None
    smoothing: str | None
    delta: float | None
    lambdas: Sequence[float] | None
    uniform_weight: float | None
    vocab_size: int | None


class ReadingOptions(TypedDict, total=False):
    """How files are read.

    Attributes:
        include, exclude: Globs for the only files to read in folders, and for those to leave out.
        format: The files' format, if their extensions don't show it.
        encoding: The files' encoding, by default `utf-8`.
        errors: `strict` refuses bytes that don't decode, and `replace` reads them as U+FFFD.
        split: `lines` reads a sentence a line, and `sentences` unwraps and splits prose. The
            default, `auto`, finds sentences in documents such as HTML and PDF, and in text that is
            plainly hard-wrapped, unless each line gets a result.
        language: The language whose rules find the ends of sentences, by default `en`.
        text_column: The names, or numbers from 1, of the columns with text. By default `text`.
            A dot leads into a nested field, as in `doc.body`.
        keep: The columns to keep with each row. A `key=value` folder is a column too.
        records: The path of the list that has a JSON object's rows. By default its only list of
            objects.
        count_column: For `ingest`, the column with the counts of a frequency table.
        no_header: A table's first row is data.
        delimiter: What separates a table's cells, if the header doesn't show it.
        label_column: The column that holds each row's label.
        label_from: `folder` or `file`, to label each file by that name.
    """

    include: str | Iterable[str]
    exclude: str | Iterable[str]
    format: str | None
    encoding: str | None
    errors: str | None
    split: str | None
    language: str | None
    text_column: ColumnNames
    keep: ColumnNames
    records: str | None
    count_column: str | int | None
    no_header: bool | None
    delimiter: str | None
    label_column: str | int | None
    label_from: str | None


class ResourceOptions(TypedDict, total=False):
    """What a long job may use, and who hears of its progress.

    Attributes:
        memory: The budget, in bytes or as a size such as `2G`. By default `512M`.
        jobs: How many threads work. By default the cores, up to 4.
        spill_dir: The folder for temporary files.
        progress: Is called with each `Progress`, perhaps from another thread.
    """

    memory: int | str
    jobs: int | None
    spill_dir: StrPath | None
    progress: ProgressCallback | None


class WorkerOptions(ResourceOptions, total=False):
    """`ResourceOptions`, and somewhere else to read and count.

    Attributes:
        dask: The address of a Dask scheduler.
        executor: Any other `concurrent.futures` executor.
    """

    dask: str | None
    executor: Executor | None


class IngestOptions(ReadingOptions, WorkerOptions):
    """`ReadingOptions` and `WorkerOptions`."""


class OutputOptions(TypedDict, total=False):
    """How rows are written with their results, to a table or to a folder of them.

    Attributes:
        add_column: Another name for the new column, or one or more of `NAME=KEY` to add those
            fields of the results instead.
        dask: The address of a Dask scheduler, whose workers take a file of the folder each.
        force: Replace even the files in the folder that this job didn't write, wrote from another
            input, or that have been edited.
        progress: Is called with each `Progress`.
    """

    add_column: str | Iterable[str]
    dask: str | None
    force: bool
    progress: ProgressCallback | None


class ScoringOptions(TypedDict, total=False):
    """How many texts are scored.

    Attributes:
        bos, eos: Start each sentence with `<s>`, and score `</s>` after it. Both are on by default.
        against: Another model of the store, from which each score gets its `difference`.
        memory, jobs, spill_dir: As in `ResourceOptions`.
    """

    bos: bool
    eos: bool
    against: str | None
    memory: int | str
    jobs: int | None
    spill_dir: StrPath | None


class ScoreWritingOptions(ScoringOptions, OutputOptions):
    """`ScoringOptions` and `OutputOptions`."""


class ClassWritingOptions(EstimatorOptions, OutputOptions):
    """`EstimatorOptions` and `OutputOptions`."""


class RescoringOptions(TypedDict, total=False):
    """How an n-best list is laid out, weighed and judged.

    Attributes:
        group_size: Take each so many rows for a group, in place of `group`.
        score_column: The column with the recogniser's own score, where higher is better.
        costs: A file with a cost for each `id`, where lower is better, in place of scores. The
            costs of several files are added up.
        lm_weight: The weight of the model's natural log probability, by default 1.
        word_bonus: What each word adds, by default 0. It may be negative.
        references: The true texts, to give error rates instead. A file has the group's column and
            `text`, or a line for each group. A mapping or a list does too.
        tune: Find the weight and bonus that make the fewest errors against `references`.
    """

    group_size: int | None
    score_column: str | None
    costs: StrPath | Sequence[StrPath] | None
    lm_weight: float
    word_bonus: float
    references: StrPath | Mapping[Any, str] | Sequence[str] | None
    tune: bool


class SamplingOptions(TypedDict, total=False):
    """How random sentences are drawn.

    Attributes:
        prompt: The words that each sentence starts with.
        seed: The same seed and counts give the same sentences.
        temperature: Below 1 is safer, above 1 wilder, and 0 takes the likeliest token.
        top_k: Draw only from this many of the likeliest tokens.
        top_p: Draw from the likeliest tokens that together have this probability.
        min_tokens, max_tokens: The shortest and longest sentence, with the prompt. By default 1
            and 100.
        novel: Never give a training sentence.
    """

    prompt: str | Sequence[str] | Sequence[int]
    seed: int | None
    temperature: float
    top_k: int | None
    top_p: float | None
    min_tokens: int
    max_tokens: int
    novel: bool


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

    @classmethod
    def split(
        cls, progress: ProgressCallback | None = None, **budget: Any
    ) -> tuple["Resources", ProgressCallback | None]:
        """Check some `ResourceOptions`, and return them as resources and a callback."""
        return cls.of(**budget), progress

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
