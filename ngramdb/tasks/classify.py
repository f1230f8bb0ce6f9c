"""Choosing the model that explains a document best."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from ngramdb.arrays import distinct
from ngramdb.errors import InputError, ModelError
from ngramdb.results import Accuracy, Classification, ClassReport, ClassScore
from ngramdb.storage.lookup import Lookup
from ngramdb.symbols import STOP_ID
from ngramdb.tasks.choice import Choice
from ngramdb.tasks.evaluate import Batch, all_windows, log10s
from ngramdb.tasks.scorer import OOV, Scorer
from ngramdb.text.files import few
from ngramdb.text.tokenizers import Text

log = logging.getLogger("ngramdb")

PRIORS = ("documents", "uniform")
NO_LABEL = ""  # in a confusion matrix, where no class could be chosen


def classify_batch(
    lookup: Lookup, choice: Choice, texts: Sequence[Text], prior: str
) -> list[Classification]:
    if (classes := sum(model.tokens > 0 for model in lookup.models.values())) < 2:
        raise ModelError(
            f"classifying takes two or more models with text, and the store has {classes}; "
            "ingest with --label-from or --label-column, or with -m for each class"
        )
    scorer = Scorer.of(lookup, choice)
    batch = Batch.of(scorer, texts)
    tokens, inverse = np.unique(np.abs(batch.ids), return_inverse=True)
    seen = (lookup.unigrams(scorer.model_ids, tokens) > 0) | (tokens == STOP_ID)
    counted = seen[inverse] & (batch.ids != OOV)
    owners = np.repeat(np.arange(len(texts)), np.diff(batch.bounds))
    totals, done = np.zeros((len(scorer.components), len(texts))), 0
    for windows, _ in all_windows([batch.ids], scorer.order):
        places = done + np.flatnonzero(counted[done : done + windows.shape[1]])
        ngrams, inverse = distinct(windows.take(places - done, axis=1))
        base = scorer.base(ngrams[-1])
        for row, component in zip(totals, scorer.components, strict=True):
            logs = log10s(component.estimator.probability(scorer.levels(component, ngrams), base))
            row += np.bincount(owners[places], logs.take(inverse), len(texts))
        done += windows.shape[1]

    models = [component.model for component in scorer.components]
    shares = np.array([1 if prior == "uniform" else model.documents for model in models])
    results = []
    for likelihoods, size in zip(totals.T, batch.sums(counted).tolist(), strict=True):
        joint = likelihoods + log10s(shares / shares.sum())
        decided = size and np.isfinite(joint.max())
        odds = 10 ** (joint - joint.max()) if decided else np.zeros(len(joint))
        figures = np.stack([likelihoods / (size or 1), odds / (odds.sum() or 1)], axis=1).tolist()
        ranking = np.argsort(-joint, kind="stable").tolist() if size else []
        scores = [ClassScore(models[place].name, *figures[place]) for place in ranking]
        results.append(Classification(scores[0].label if decided else None, scores))
    return results


def accuracy(outcomes: Iterable[tuple[str, Classification]]) -> Accuracy:
    """Sum up true labels beside their classifications. Blank documents are left out."""
    pairs: Counter[tuple[str, str]] = Counter()
    scores: list[ClassScore] = []
    for true, result in outcomes:
        if result.scores:
            pairs[true, result.label or NO_LABEL] += 1
            scores = result.scores
    if strangers := sorted({true for true, _ in pairs} - {score.label for score in scores}):
        log.warning("no model has these labels, so they count as mistakes: %s", few(strangers))
    if not pairs:
        raise InputError("found no labelled documents; check --label-column or --label-from")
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
