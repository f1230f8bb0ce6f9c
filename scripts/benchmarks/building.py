"""Benchmarks of building stores and writing ARPA, against KenLM and an earlier release."""

import sys
from collections import Counter

import ngramdb
from benchmarks.timing import NGRAMDB, median, time_command

COPIES = 10
COMMON_WORDS = 10_000  # these keep their names in every copy of the corpus


def build_5m(work, report):
    """Time builds of 5M words at orders 3 and 5, one with the `words` tokenizer, and an export."""
    ours = compare_builds(work, report, "5M", 3, work.repeats)
    words = work.ingest("scratch", work.parts("5M"), tokenizer="words")
    report.time("The same with `words`", words, ours, "`whitespace`")
    compare_export(work, report, "5M")
    compare_builds(work, report, "5M", 5, repeats=1)
    work.delete("scratch")


def build_rows(work, report):
    """Time a build of 5M words from JSON Lines rows with two fields, against plain text."""
    rows, plain = work.medians(
        lambda: work.ingest("scratch", [work.rows("5M")], "--keep", "id", "--keep", "year"),
        lambda: work.ingest("scratch", work.parts("5M")),
    )
    work.delete("scratch")
    report.time("Build 5M words of rows with two fields", rows, plain, "plain text", at_most=1.4)


def build_50m(work, report):
    """Time a trigram build of 50M words."""
    compare_builds(work, report, "50M", 3, work.repeats)


def compare_builds(work, report, corpus, order, repeats):
    """Report a build's time, size and perplexity against KenLM's, and return ngramdb's run.

    At order 3 the time has targets, and is also compared with the earlier release's.
    """

    def with_release():
        return work.ingest("scratch", work.parts(corpus), program=[work.release])

    has_targets = order == 3
    rounds = [
        (
            work.build(corpus, order),
            work.build_with_kenlm(corpus, order)[1],
            with_release() if work.release and has_targets else None,
        )
        for _ in range(repeats)
    ]
    work.delete("scratch")
    ours, kenlm, release = map(median, zip(*rounds, strict=True))
    title = f"Build {corpus} words, order {order}"
    report.time(title, ours, kenlm, "KenLM", at_most=0.65 if has_targets else None)
    if has_targets:
        report.time(title, ours, release, "the release")
    size = work.store(corpus, order).stat().st_size / 1e6
    binary_size = kenlm and work.binary(corpus, order).stat().st_size / 1e6
    report.row("Its file", size, binary_size, "KenLM", unit="MB")
    check_perplexity(work, report, corpus, order)
    return ours


def check_perplexity(work, report, corpus, order):
    """Print the store's held-out perplexity and KenLM's, and exit if they disagree."""
    if not (peer := work.kenlm_model(corpus, order)):
        return
    with ngramdb.open(work.store(corpus, order)) as store:
        ours = store.model().perplexity(work.heldout)
    total = sum(score for line in work.lines for score, _, _ in peer.full_scores(line))
    theirs = 10 ** (-total / ours.tokens)
    report.cells("Its perplexity", f"{ours.perplexity:.4f}", f"{theirs:.4f}, KenLM", "", "", "")
    if abs(ours.perplexity / theirs - 1) > 1e-4:
        sys.exit("The perplexities disagree.")


def compare_export(work, report, corpus):
    """Time the export of a corpus's store as ARPA against `lmplz` on the corpus."""
    ours = time_export(work, corpus, "exported.arpa")
    lmplz, _ = work.kenlm_times(corpus)
    target = 0.6 if corpus == "50M" else None
    report.time(f"Export {corpus} words as ARPA", ours, lmplz, "KenLM's `lmplz`", at_most=target)


def time_export(work, corpus, name):
    with work.scratch_folder() as folder:
        return time_command(*NGRAMDB, "export", work.store(corpus), f"{folder}/{name}")


def export_50m(work, report):
    """Time the exports of the 50M-word store, against `lmplz` and against its own build."""
    compare_export(work, report, "50M")
    counts, build = time_export(work, "50M", "exported.counts"), work.build_time("50M")
    report.time("Export the counts of 50M words", counts, build, "their build", at_most=0.8)


def build_500m(work, report):
    """Report the time and memory of building 500M words, and of using that store."""
    store, budget = work.path("huge"), ("--memory", "512M")
    huge = work.ingest("huge", renamed_copies(work), *budget)
    report.time("Build 500M words, order 3", huge)
    per_copy, large = huge.seconds / COPIES, work.build_time("50M")
    report.row("Its time for each 50M words", per_copy, large.seconds, "the 50M build", unit="s")
    report.memory("Its peak memory", huge.megabytes)
    report.row("Its file", store.stat().st_size / 1e6, unit="MB")
    jobs = {
        "`perplexity` of 50M words with it": ("perplexity", store, work.whole("50M"), *budget),
        "`generate -n 200` with it": ("generate", store, "-n", 200, "--seed", 1),
        "Add 5M words to it": ("ingest", store, work.parts("5M")[0], *budget),
    }
    for title, arguments in jobs.items():
        run = time_command(*NGRAMDB, *arguments)
        report.time(title, run)
        report.memory(f"{title}: peak memory", run.megabytes)
    work.delete("huge")


def renamed_copies(work):
    """Write COPIES copies of the 50M words, and return their paths.

    Rarer words are renamed in each copy, so that its n-grams are new.
    """
    counts = Counter()
    for part in work.parts("50M"):
        counts.update(part.read_bytes().split())
    common = {word: word for word, _ in counts.most_common(work.scaled(COMMON_WORDS))}

    def copy(number):
        names = {word: b"%s_%d" % (word, number) for word in counts} | common

        def write(path):
            with open(work.whole("50M"), "rb") as lines, open(path, "wb") as out:
                out.writelines(b" ".join(map(names.get, line.split())) + b"\n" for line in lines)

        return work.file(f"copy-{number}.txt", write)

    return [copy(number) for number in range(COPIES)]
