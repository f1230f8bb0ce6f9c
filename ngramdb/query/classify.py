"""Choosing the model that explains a document best."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ngramdb._util.arrays import Array, distinct, group_starts, log10s
from ngramdb.counting.windows import all_windows
from ngramdb.errors import InputError, require
from ngramdb.inputs.corpus import Corpus
from ngramdb.lm.classes import Classes
from ngramdb.messages import few, option, warn
from ngramdb.query.batch import Batch
from ngramdb.results import Accuracy, Classification, ClassReport, ClassScore
from ngramdb.tokens.normalizing import clean_label
from ngramdb.tokens.symbols import STOP_ID
from ngramdb.tokens.tokenizer import Text, is_frame
from ngramdb.tokens.vocabulary import OOV

PRIORS = ("documents", "uniform")
NO_LABEL = ""  # in a confusion matrix, where no class could be chosen


def classify_batch(classes: Classes, texts: Sequence[Text], prior: str) -> list[Classification]:
    """Return a ranking of the classes for each text. Words that no class has seen are ignored."""
    batch = Batch.of(classes.models[0], texts)
    counted = (classes.seen(np.abs(batch.ids)) | (batch.ids == STOP_ID)) & (batch.ids != OOV)
    shares = np.ones(len(classes.labels)) if prior == "uniform" else np.array(classes.documents)
    priors, sizes = log10s(shares / shares.sum()), batch.sums(counted).tolist()
    return [
        _ranking(classes.labels, likelihoods, priors, size)
        for likelihoods, size in zip(_likelihoods(classes, batch, counted).T, sizes, strict=True)
    ]


def _likelihoods(classes: Classes, batch: Batch, counted: Array) -> Array:
    """Return the log10 probability of each text's counted tokens, with a row for each class."""
    texts = len(batch.bounds) - 1
    owners = np.repeat(np.arange(texts), np.diff(batch.bounds))
    totals, done = np.zeros((len(classes.labels), texts)), 0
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
