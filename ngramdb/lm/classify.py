"""Choosing the model that explains a document best."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial

import numpy as np

from ngramdb._util.arrays import Array, IdCache, distinct, group_starts, log10s
from ngramdb.db.counts import StoredCounts
from ngramdb.db.snapshot import Snapshot
from ngramdb.errors import InputError, ModelError, few, option, require, warn
from ngramdb.files.corpus import Corpus
from ngramdb.lm.building import Builder
from ngramdb.lm.copying import Copier
from ngramdb.lm.encoding import Batch
from ngramdb.lm.smoothing.estimator import Level, Numbers
from ngramdb.lm.spec import ModelSpec
from ngramdb.results import Accuracy, Classification, ClassReport, ClassScore
from ngramdb.text.normalizing import clean_label
from ngramdb.text.symbols import STOP_ID
from ngramdb.text.tokenizer import Text, is_frame
from ngramdb.text.vocabulary import OOV
from ngramdb.text.windows import all_windows

PRIORS = ("documents", "uniform")
NO_LABEL = ""  # in a confusion matrix, where no class could be chosen

_WINDOWS_AT_ONCE = 300_000  # over all classes


@contextmanager
def classes_of(snapshot: Snapshot, spec: ModelSpec, copier: Copier) -> Iterator["Classes"]:
    """Lend a store's models that have text, as classes, for one batch of a job."""
    live = snapshot.cached((Classes, spec), lambda: Classes(spec, Builder(snapshot)))
    build = partial(Classes, spec)
    with copier.copy(snapshot, (Classes, spec), live.rows, build) as copy:
        yield copy or live


class Classes:
    """A store's counted models as classes, which share one vocabulary, order and estimator.

    Below each class's unigram lies the Laplace unigram of all the classes together. With 1/V there,
    the smallest class would win every text of rare words.
    """

    def __init__(self, spec: ModelSpec, builder: Builder) -> None:
        snapshot = builder.snapshot
        self.rows = rows = [row for row in snapshot.models.values() if row.tokens]
        if len(rows) < 2:
            raise ModelError(
                f"classifying takes two or more models with text, and the store has {len(rows)}; "
                f"ingest with {option('label_from')} or {option('label_column')}, or with "
                f"{option('model')} for each class"
            )
        spec = spec.for_classes(snapshot)
        spec.check_order(snapshot, rows)
        vocabulary = builder.vocabulary(rows)
        self.models = [builder.counted(row, vocabulary, spec, self._base) for row in rows]
        self.pooled_counts = IdCache(self._pooled)
        self._pooled_total = sum(row.tokens for row in rows) + (spec.vocab_size or len(vocabulary))
        self._smoother = lru_cache(1)(self._new_smoother)

    def probabilities(self, windows: Array) -> Iterator[Array]:
        """Yield the windows' probabilities in matrices of bounded size, with a row per class.

        A few windows are looked up in the tables for many classes at once.
        """
        first, size = self.models[0], windows.shape[1]
        at_once, stored = _WINDOWS_AT_ONCE // max(size, 1), first.lookup
        is_worth_it = at_once > 1 and size and not first.estimator.weighs_contexts
        if not (is_worth_it and isinstance(stored, StoredCounts)):
            yield from (model.probabilities(windows)[0][None] for model in self.models)
            return
        for start in range(0, len(self.models), at_once):
            ids = np.array([row.id for row in self.rows[start : start + at_once]], np.int32)
            levels = stored.levels(np.tile(windows, len(ids)), np.repeat(ids, size))
            by_class = [level.map(lambda values: values.reshape(-1, size)) for level in levels]
            yield self._smoother(start, len(ids))(by_class, self._base(windows[-1]))

    def _pooled(self, ids: Array) -> Array:
        """Return how often each token occurs in all the classes together."""
        if isinstance(stored := self.models[0].lookup, StoredCounts):
            return stored.pooled([row.id for row in self.rows], ids)
        return np.asarray(sum(model.unigrams.counts_after([()], ids)[0] for model in self.models))

    def _new_smoother(self, start: int, number: int) -> Callable[[Sequence[Level], Numbers], Array]:
        """Return the function that smooths `number` classes at once, from the class `start` on."""
        estimators = [model.estimator for model in self.models[start : start + number]]
        return estimators[0].together(estimators)

    def _base(self, ids: Array) -> Array:
        """Return each token's Laplace unigram probability over all the classes."""
        return np.asarray((self.pooled_counts(ids) + 1) / self._pooled_total)


def classify_batch(classes: Classes, texts: Sequence[Text], prior: str) -> list[Classification]:
    """Return a ranking of the classes for each text. Words that no class has seen are ignored."""
    batch = Batch.of(classes.models[0], texts)
    counted = (classes.pooled_counts(np.abs(batch.ids)) > 0) | (batch.ids == STOP_ID)
    counted &= batch.ids != OOV
    labels = [row.name for row in classes.rows]
    shares = np.array([1 if prior == "uniform" else row.documents for row in classes.rows])
    priors, sizes = log10s(shares / shares.sum()), batch.sums(counted).tolist()
    return [
        _ranking(labels, likelihoods, priors, size)
        for likelihoods, size in zip(_likelihoods(classes, batch, counted).T, sizes, strict=True)
    ]


def _likelihoods(classes: Classes, batch: Batch, counted: Array) -> Array:
    """Return the log10 probability of each text's counted tokens, with a row for each class."""
    texts = len(batch.bounds) - 1
    owners = np.repeat(np.arange(texts), batch.sizes)
    totals, done = np.zeros((len(classes.rows), texts)), 0
    for windows, _ in all_windows([batch.ids], classes.models[0].order):
        places = np.flatnonzero(counted[done : done + windows.shape[1]])
        ngrams, inverse = distinct(windows.take(places, axis=1))
        whose = owners[done + places]
        starts, row = group_starts(whose[None]), 0
        for probabilities in classes.probabilities(ngrams):
            logs = log10s(probabilities).take(inverse, axis=1)
            totals[row : row + len(logs), whose[starts]] += np.add.reduceat(logs, starts, axis=1)
            row += len(logs)
        done += windows.shape[1]
    return totals


def _ranking(labels: list[str], likelihoods: Array, priors: Array, size: int) -> Classification:
    """Rank the classes for one text of `size` tokens, given log10 likelihoods and priors."""
    if not size:
        return Classification(None, [])
    joint = likelihoods + priors
    possible = np.isfinite(joint.max())  # under mle, every class may rule the text out
    posteriors = np.zeros(len(joint))
    if possible:
        odds = 10 ** (joint - joint.max())
        posteriors = odds / odds.sum()
    ranking = np.argsort(-joint, kind="stable")
    names = [labels[place] for place in ranking.tolist()]
    means = likelihoods[ranking] / size
    scores = list(map(ClassScore, names, means.tolist(), posteriors[ranking].tolist()))
    return Classification(names[0] if possible else None, scores)


def labelled_documents(labelled: Corpus | Iterable[tuple[Text, str]]) -> Iterator[tuple[Text, str]]:
    """Return each document of a corpus, or each of some pairs, as its text and its clean label."""
    if isinstance(labelled, Corpus):
        labelled = ((record.text, record.label or "") for record in labelled.documents())
    require(not is_frame(labelled), "give pairs, as in zip(frame['text'], frame['label'])")
    return ((text, clean_label(label)) for text, label in labelled)


def accuracy(outcomes: Iterable[tuple[str, Classification]]) -> Accuracy:
    """Return the accuracy of (true label, classification) pairs. Blank documents are left out."""
    pairs: Counter[tuple[str, str]] = Counter()
    scores: list[ClassScore] = []
    unlabelled = 0
    for true, result in outcomes:
        if result.scores and not true:
            unlabelled += 1
        elif result.scores:
            pairs[true, result.label or NO_LABEL] += 1
            scores = result.scores
    if strangers := sorted({true for true, _ in pairs} - {score.label for score in scores}):
        warn(f"no model has these labels, so they count as mistakes: {few(strangers)}")
    if not pairs:
        raise InputError(
            f"found no labelled documents; check {option('label_column')} or {option('label_from')}"
        )
    if unlabelled:
        warn(f"left out {unlabelled:,} document(s) with no label")
    labels = sorted({label for pair in pairs for label in pair})
    reports = []
    for label in filter(None, labels):
        hits = pairs[label, label]
        actual = sum(pairs[label, other] for other in labels)
        chosen = sum(pairs[other, label] for other in labels)
        precision, recall = (hits / total if total else None for total in (chosen, actual))
        reports.append(ClassReport(label, actual, precision, recall))
    confusion = {
        report.label: {label: pairs[report.label, label] for label in labels}
        for report in reports
        if report.documents
    }
    correct = sum(pairs[label, label] for label in labels)
    return Accuracy(correct / pairs.total(), pairs.total(), reports, confusion)
