"""Benchmarks of scoring in bulk and a word at a time, against KenLM."""

import subprocess
import sys
from contextlib import ExitStack
from importlib import import_module

import psutil

import ngramdb
from benchmarks.timing import NGRAMDB, exhaust, time_call, time_command
from ngramdb.compat import kenlm as stand_in

SCORE_AND_WAIT = """
import sys, ngramdb
from pathlib import Path
lm = ngramdb.load(sys.argv[1])
print(lm.perplexity(Path(sys.argv[2])).tokens, flush=True)
sys.stdin.read()
"""


def count_tokens(lines):
    """Return the number of words in the lines, plus one for the end of each line."""
    return sum(len(line.split()) + 1 for line in lines)


def score_5m(work, report):
    """Run every scoring benchmark on the models of 5M words."""
    shared_memory(work, report)
    compare_binaries(work, report)
    compare_preloading(work, report)
    compare_stores(work, report)
    compare_word_by_word(work, report)


def shared_memory(work, report):
    """Report how much memory two processes save by mapping the same binary. Linux only.

    A page that both share counts in full as resident (RSS), and by half as proportional (PSS).
    """
    if not psutil.LINUX:
        return
    binary, pipe = work.binary("5M"), subprocess.PIPE
    arguments = [sys.executable, "-c", SCORE_AND_WAIT, binary, work.heldout]
    with ExitStack() as stack:
        pair = [stack.enter_context(psutil.Popen(arguments, stdin=pipe, stdout=pipe)) for _ in "ab"]
        for process in pair:
            process.stdout.readline()
        maps = [area for one in pair for area in one.memory_maps() if area.path == str(binary)]
    together = sum(area.pss for area in maps)
    apart = sum(area.rss for area in maps)
    measure = "A binary's memory in two processes"
    report.row(measure, together / 2**20, apart / 2**20, "unshared", unit="MB", at_most=0.55)


def time_binary(work, order):
    """Time KenLM's `score`, then `perplexity` on one thread and on two, and return the runs."""
    lm = ngramdb.load(work.binary("5M", order))
    peer = work.kenlm_model("5M", order)
    lm.perplexity(work.lines)  # load the compiled loops before timing
    return work.medians(
        lambda: peer and time_call(exhaust, map(peer.score, work.lines)),
        lambda: time_call(lm.perplexity, work.lines, jobs=1),
        lambda: time_call(lm.perplexity, work.lines, jobs=2),
    )


def compare_binaries(work, report):
    """Report the speed of `perplexity` on binaries against KenLM."""
    tokens = count_tokens(work.lines)
    peer = "KenLM's `score`"
    for order, target in (3, 2), (5, 1.7):
        theirs, one, two = time_binary(work, order)
        title = f"`perplexity` on a binary, order {order}"
        report.speed(f"{title}, one thread", tokens, one, theirs, peer, at_least=target)
        report.speed(f"{title}, two threads", tokens, two, theirs, peer, at_least=3.3)


def time_on_new_handle(path, job):
    """Time a job on a newly opened store, which has no copy of its model in memory yet."""
    with ngramdb.open(path) as store:
        return time_call(job, store)


def compare_preloading(work, report):
    """Time preloading a store against the kenlm module's loading of the same model as ARPA."""
    arpa = work.folder / "exported.arpa"
    time_command(*NGRAMDB, "export", work.store("5M"), arpa)
    ours, theirs = work.medians(
        lambda: time_on_new_handle(work.store("5M"), lambda store: store.model(preload=True)),
        lambda: work.has_kenlm and time_call(import_module("kenlm").Model, str(arpa)),
    )
    arpa.unlink()
    report.time("Preloading", ours, theirs, "KenLM loading the ARPA file", at_most=1.5)


def compare_stores(work, report):
    """Report the speed of scoring with a store, preloaded and on disk, against KenLM."""
    lines, path = work.lines, work.store("5M")
    peer = work.kenlm_model("5M")
    tokens = count_tokens(work.lines)
    with ngramdb.open(path) as store:
        preloaded = store.model(preload=True)
        preloaded.perplexity(lines)
        score, total, each = work.medians(
            lambda: peer and time_call(exhaust, map(peer.score, lines)),
            lambda: time_call(preloaded.perplexity, lines),
            lambda: time_call(lambda: exhaust(preloaded.score_many(lines))),
        )
    for method, run in ("perplexity", total), ("score_many", each):
        title = f"`{method}` on a preloaded store"
        report.speed(title, tokens, run, score, "KenLM's `score`", at_least=1.5)
    full_scores, total, each = work.medians(
        lambda: peer and time_call(lambda: [exhaust(peer.full_scores(line)) for line in lines]),
        lambda: time_on_new_handle(path, lambda store: store.model().perplexity(lines)),
        lambda: time_on_new_handle(path, lambda store: exhaust(store.model().score_many(lines))),
    )
    for method, run in ("perplexity", total), ("score_many", each):
        title = f"`{method}` on a store on disk"
        report.speed(title, tokens, run, full_scores, "KenLM's `full_scores`", at_least=0.6)


def score_word_by_word(module, model, sentences):
    """Score each word with `BaseScore`, passing states along as a decoder does."""
    state, spare = module.State(), module.State()
    for words in sentences:
        model.BeginSentenceWrite(state)
        for word in words:
            model.BaseScore(state, word, spare)
            state, spare = spare, state


def compare_word_by_word(work, report):
    """Time `BaseScore` in `ngramdb.compat.kenlm` against the real module's."""
    sentences = [line.split() for line in work.lines[:10_000]]
    model = stand_in.Model(str(work.binary("5M")))
    peer = work.kenlm_model("5M")
    runs = work.medians(
        lambda: time_call(score_word_by_word, stand_in, model, sentences),
        lambda: peer and time_call(score_word_by_word, sys.modules["kenlm"], peer, sentences),
    )
    each = [run and 1e6 * run.seconds / sum(map(len, sentences)) for run in runs]
    report.row("The stand-in's `BaseScore` on a binary", *each, "KenLM's", unit="µs", at_most=6)


def score_50m(work, report):
    """Time whole `perplexity` commands over 50M words against KenLM's `query`."""
    text = work.whole("50M")
    with open(text, "rb") as lines:
        tokens = count_tokens(lines)

    def compare(title, model, binary, target):
        query = "query", "-v", "summary", binary
        ours, theirs = work.medians(
            lambda: time_command(*NGRAMDB, "perplexity", model, text),
            lambda: work.has_kenlm_programs and time_command(*query, stdin=text),
        )
        title = f"A whole `perplexity` of 50M words, on {title}"
        report.speed(title, tokens, ours, theirs, "KenLM's `query`", at_least=target)
        return ours

    compare("a 50M-word binary", work.binary("50M"), work.binary("50M"), 2)
    compare("a 5M-word store", work.store("5M"), work.binary("5M"), 2)
    large = compare("a 50M-word store", work.store("50M"), work.binary("50M"), 1)
    report.memory("Its peak memory", large.megabytes)
    preloading = "score", work.store("50M"), "of the house", "--preload"
    report.time("`--preload` of that store", preloaded := time_command(*NGRAMDB, *preloading))
    report.memory("The preloaded store's peak memory", preloaded.megabytes, 600)
