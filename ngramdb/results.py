"""The result classes of the API, and their JSON, whose keys are the fields' names."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any


def log10(probability: float) -> float:
    """Return the log10 of a probability, or minus infinity for 0."""
    return math.log10(probability) if probability > 0 else -math.inf


@dataclass(frozen=True, slots=True)
class Progress:
    """A report of how far one stage of a long job has come.

    `done` and `total` are counted in `unit`. `total` is None where it can't be known.
    """

    stage: str
    done: int
    total: int | None
    unit: str


ProgressCallback = Callable[[Progress], None]

OUTCOMES = ("added", "updated", "removed", "unchanged", "duplicates", "skipped")


@dataclass(frozen=True, slots=True)
class SourceChange:
    """What a write did, or would do, to one source. `change` is `added`, `updated` or `removed`.

    In the log, the name of a source or model that has gone is None once the store is compacted.
    """

    name: str | None
    model: str | None
    change: str


@dataclass(frozen=True, slots=True)
class Changes:
    """A summary of a write: how many sources had each outcome, and how much text was counted.

    Attributes:
        duplicates: New sources whose text the model already had under another name.
        skipped: Files that were left out, because they are not text or are in no label's folder.
        sentences, words: The size of the newly counted text. For a changed source, that is the
            sentences that it didn't have before.
        documents: The number of newly counted documents, by model.
        removed_documents: How many fewer documents the removed and changed sources now have.
        withheld: How many documents were kept out, because they had been removed before.
        planned: For a dry run, each source that would change.
        wrapped: How many of the files that were read, or of the calls to `add`, had hard-wrapped
            text, which was read as prose.
    """

    added: int
    updated: int
    removed: int
    unchanged: int
    duplicates: int
    skipped: int
    sentences: int
    words: int
    documents: dict[str, int]
    removed_documents: int = 0
    withheld: int = 0
    planned: list[SourceChange] | None = field(default=None, compare=False)
    wrapped: int = 0


@dataclass(frozen=True, slots=True)
class LogEntry:
    """One commit that changed a store.

    Attributes:
        at: A UTC time in ISO 8601.
        user: The login name under which the writing program ran, if it has one.
        action: The command or method, such as `ingest`.
        added, updated, removed: Numbers of sources. A new duplicate counts as added.
        words_added, words_removed: How many words were counted, and how many taken away.
        documents_added, documents_removed: How many documents came to its sources, and how many
            went from them. One that is renamed, or whose words are edited, does both. They are None
            for a commit of an earlier release.
    """

    revision: int
    at: str
    user: str | None
    action: str
    note: str | None
    added: int
    updated: int
    removed: int
    words_added: int
    words_removed: int
    documents_added: int | None = None
    documents_removed: int | None = None


@dataclass(frozen=True, slots=True)
class Source:
    """One file or stream that was ingested into a model.

    Attributes:
        sha256: The hash of its tokenised text.
        added_at: A UTC time in ISO 8601.
        options: The options that it was read with, where they differ from their defaults.
        duplicate_of: The first of the sources that have the same text, if that is another one.
        split: How its sentences were found: `lines`, `sentences`, or `auto` if that may differ by
            document.
    """

    name: str
    model: str
    documents: int
    sentences: int
    words: int
    sha256: str
    added_at: str
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    duplicate_of: str | None = None
    split: str = field(default="lines", compare=False)


@dataclass(frozen=True, slots=True)
class Document:
    """A text file, a table row or an added string, as a store remembers it.

    Attributes:
        number: Its place in its source, from 1. Removing another document doesn't change it.
        line: The line or row at which it starts in its file, or its place among added strings.
        added_at: When it first came in, as a UTC time in ISO 8601.
        text: Its wording or, if that isn't kept, its tokens joined into a sentence a line.
    """

    model: str
    source: str
    number: int
    line: int
    sentences: int
    words: int
    added_at: str
    fields: dict[str, Any] = field(hash=False)
    text: str


@dataclass(frozen=True, slots=True)
class Discounts:
    """One order's Kneser-Ney discounts.

    `values` holds the discounts of counts 1, 2, and 3 or more. `fallback` is true if the counts
    were too few to estimate them, so that they are fixed defaults.
    """

    order: int
    values: tuple[float, ...]
    fallback: bool


@dataclass(frozen=True, slots=True)
class SavedParameters:
    """The parameters that tuning saved for one estimator and order.

    They are `stale` if the counts have changed since tuning.
    """

    smoothing: str
    order: int
    parameters: dict[str, Any]
    stale: bool


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """The size, discounts and tuned parameters of one model.

    Attributes:
        tokens: The number of words, plus one `</s>` for each sentence.
        ngrams: The number of distinct n-grams of each order, from unigrams up.
        imported: Whether the model has probabilities from a model file, and no counts.
        advised_smoothing: The estimator that is the default if rare n-grams were cut from the
            counts, since Kneser-Ney misreads such counts.
    """

    name: str
    documents: int
    sentences: int
    tokens: int
    vocab_size: int
    ngrams: list[int]
    discounts: list[Discounts]
    tuned: list[SavedParameters]
    imported: bool = False
    advised_smoothing: str | None = None


@dataclass(frozen=True, slots=True)
class StoreInfo:
    """A store's settings and models.

    `fixed_vocab` is true if the store was created with a list of the only words that it may count.
    `tokens_only` is true if it keeps no wording. `mixtures` has the weights of each saved mixture
    of these models, by its name.
    """

    path: str
    format_version: int
    order: int
    tokenizer: str
    lowercase: bool
    fixed_vocab: bool
    models: list[ModelInfo]
    tokens_only: bool = True
    mixtures: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Verdict:
    """The outcome of `check`: whether the store is sound, and a message for each problem found.

    Attributes:
        needs_compact: The problems are malformed pages from an earlier release, which `compact`
            mends. Any others take a backup or a rebuild.
    """

    ok: bool
    problems: list[str]
    needs_compact: bool = False


@dataclass(frozen=True, slots=True)
class Upgrade:
    """A store's format version before and after `upgrade`."""

    before: int
    after: int


@dataclass(frozen=True, slots=True)
class Compaction:
    """The size in bytes of a store's file before and after `compact`."""

    before: int
    after: int


@dataclass(frozen=True, slots=True)
class NgramCount:
    """An n-gram, written with spaces between its tokens, and its count.

    `documents` is the number of documents that hold it, or None if only the counts were read.
    """

    ngram: str
    count: int
    documents: int | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class TokenScore:
    """The probability of one token of a scored text.

    `matched` is the length of the longest n-gram that ends in the token and that the model has
    seen. `oov` is true if the token is out of the vocabulary. The token was read from
    `text[start:end]`, which is empty for `</s>`. Both are None if the text was a list of tokens.
    """

    token: str
    prob: float
    log10_prob: float
    matched: int
    oov: bool
    start: int | None = field(default=None, compare=False)
    end: int | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Term:
    """One order's step in an explained probability: `own + backoff × (the order below)`.

    Attributes:
        order: The length of the n-gram. Order 0 is the uniform distribution.
        adjusted: Whether the counts are Kneser-Ney's adjusted counts, rather than raw ones.
        count: The count of the context followed by the word.
        context_count: The count of the context followed by any word.
        followers: The number of distinct words seen after the context.
        own: The probability that this order itself gives the word.
        backoff: The weight of the order below.
        share: The fraction of the final probability that comes from this order.
        listed: Whether a model without counts has the n-gram. None for a model with counts.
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
    listed: bool | None = None


@dataclass(frozen=True, slots=True)
class Explanation:
    """A word's probability after a context, and the terms that it is made of.

    Attributes:
        oov: Whether the word is out of the vocabulary, and was read as `<unk>`.
        vocab_size: The size of the vocabulary, as the estimator's formulas take it.
        vocabulary: A phrase that says what `vocab_size` counts.
        terms: Each model's terms, from its highest order down.
    """

    prob: float
    log10_prob: float
    oov: bool
    smoothing: str
    vocab_size: int
    vocabulary: str
    terms: list[Term]


@dataclass(frozen=True, slots=True)
class Score:
    """The score of one text. The figures are None for a blank text.

    Attributes:
        mean_log10_prob: `log10_prob` divided by `tokens`.
        perplexity_without_oovs: The perplexity of only the tokens that are in the vocabulary.
        tokens: The number of tokens scored, counting each `</s>` that was.
        oovs: How many of those are out of the vocabulary.
        per_token: The score of each token, if that was asked for.
        difference: `mean_log10_prob` less that under another model, if that was asked for. Both
            are then taken over the union of the two vocabularies.
    """

    text: str
    log10_prob: float | None = None
    mean_log10_prob: float | None = None
    perplexity: float | None = None
    perplexity_without_oovs: float | None = None
    tokens: int | None = None
    oovs: int | None = None
    per_token: list[TokenScore] | None = field(default=None, repr=False)
    difference: float | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Written:
    """A summary of the rows that were written to a file or a folder.

    Attributes:
        written: The path of the file or folder.
        records, kept: How many rows were read or selected, and how many the output holds.
        files: How many files the output has.
        skipped: How many of those an earlier run had finished. The other figures include them.
        percentiles: The 10th, 20th … 90th percentile of the added number, over all the rows that
            were read, to three digits. None if no number was added.
        unreadable: How many rows a filter found to be mostly unknown text.
    """

    written: str
    records: int
    kept: int
    files: int = 1
    skipped: int = 0
    percentiles: list[float] | None = field(default=None, compare=False)
    unreadable: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Perplexity:
    """The perplexity of a corpus, and the totals that it comes from.

    Attributes:
        perplexity_without_oovs: The perplexity of only the tokens that are in the vocabulary.
        tokens: The number of tokens scored, counting each `</s>`.
        oovs: How many of those are out of the vocabulary.
        zero_probs: How many of the tokens have a probability of 0.
    """

    perplexity: float
    perplexity_without_oovs: float
    log10_prob: float
    tokens: int
    oovs: int
    zero_probs: int


@dataclass(frozen=True, slots=True)
class Tuning:
    """The parameters that tuning found, and the held-out perplexity with them.

    Attributes:
        perplexity_before: The perplexity before tuning. None if the estimator can't run untuned.
        alone: For a mixture, the perplexity of each model by itself, over the union of their
            vocabularies.
    """

    smoothing: str
    order: int
    parameters: dict[str, Any]
    perplexity: float
    perplexity_before: float | None
    alone: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Comparison:
    """The perplexity of one estimator at one order, as a row of `compare`.

    `tuned` is true if the estimator used parameters that tuning saved.
    """

    smoothing: str
    order: int
    perplexity: float
    perplexity_without_oovs: float
    tuned: bool


@dataclass(frozen=True, slots=True)
class Prediction:
    """A possible next token, and its probability."""

    token: str
    prob: float


@dataclass(frozen=True, slots=True)
class Sample:
    """A generated sentence, as text and as tokens."""

    text: str
    tokens: list[str]


@dataclass(frozen=True, slots=True)
class ClassScore:
    """How well one class explains a text.

    `mean_log10_prob` is the text's mean per token under the class's model. `posterior` is the
    probability of the class given the text, and is the only figure that includes the prior.
    """

    label: str
    mean_log10_prob: float
    posterior: float


@dataclass(frozen=True, slots=True)
class Classification:
    """The class chosen for a text, and the scores of the classes, best first.

    `label` is None for a text that no class can be chosen for.
    """

    label: str | None
    scores: list[ClassScore]


@dataclass(frozen=True, slots=True)
class ClassReport:
    """The precision and recall of one class, each None where there is nothing to divide by.

    `documents` is the number of documents whose true label is this class.
    """

    label: str
    documents: int
    precision: float | None
    recall: float | None


@dataclass(frozen=True, slots=True)
class Accuracy:
    """How well a classifier did on labelled documents.

    `accuracy` is the fraction of the `total` documents that it got right.
    `confusion[true][predicted]` is a number of documents.
    """

    accuracy: float
    total: int
    classes: list[ClassReport]
    confusion: dict[str, dict[str, int]]


@dataclass(frozen=True, slots=True)
class Match:
    """A concordance line: the text that matched a pattern, and its `left` and `right` context.

    Attributes:
        sentence: Its number within the source, from 1.
        left, match, right: The tokens, joined into text.
        document, fields: The number and fields of its `Document`. None in an older format.
        line: Its line in a text file, or None if that file's wording isn't kept. In any other
            source, the `line` of its document.
        original: The left context, match and right context in the document's own wording, or None
            if that isn't kept. Joined, they are one stretch of the document.
    """

    model: str
    source: str
    sentence: int
    left: str
    match: str
    right: str
    document: int | None = None
    line: int | None = None
    fields: dict[str, Any] | None = field(default=None, hash=False)
    original: tuple[str, str, str] | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Frequency:
    """How often a pattern matches in one group of documents.

    Attributes:
        group: The value that the documents share, which may be None.
        count, documents: The number of matches, and of the documents that hold one.
        words: The words of all the group's documents.
        per_million: 10⁶ × `count` / `words`.
    """

    group: Any
    count: int
    documents: int
    words: int
    per_million: float


@dataclass(frozen=True, slots=True)
class Overlap:
    """How much of a document is also in the store's text.

    Attributes:
        tokens: The number of tokens in the document.
        covered: How many of them lie in an n-gram that the store has too.
        share: `covered` divided by `tokens`.
        longest: The length in tokens of the longest shared passage, or 0 if no n-gram is shared.
        match: The text of that passage.
        model, source, sentence: Where the store first has that passage.
        source_document, source_fields: The number and fields of the document that has it there.
    """

    tokens: int
    covered: int
    share: float
    longest: int
    match: str | None = None
    model: str | None = None
    source: str | None = None
    sentence: int | None = None
    source_document: int | None = None
    source_fields: dict[str, Any] | None = field(default=None, hash=False)


@dataclass(frozen=True, slots=True)
class Collocation:
    """A word that occurs near a given word, or a pair of adjacent words.

    `count` is how often the two occur together, and `score` is the chosen measure of association.
    """

    ngram: str
    count: int
    score: float


@dataclass(frozen=True, slots=True)
class Keyword:
    """An n-gram that is typical of one model's text, compared with other text.

    Attributes:
        count, other_count: How often it occurs in the model's text, and in the other text.
        log_likelihood: The G² statistic of the difference, by which keywords are ranked.
        log_ratio: The log2 of the ratio of its relative frequencies in the two.
        documents: How many documents of the model's text hold it, if the store can tell.
    """

    ngram: str
    count: int
    other_count: int
    log_likelihood: float
    log_ratio: float
    documents: int | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Edit:
    """One spelling correction: `new` replaces `old`, which is `text[start:end]` as it was typed.

    `alternatives` are up to three other replacements, best first.
    """

    start: int
    end: int
    old: str
    new: str
    alternatives: list[str] = field(default_factory=list, compare=False)


@dataclass(frozen=True, slots=True)
class Suggestion:
    """A way to go on typing: put `new` in place of `text[start:end]`.

    Attributes:
        kind: `next` between words, `completion` within one, or `mend` if typed letters change.
        prob: The probability of `new` in its context. For a mend it is lowered by the odds of the
            slip, and straight after a word, by the probability of that word.
    """

    start: int
    end: int
    new: str
    kind: str
    prob: float


@dataclass(frozen=True, slots=True)
class Correction:
    """A text as it was typed, the text with its spelling corrected, and the edits between them."""

    text: str
    corrected: str
    edits: list[Edit]


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """The best row of one group of an n-best list.

    Attributes:
        group: The row's value in the column that groups the rows.
        total: The score by which the row won: its own score, the model's weighted natural log
            probability, and the word bonus.
        log10_prob: The model's log10 probability of the text, before any weighting.
        line: The row's line in its file.
    """

    group: Any
    text: str
    total: float
    log10_prob: float
    line: int


@dataclass(frozen=True, slots=True)
class ErrorRates:
    """The word error rates of an n-best list, as shares of the references' `words`.

    Attributes:
        first: Of each group's first hypothesis.
        rescored: Of the one that wins under `lm_weight` and `word_bonus`.
        oracle: Of the one that is closest to the reference.
    """

    first: float
    rescored: float
    oracle: float
    words: int
    lm_weight: float
    word_bonus: float


def fields_of(result: Any) -> dict[str, Any]:
    """Return a dataclass's fields as a dictionary, without copying or converting their values."""
    return {name: getattr(result, name) for name in result.__dataclass_fields__}


def strict_json(value: Any) -> Any:
    """Convert a value, at every depth, to the types that standard JSON can hold.

    Infinities and NaN become null, bytes become hexadecimal, and dataclasses become objects.
    """
    if isinstance(value, str | int) or value is None:
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, list | tuple):
        return list(map(strict_json, value))
    if not (isinstance(value, Mapping) or dataclasses.is_dataclass(value)):
        return str(value)  # such as a date in a kept column
    fields = value if isinstance(value, Mapping) else fields_of(value)
    return {key: strict_json(item) for key, item in fields.items()}


def prob_fields(probability: float) -> dict[str, Any]:
    """Return the JSON object for a probability: the probability and its log10."""
    return {"prob": probability, "log10_prob": log10(probability)}


def score_fields(score: Score, per_token: bool, against: str | None) -> dict[str, Any]:
    """Return the JSON object for a score, with `per_token` and `difference` only if asked for."""
    fields = fields_of(score)
    if not per_token:
        del fields["per_token"]
    if against is None:
        del fields["difference"]
    return fields


def classification_fields(result: Classification, source: str, line: int) -> dict[str, Any]:
    """Return the JSON object for a classification, with the place of its document."""
    return fields_of(result) | {"source": source, "line": line}


def match_cells(match: Match) -> dict[str, Any]:
    """Return a match as a table's row, which has a column for each part of `original`."""
    cells = fields_of(match)
    left, middle, right = cells.pop("original") or (None, None, None)
    return cells | {"original_left": left, "original_match": middle, "original_right": right}


def row_fields(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[dict[str, Any]]:
    """Return a lazy iterator with a JSON object for each row of an SQL query.

    A repeated column name gets a number, as in `name:1`, as SQLite does in subqueries.
    """
    seen: Counter[str] = Counter()
    keys = []
    for name in columns:
        keys.append(f"{name}:{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return (dict(zip(keys, row, strict=True)) for row in rows)


def exact_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[dict[str, Any]]:
    """Yield the names of a query's columns and then its rows, each as a list of `cells`.

    A number is `{"number": TEXT}`, since JavaScript would round some, and JSON has no infinity.
    """
    for row in chain([columns], rows):
        yield {"cells": [{"number": str(v)} if isinstance(v, int | float) else v for v in row]}
