"""`NgramClassifier` as a scikit-learn estimator."""

import os
import pickle
from pathlib import Path

import numpy as np
import pandas
import pytest
from helpers import posix_only
from pytest import approx
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import ngramdb
from ngramdb.compat.sklearn import NgramClassifier

TEXTS = [f"{kind} number {n}" for n in range(6) for kind in ("red fox", "blue sea", "old oak")]


@pytest.mark.parametrize("labels", [["fox", "sea", "oak"], [10, 2, 0]])
def test_the_classifier_works_in_pipelines_grid_searches_and_pickles(labels):
    y = labels * 6
    pipeline = make_pipeline(FunctionTransformer(np.char.upper), NgramClassifier())
    assert cross_val_score(pipeline, TEXTS, y, cv=2, n_jobs=2).tolist() == [1, 1]
    search = GridSearchCV(NgramClassifier(), {"order": np.arange(1, 3)}, cv=2, n_jobs=2)
    search.fit(TEXTS, y)
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    del search
    assert copy.predict(["an oak", "a fox"]).tolist() == [labels[2], labels[0]]
    assert copy.classes_.tolist() == sorted(labels)
    assert copy.predict_proba(["sea", ""]).sum(axis=1) == approx([1, 1])
    with pytest.raises(NotFittedError):
        clone(copy).predict(["a"])


def test_partial_fit_equals_fit():
    y = [0, 1, 2] * 6
    parts = NgramClassifier()
    parts.partial_fit(TEXTS[:1], y[:1], classes=[0, 1])
    assert parts.predict_proba(["sea"]).tolist() == [[1, 0]]
    parts.partial_fit(TEXTS[1:], y[1:])
    assert parts.predict_proba(TEXTS) == approx(
        NgramClassifier().fit(TEXTS, y).predict_proba(TEXTS)
    )


def test_refitting_replaces_its_own_store_but_refuses_any_other(store):
    classifier = NgramClassifier(path="c.db").fit(["a", "b"], ["x", "y"])
    clone(classifier).fit(TEXTS, ["fox", "sea", "oak"] * 6)
    assert [model.name for model in ngramdb.open("c.db").info().models] == ["fox", "oak", "sea"]
    with pytest.raises(ValueError, match="didn't add"):
        NgramClassifier(order=3, lowercase=False, path="s.db").fit(["a", "b"], [0, 1])


def test_classifiers_with_one_path_do_not_spoil_each_other():
    first = NgramClassifier(path="c.db").fit(TEXTS, [0, 1, 2] * 6)
    before, pickled = first.predict_proba(TEXTS).tolist(), pickle.dumps(first)
    clone(first).fit(TEXTS, [2, 0, 1] * 6)
    assert first.predict_proba(TEXTS).tolist() == before
    assert pickle.loads(pickled).predict_proba(TEXTS).tolist() == before
    first.partial_fit(["new moon"], [3])
    assert first.store_.classify("red fox").label == "0"


def test_a_parallel_grid_search_with_a_path_gives_the_scores_of_one_without():
    grid, y = {"smoothing": ["laplace", "kneser-ney"]}, [0, 1, 2] * 6
    searches = [
        GridSearchCV(NgramClassifier(path=path), grid, cv=2, n_jobs=2, scoring="neg_log_loss")
        for path in (None, Path("c.db").resolve())
    ]
    plain, shared = (each.fit(TEXTS, y).cv_results_["mean_test_score"] for each in searches)
    assert shared.tolist() == plain.tolist()


@pytest.mark.parametrize("path", [None, "c.db"])
@pytest.mark.parametrize("texts", [["a"], ["a", None], ["a", "\udc80"]])
def test_a_failed_refit_keeps_the_old_model(path, texts):
    classifier = NgramClassifier(path=path).fit(["red fox", "blue sea"], ["x", "y"])
    with pytest.raises(ngramdb.NgramDBError):
        classifier.fit(texts, [0, 1])
    assert classifier.predict(["sea"]).tolist() == ["y"]
    assert classifier.store_.classify("sea").label == "y"


def test_the_temporary_store_goes_with_its_classifier():
    classifier = NgramClassifier().fit(["a", "b"], [0, 1])
    classifier.predict(["a"])
    folder = Path(classifier.store_.path).parent
    del classifier
    assert not folder.exists()


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_that_drops_a_classifier_leaves_its_parents_store():
    classifier = NgramClassifier().fit(["a", "b"], [0, 1])
    if not (child := os.fork()):
        del classifier
        os._exit(0)
    os.waitpid(child, 0)
    assert classifier.predict(["b"]) == [1] and Path(classifier.store_.path).exists()


def test_accuracy_on_bbc_articles_equals_the_stores(bbc):
    train = [(text, label) for n, label, text in bbc if n % 5]
    test = [(text, label) for n, label, text in bbc if not n % 5]
    classifier = NgramClassifier().fit(*zip(*train, strict=True))
    assert (
        classifier.score(*zip(*test, strict=True))
        == classifier.store_.accuracy(test).accuracy
        == approx(0.9765, abs=1e-4)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize(
    "y",
    [
        np.array([[1], [2]]),
        [["a"], ["b"]],
        pandas.DataFrame({"label": ["a", "b"]}),
        pandas.Series(["a", "b"], dtype="category"),
        pandas.Series([1, 2], dtype="Int64"),
        [1, 2.0],
        [1, "b"],
        [True, False],
        [1, float("nan")],
        [1, float("inf")],
        pandas.Series(["a", None]),
        [0.5, 1.5],
        [[1, 0], [0, 1]],
        None,
    ],
    ids=str,
)
def test_labels_are_taken_or_refused_as_by_naive_bayes(y):
    try:
        expected = MultinomialNB().fit(np.eye(2), y).predict(np.eye(2))
    except ValueError:
        with pytest.raises(ValueError):
            NgramClassifier().fit(TEXTS[:2], y)
    else:
        found = NgramClassifier().fit(TEXTS[:2], y).predict(TEXTS[:2])
        assert found.tolist() == expected.tolist() and found.dtype.kind == expected.dtype.kind


@pytest.mark.parametrize(("first", "later"), [([1, 2], [2.0, 3.0]), ([1.0, 2.0], [2, 3])])
def test_a_label_is_one_class_as_an_integer_and_as_a_float(first, later):
    classifier = NgramClassifier().fit(TEXTS[:2], first).partial_fit(TEXTS[1:3], later)
    assert classifier.predict(TEXTS[:3]).tolist() == classifier.classes_.tolist() == [1, 2, 3]
