"""Classifying texts, with one model for each label."""

import math
from collections import Counter

import pytest
from helpers import build, cli, cli_json, new_path, sentences, write
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from reference import Reference

import ngramdb


@given(sentences, sentences, sentences, st.sampled_from(["kneser-ney", "good-turing", "laplace"]))
def test_posteriors_agree_with_the_reference(first, second, test, smoothing):
    store = ngramdb.open_or_create(new_path(), order=2)
    classes = {"x": first, "y": second}
    for label, texts in classes.items():
        store.add(texts, model=label)
    pooled = Counter(word for words in first + second for word in [*words, "</s>"])
    size = len(pooled.keys() | {"<unk>"})
    words = [*test[0], "zz"]
    joint, means = {}, {}
    for label, texts in classes.items():
        reference = Reference(texts, 2, pooled, lambda w: (pooled[w] + 1) / (pooled.total() + size))
        pairs = zip([*words, "</s>"], reference.log10_probs(smoothing, words), strict=True)
        logs = [log for word, log in pairs if pooled[word]]
        joint[label] = len(texts) * 10 ** sum(logs)
        means[label] = sum(logs) / len(logs)
    result = store.classify(words, smoothing=smoothing)
    assert joint[result.label] == approx(max(joint.values()), abs=0)
    for score in result.scores:
        assert score.posterior == approx(joint[score.label] / sum(joint.values()))
        assert score.mean_log10_prob == approx(means[score.label])


@pytest.fixture
def topics():
    """Return a store, `t.db`, with three documents of "sport" and one of "politics"."""
    write(
        "t.csv", "text,topic\ngoal kick,sport\ngoal net,sport\nnet run,sport\nvote law,politics\n"
    )
    assert "sport\t3" in cli("ingest", "t.db", "t.csv", "--label-column", "topic")
    return ngramdb.open("t.db")


def test_the_documents_prior_weights_each_label_by_its_documents(topics):
    by_size, uniform = (
        {s.label: s.posterior for s in topics.classify("net law", prior=prior).scores}
        for prior in ("documents", "uniform")
    )
    odds = [posteriors["sport"] / posteriors["politics"] for posteriors in (by_size, uniform)]
    assert odds[0] == approx(3 * odds[1])


def test_labelled_input_gives_accuracy_confusion_precision_and_recall(topics):
    write("test.csv", "text,topic\ngoal,sport\nvote,sport\nlaw,politics\n,sport\ngoal,art\n")
    (report,) = cli_json("classify", "t.db", "-i", "test.csv", "--label-column", "topic")
    assert (report["accuracy"], report["total"]) == (0.5, 4)
    assert report["confusion"]["sport"] == {"art": 0, "politics": 1, "sport": 1}
    figures = {c["label"]: (c["precision"], c["recall"]) for c in report["classes"]}
    assert figures == {"art": (None, 0), "politics": (0.5, 1), "sport": (0.5, 0.5)}


def test_a_file_is_one_document(topics):
    write("a.txt", "goal\nkick\n")
    write("b.txt", "vote")
    assert cli("classify", "t.db", "-i", "a.txt", "-i", "b.txt").count("\n") == 3
    assert [c.label for c in topics.classify_many(ngramdb.read(["a.txt", "b.txt"]))] == [
        "sport",
        "politics",
    ]


def test_rows_keep_their_ids(topics):
    rows = cli_json("classify", "t.db", "-i", write("x.csv", "id,text\n7,law\n"), "--keep", "id")
    assert [(row["id"], row["label"]) for row in rows] == [("7", "politics")]


def test_a_text_without_evidence_gets_no_label_and_a_lone_model_is_refused(topics):
    assert cli_json("classify", "t.db", "")[0]["label"] is None
    assert math.fsum(s.posterior for s in topics.classify("never seen").scores) == approx(1)
    assert topics.classify("goal law", smoothing="mle").label is None
    assert "two or more models" in cli("classify", build(["a"]).path, "a", code=1)
