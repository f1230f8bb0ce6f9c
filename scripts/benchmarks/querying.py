"""Benchmarks of single queries and whole commands, against nltk.lm and KenLM."""

import itertools
import random
import sys
from functools import partial

import ngramdb
from benchmarks.timing import NGRAMDB, exhaust, median, medians, time_call, time_command


def single_calls(work, report):
    """Time a build of the Penn Treebank, and single `prob` calls on it, against nltk.lm."""
    text = work.text("ptb/ptb.train.txt")
    sentences = [line.split() for line in text.read_text("utf-8").splitlines()]
    build = work.ingest("ptb", [text])
    fit = None
    if work.has_nltk:
        from nltk.lm import WittenBellInterpolated
        from nltk.lm.preprocessing import padded_everygram_pipeline

        peer = WittenBellInterpolated(3)
        fit = time_call(peer.fit, *padded_everygram_pipeline(3, sentences))
    report.time("Build the Penn Treebank, order 3", build, fit, "nltk.lm")
    queries = [
        (words[n], words[n - 2 : n])
        for words in random.Random(0).choices(sentences, k=work.scaled(500))
        for n in range(2, len(words))
    ]
    with ngramdb.open(work.path("ptb")) as store:
        lm = store.model()
        runs = work.medians(
            lambda: time_call(exhaust, itertools.starmap(lm.prob, queries)),
            lambda: fit and time_call(exhaust, itertools.starmap(peer.score, queries)),
        )
    rates = [run and len(queries) / run.seconds for run in runs]
    report.row("Single `prob` calls", *rates, "nltk.lm's Witten-Bell", unit="a second")


def starting(work, report):
    """Time whole `prob` commands on a store and on a binary, against importing numpy and click."""
    query = ["house", "--context", "of the"]
    store, binary, floor = medians(
        5 * work.repeats,  # these runs are short, and so they vary more
        partial(time_command, *NGRAMDB, "prob", work.store("5M"), *query),
        partial(time_command, *NGRAMDB, "prob", work.binary("5M"), *query),
        partial(time_command, sys.executable, "-c", "import numpy, click"),
    )
    peer = "importing numpy and click"
    report.time("A whole `prob` command on a store", store, floor, peer, at_most=3.5)
    report.time("A whole `prob` command on a binary", binary, floor, peer, at_most=2)


def query_50m(work, report):
    """Time `prob`, `generate`, `top`, `perplexity` and `predict` on the store of 50M words."""
    store = work.store("50M")
    query = ["house", "--context", "of the"]
    work.delete("tiny")
    with ngramdb.create(work.path("tiny"), tokenizer="whitespace") as tiny_store:
        tiny_store.add(work.lines[:500])
    large, tiny, generate, top = work.medians(
        lambda: time_command(*NGRAMDB, "prob", store, *query),
        lambda: time_command(*NGRAMDB, "prob", work.path("tiny"), *query),
        lambda: time_command(*NGRAMDB, "generate", store, "-n", 200, "--seed", 1),
        lambda: time_command(*NGRAMDB, "top", store),
    )
    report.time("A whole `prob` command", large, tiny, "a tiny store")
    report.time("A whole `generate -n 200`", generate, large, "`prob`", at_most=8)
    report.time("A whole `top`", top, large, "`prob`", at_most=2)
    perplexity = time_command(*NGRAMDB, "perplexity", store, work.heldout)
    report.time("A whole `perplexity` command", perplexity)
    compare_predict(work, report)


def best_by_kenlm(peer, vocabulary, context):
    """Return the best score of any word after a context, by asking KenLM for each word's."""
    import kenlm

    state, spare = kenlm.State(), kenlm.State()
    peer.NullContextWrite(state)
    for word in context:
        peer.BaseScore(state, word, spare)
        state, spare = spare, state
    return max([peer.BaseScore(state, word, spare) for word in vocabulary])


def compare_predict(work, report):
    """Time `predict` on the store of 50M words against a loop over KenLM's vocabulary."""
    chance, contexts = random.Random(0), []
    for words in (line.split() for line in chance.choices(work.lines, k=200)):
        end = chance.randrange(len(words)) + 1
        contexts.append(["<s>", *words[:end]][-2:])
    with ngramdb.open(work.store("50M")) as store:
        lm = store.model()
        peer = work.kenlm_model("50M")
        vocabulary = lm.vocabulary()
        ours = median(time_call(lm.predict, context) for context in contexts)
    theirs = peer and median(time_call(best_by_kenlm, peer, vocabulary, c) for c in contexts[:20])
    report.time("`predict`, top 10", ours, theirs, "a loop over KenLM's vocabulary", unit="ms")
