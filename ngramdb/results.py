"""What the API returns. Field names are the keys that commands print under `--json`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


def log10(probability: float) -> float:
    return math.log10(probability) if probability > 0 else -math.inf


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a stage of a long job has come. `total` is None where it can't be known."""

    stage: str
    done: int
    total: int | None
    unit: str


ProgressCallback = Callable[[Progress], None]

OUTCOMES = ("added", "updated", "removed", "unchanged", "duplicates", "skipped")


@dataclass(frozen=True, slots=True)
class Changes:
    """What a write did: sources by outcome, and the text that it newly counted."""

    added: int
    updated: int
    removed: int
    unchanged: int
    duplicates: int
    skipped: int
    sentences: int
    words: int
    documents: dict[str, int]  # newly counted, by model


@dataclass(frozen=True, slots=True)
class Source:
    """One ingested file or stream within a model."""

    name: str
    model: str
    documents: int
    sentences: int
    words: int
    sha256: str
    added_at: str


@dataclass(frozen=True, slots=True)
class Discounts:
    """One order's Kneser-Ney discounts, and whether the counts were too few to estimate them."""

    order: int
    values: tuple[float, ...]
    fallback: bool


@dataclass(frozen=True, slots=True)
class SavedParameters:
    """Tuned parameters. They are `stale` once the counts have changed since tuning."""

    smoothing: str
    order: int
    parameters: dict[str, Any]
    stale: bool


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """The size, discounts and tuned parameters of one model."""

    name: str
    documents: int
    sentences: int
    tokens: int
    vocab_size: int
    ngrams: list[int]
    discounts: list[Discounts]
    tuned: list[SavedParameters]
    imported: bool = False  # it has probabilities from an ARPA file, and no counts
    advised_smoothing: str | None = None  # for counts that were cut off, which Kneser-Ney misreads


@dataclass(frozen=True, slots=True)
class StoreInfo:
    """A store's settings and models."""

    path: str
    format_version: int
    order: int
    tokenizer: str
    lowercase: bool
    fixed_vocab: bool
    models: list[ModelInfo]


@dataclass(frozen=True, slots=True)
class Verdict:
    """The outcome of `check`."""

    ok: bool
    problems: list[str]


@dataclass(frozen=True, slots=True)
class Upgrade:
    """The format version before and after `upgrade`."""

    before: int
    after: int


@dataclass(frozen=True, slots=True)
class NgramCount:
    """An n-gram, its tokens joined by spaces, and its count."""

    ngram: str
    count: int


@dataclass(frozen=True, slots=True)
class TokenScore:
    """One token's probability. `matched` is the length of the longest n-gram seen ending in it."""

    token: str
    prob: float
    log10_prob: float
    matched: int
    oov: bool


@dataclass(frozen=True, slots=True)
class Term:
    """What one order adds to a probability: `own + backoff × (the order below)`.

    Order 0 is the uniform distribution. `share` is this order's part of the final probability.
    """

    model: str
    order: int
    context: str
    adjusted: bool
    count: int
    context_count: int
    followers: int
    own: float
    backoff: float
    share: float
    listed: bool | None = None  # whether a model without counts has the n-gram


@dataclass(frozen=True, slots=True)
class Explanation:
    """A probability, and how it came about."""

    prob: float
    log10_prob: float
    oov: bool
    smoothing: str
    vocab_size: int
    vocabulary: str
    terms: list[Term]


@dataclass(frozen=True, slots=True)
class Score:
    """The score of one text. The figures are None for a blank one."""

    text: str
    log10_prob: float | None = None
    mean_log10_prob: float | None = None
    perplexity: float | None = None
    perplexity_without_oovs: float | None = None
    tokens: int | None = None
    oovs: int | None = None
    per_token: list[TokenScore] | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Written:
    """A table of scores: its path, the records that were scored, and those that it holds."""

    written: str
    records: int
    kept: int


@dataclass(frozen=True, slots=True)
class Perplexity:
    """Totals over a corpus."""

    perplexity: float
    perplexity_without_oovs: float
    log10_prob: float
    tokens: int
    oovs: int
    zero_probs: int


@dataclass(frozen=True, slots=True)
class Tuning:
    """Fitted parameters, with the held-out perplexity after and before."""

    smoothing: str
    order: int
    parameters: dict[str, Any]
    perplexity: float
    perplexity_before: float | None
    alone: dict[str, float] = field(default_factory=dict)  # each model of a mixture, over the union


@dataclass(frozen=True, slots=True)
class Comparison:
    """The perplexity of one estimator at one order."""

    smoothing: str
    order: int
    perplexity: float
    perplexity_without_oovs: float
    tuned: bool


@dataclass(frozen=True, slots=True)
class Prediction:
    """A possible next token."""

    token: str
    prob: float


@dataclass(frozen=True, slots=True)
class Sample:
    """A generated sentence."""

    text: str
    tokens: list[str]


@dataclass(frozen=True, slots=True)
class ClassScore:
    """How well one class explains a text. Only the posterior includes the prior."""

    label: str
    mean_log10_prob: float
    posterior: float


@dataclass(frozen=True, slots=True)
class Classification:
    """The classes, best first. `label` is None for a text that no class can be chosen for."""

    label: str | None
    scores: list[ClassScore]


@dataclass(frozen=True, slots=True)
class ClassReport:
    """Precision and recall for one class; None where there is nothing to divide by."""

    label: str
    documents: int
    precision: float | None
    recall: float | None


@dataclass(frozen=True, slots=True)
class Accuracy:
    """How a classifier did on labelled documents. `confusion[true][predicted]` is a count."""

    accuracy: float
    total: int
    classes: list[ClassReport]
    confusion: dict[str, dict[str, int]]


@dataclass(frozen=True, slots=True)
class Match:
    """A concordance line. `sentence` counts from 1 within the source."""

    model: str
    source: str
    sentence: int
    left: str
    match: str
    right: str


@dataclass(frozen=True, slots=True)
class Overlap:
    """How much of a document the store holds, and where the longest run of it first stands."""

    tokens: int
    covered: int
    share: float
    longest: int
    match: str | None = None
    model: str | None = None
    source: str | None = None
    sentence: int | None = None


@dataclass(frozen=True, slots=True)
class Collocation:
    """A word's collocate, or an adjacent pair, and how often the two occur together."""

    ngram: str
    count: int
    score: float


@dataclass(frozen=True, slots=True)
class Keyword:
    """An n-gram that is typical of one model's text. `log_ratio` is in powers of two."""

    ngram: str
    count: int
    other_count: int
    log_likelihood: float
    log_ratio: float


@dataclass(frozen=True, slots=True)
class Edit:
    """One mend: `old` stood at `text[start:end]` of the text as it was typed."""

    start: int
    end: int
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class Correction:
    """A text before and after its spelling was mended."""

    text: str
    corrected: str
    edits: list[Edit]


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """The best row of one group of an n-best list. `log10_prob` is the model's part in `total`."""

    group: Any
    text: str
    total: float
    log10_prob: float
    line: int
