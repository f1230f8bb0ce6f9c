"""Benchmarks of writing, opening and searching KenLM's tries."""

from math import dist
from statistics import fmean

import ngramdb
from benchmarks.scoring import count_tokens
from benchmarks.timing import NGRAMDB, exhaust, time_call, time_command


def with_kenlm(work, corpus, *variants):
    """Build tries with KenLM's programs, and return each one's path and its time with `lmplz`."""
    arpa, found = work.folder / "kenlm.arpa", []
    options = "-o", 3, "-S", "512M", "-T", work.folder, "--arpa", arpa
    lmplz = time_command("lmplz", *options, stdin=work.whole(corpus))
    for number, variant in enumerate(variants):
        path = work.folder / f"{corpus}-{number}.trie"
        command = "build_binary", "-S", "512M", *variant, "trie", arpa, path
        found.append((path, lmplz + time_command(*command)))
    arpa.unlink()
    return found


def export(work, corpus, *options):
    """Export a corpus's store as a trie, and return its path and the run."""
    path = work.folder / "exported.trie"
    command = "export", work.store(corpus), path, "--format", "kenlm-trie", *options
    return path, time_command(*NGRAMDB, *command)


def tries_5m(work, report):
    """Compare the scoring of tries, and our quantising, with KenLM's."""
    if not work.has_kenlm:
        return
    import kenlm

    def token_scores(path):
        model = kenlm.Model(str(path))
        return [score for line in work.lines for score, _, _ in model.full_scores(line)]

    quantised = {bits: ["-q", bits, "-b", bits, "-a", 22] for bits in (8, 4)}
    paths = [path for path, _ in with_kenlm(work, "5M", [], *quantised.values())]
    for title, path in zip(["a trie", "an 8-bit trie"], paths, strict=False):
        lm, peer = ngramdb.load(path), kenlm.Model(str(path))
        lm.perplexity(work.lines)  # load the compiled loops before timing
        ours, theirs = work.medians(
            lambda lm=lm: time_call(lm.perplexity, work.lines, jobs=1),
            lambda peer=peer: time_call(exhaust, map(peer.score, work.lines)),
        )
        measure = f"`perplexity` on {title}, one thread"
        report.speed(
            measure, count_tokens(work.lines), ours, theirs, "KenLM's `score`", at_least=1.5
        )
    exact = token_scores(paths[0])
    for bits, theirs in zip(quantised, paths[1:], strict=True):
        pair = export(work, "5M", "--quantize", bits)[0], theirs
        report.row(f"A trie of {bits} bits", *(p.stat().st_size for p in pair), "KenLM", at_most=1)
        scores = list(map(token_scores, pair))
        report.row("Its perplexity", *(10 ** -fmean(each) for each in scores), "KenLM", at_most=1)
        errors = (dist(each, exact) / len(exact) ** 0.5 for each in scores)
        report.row("Its root mean square error in log10", *errors, "KenLM", at_most=1)


def tries_50m(work, report):
    """Time writing a trie of 50M words against KenLM, and opening it against a probing binary."""
    path, ours = export(work, "50M")
    theirs = with_kenlm(work, "50M", [])[0][1] if work.has_kenlm_programs else None
    report.time("Export 50M words as a trie", ours, theirs, "KenLM's whole build", at_most=1.5)
    report.memory("Its peak memory", ours.megabytes)
    binary = work.binary("50M")
    runs = work.medians(
        lambda: time_call(ngramdb.load, path), lambda: time_call(ngramdb.load, binary)
    )
    report.time("Open that trie", *runs, "a probing binary", unit="ms", at_most=1)
