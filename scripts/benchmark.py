"""Time ngramdb beside KenLM and nltk.lm, in turn, on one corpus.

    python scripts/benchmark.py PART... --heldout FILE [--small FILE] [--plot FILE]

The parts and the held-out file are pre-tokenised text, plain or compressed. The first part is the
small corpus, and all parts together are the large one. KenLM's `lmplz` and `build_binary` come
from PATH; its Python module and nltk are imported. A peer that is missing is named and left out.
"""

import argparse
import importlib.util
import itertools
import os
import platform
import random
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import deque
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from xopen import xopen

import ngramdb

NGRAMDB = [sys.executable, "-m", "ngramdb"]
SECTIONS = ("build", "large", "scoring", "single", "sync")


@dataclass
class Run:
    seconds: float
    megabytes: float = 0.0

    def __add__(self, other):
        return Run(self.seconds + other.seconds, max(self.megabytes, other.megabytes))


def command(*arguments, stdin=None):
    """Run a program, sampling the resident memory of all its processes."""
    with open(stdin, "rb") if stdin else nullcontext() as source, tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = psutil.Popen(list(map(str, arguments)), stdin=source, stdout=log, stderr=log)
        peak, family = 0, [process]
        for tick in itertools.count():
            if process.poll() is not None:
                break
            with suppress(psutil.Error):
                if tick % 50 == 0:  # listing children is slow enough to disturb the timing
                    family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            sys.exit(f"{arguments} failed:\n{log.read().decode(errors='replace')}")
    return Run(seconds, peak / 2**20)


def call(function):
    start = time.perf_counter()
    function()
    return Run(time.perf_counter() - start)


def exhaust(items):
    deque(items, maxlen=0)


class Benchmark:
    def __init__(self, arguments, folder):
        self.folder, self.repeats, self.rows = folder, arguments.repeats, []
        self.parts = [self.plain(path, f"part-{n}") for n, path in enumerate(arguments.parts)]
        self.heldout = self.plain(arguments.heldout, "heldout")
        self.small = self.plain(arguments.small or arguments.parts[0], "small")
        self.lines = [line for line in self.heldout.read_text("utf-8").split("\n") if line.strip()]
        self.has_lmplz = all(map(shutil.which, ("lmplz", "build_binary")))
        self.kenlm, self.nltk = (
            importlib.import_module(name) if importlib.util.find_spec(name) else None
            for name in ("kenlm", "nltk")
        )
        peers = {
            "KenLM's lmplz and build_binary on PATH": self.has_lmplz,
            "the kenlm module": self.kenlm,
            "nltk": self.nltk,
        }
        for peer, found in peers.items():
            if not found:
                print(f"Could not find {peer}; those comparisons are left out.")

    def plain(self, path, name):
        with xopen(path, "rb") as source, open(self.folder / f"{name}.txt", "wb") as copy:
            shutil.copyfileobj(source, copy)
        return self.folder / f"{name}.txt"

    def medians(self, *jobs):
        """The jobs take turns, so that a slow spell of the machine hits them all."""
        rounds = [[job() for job in jobs] for _ in range(self.repeats)]
        return [
            runs[0]
            and Run(statistics.median(r.seconds for r in runs), max(r.megabytes for r in runs))
            for runs in zip(*rounds, strict=True)
        ]

    def report(self, measure, ours, theirs, peer, unit="s"):
        if isinstance(ours, Run):
            peak, ours, theirs = ours.megabytes, ours.seconds, theirs and theirs.seconds
        else:
            peak = 0
        self.rows.append({"measure": measure, "ours": ours, "theirs": theirs, "peer": peer})
        versus = f"{theirs:.4g} {unit}, {peer} | {ours / theirs:.3g}" if theirs else " | "
        memory = f"{peak:.0f} MB" if peak else ""
        print(f"| {measure} | {ours:.4g} {unit} | {versus} | {memory} |", flush=True)

    def fresh(self, name):
        for file in self.folder.glob(f"{name}.db*"):
            file.unlink()
        return self.folder / f"{name}.db"

    def ingest(self, name, paths, order, tokenizer="whitespace"):
        options = ["--order", order, "--tokenizer", tokenizer]
        return command(*NGRAMDB, "ingest", self.fresh(name), *paths, *options)

    def lmplz(self, name, text, order):
        if not self.has_lmplz:
            return None
        arpa, binary = self.folder / "kenlm.arpa", self.folder / f"{name}.bin"
        options = ["-o", order, "-S", "512M", "-T", self.folder, "--arpa", arpa]
        return command("lmplz", *options, stdin=text) + command("build_binary", arpa, binary)

    def peer_model(self, name):
        binary = self.folder / f"{name}.bin"
        return self.kenlm.Model(str(binary)) if self.kenlm and binary.exists() else None

    def compare_build(self, title, name, paths, text, order):
        ours, words, theirs = self.medians(
            lambda: self.ingest(name, paths, order),
            lambda: self.ingest("words", paths, order, "words"),
            lambda: self.lmplz(name, text, order),
        )
        self.report(f"Build {title}, order {order}", ours, theirs, "KenLM")
        self.report("The same with `words`", words, ours, "`whitespace`")
        files = [self.folder / f"{name}.{extension}" for extension in ("db", "bin")]
        sizes = [file.stat().st_size / 1e6 if file.exists() else None for file in files]
        self.report("Its file", *sizes, "KenLM", "MB")
        self.check_perplexity(name)
        return ours, theirs

    def check_perplexity(self, name):
        if peer := self.peer_model(name):
            with ngramdb.open(self.folder / f"{name}.db") as store:
                ours = store.model().perplexity(self.heldout)
            total = sum(score for line in self.lines for score, _, _ in peer.full_scores(line))
            theirs = 10 ** (-total / ours.tokens)
            print(f"| Its perplexity | {ours.perplexity:.4f} | {theirs:.4f}, KenLM | | |")
            if abs(ours.perplexity / theirs - 1) > 1e-4:
                sys.exit("The perplexities disagree.")

    def build(self):
        for order in 3, 5:
            self.compare_build("one part", f"one-{order}", self.parts[:1], self.parts[0], order)

    def large(self):
        text, store = self.folder / "all.txt", self.folder / "all.db"
        with open(text, "wb") as whole:
            for part in self.parts:
                whole.write(part.read_bytes())
        ours, rebuild = self.compare_build("all parts", "all", self.parts, text, 3)
        (one,) = self.medians(lambda: self.ingest("words", self.parts[:1], 3))
        self.report("All parts against one", Run(ours.seconds), one, "one part")

        remove, add = self.medians(
            lambda: command(*NGRAMDB, "remove", store, self.parts[-1]),
            lambda: command(*NGRAMDB, "ingest", store, self.parts[-1]),
        )
        self.report("Add the last part to the rest", add, rebuild, "KenLM's rebuild")
        self.report("Remove it", remove, rebuild, "KenLM's rebuild")
        extra, sizes = self.folder / "extra.txt", [len(line.split()) for line in self.lines]
        count = sum(total <= 10_000 for total in itertools.accumulate(sizes)) + 1
        extra.write_text("\n".join(self.lines[:count]), "utf-8")
        add, remove = self.medians(
            lambda: command(*NGRAMDB, "ingest", store, extra),
            lambda: command(*NGRAMDB, "remove", store, extra),
        )
        self.report("Add 10,000 words", add, rebuild, "KenLM's rebuild")
        self.report("Remove them", remove, rebuild, "KenLM's rebuild")

        self.ingest("tiny", [extra], 3)
        query = ["house", "--context", "of the"]
        big, tiny = self.medians(
            lambda: command(*NGRAMDB, "prob", store, *query),
            lambda: command(*NGRAMDB, "prob", self.folder / "tiny.db", *query),
        )
        self.report("A whole `prob` command", big, tiny, "a tiny store")
        self.report(
            "A whole `perplexity` command",
            command(*NGRAMDB, "perplexity", store, self.heldout),
            None,
            "",
        )
        self.report(
            "A whole ARPA `export`",
            command(*NGRAMDB, "export", store, self.folder / "kenlm.arpa"),
            None,
            "",
        )
        self.predict(ngramdb.open(store).model(), self.peer_model("all"))

    def predict(self, lm, peer):
        chance, contexts = random.Random(0), []
        for words in (line.split() for line in chance.choices(self.lines, k=200)):
            end = chance.randrange(len(words)) + 1
            contexts.append(["<s>", *words[:end]][-2:])
        vocabulary = lm.vocabulary()

        def loop(context):
            state, spare = self.kenlm.State(), self.kenlm.State()
            peer.NullContextWrite(state)
            for word in context:
                peer.BaseScore(state, word, spare)
                state, spare = spare, state
            return max([peer.BaseScore(state, word, spare) for word in vocabulary])

        def median(function, contexts):
            return 1e3 * statistics.median(call(lambda c=c: function(c)).seconds for c in contexts)

        theirs = peer and median(loop, contexts[:20])
        self.report("`predict`, top 10", median(lm.predict, contexts), theirs, "a kenlm loop", "ms")

    def scoring(self):
        if not (self.folder / "one-3.db").exists():
            self.ingest("one-3", self.parts[:1], 3)
            self.lmplz("one-3", self.parts[0], 3)
        store, peer = ngramdb.open(self.folder / "one-3.db"), self.peer_model("one-3")
        live, preloaded = store.model(), store.model(preload=True)
        runs = self.medians(
            lambda: call(lambda: exhaust(live.score_many(self.lines))),
            lambda: peer and call(lambda: [exhaust(peer.full_scores(line)) for line in self.lines]),
            lambda: call(lambda: exhaust(preloaded.score_many(self.lines))),
            lambda: peer and call(lambda: exhaust(map(peer.score, self.lines))),
            lambda: call(lambda: store.model(preload=True)),
        )
        tokens = sum(len(line.split()) + 1 for line in self.lines)
        rates = [run and tokens / run.seconds / 1e6 for run in runs]
        self.report("Bulk scoring from disk", *rates[:2], "`full_scores`", "M tokens/s")
        self.report("Bulk scoring, preloaded", *rates[2:4], "`score`", "M tokens/s")
        self.report("Preloading", runs[4], None, "")

    def single(self):
        sentences = [line.split() for line in self.small.read_text("utf-8").splitlines()]
        build, peer = self.ingest("small", [self.small], 3), None
        if self.nltk:
            from nltk.lm import WittenBellInterpolated
            from nltk.lm.preprocessing import padded_everygram_pipeline

            peer = WittenBellInterpolated(3)
        fit = peer is not None and call(lambda: peer.fit(*padded_everygram_pipeline(3, sentences)))
        self.report("Build the small corpus, order 3", build, fit, "nltk.lm")
        lm = ngramdb.open(self.folder / "small.db").model()
        queries = [
            (words[n], words[n - 2 : n])
            for words in random.Random(0).choices(sentences, k=500)
            for n in range(2, len(words))
        ]
        runs = self.medians(
            lambda: call(lambda: exhaust(itertools.starmap(lm.prob, queries))),
            lambda: fit and call(lambda: exhaust(itertools.starmap(peer.score, queries))),
        )
        rates = [run and len(queries) / run.seconds / 1e3 for run in runs]
        self.report("Single `prob` calls", *rates, "nltk.lm's Witten-Bell", "k/s")

    def sync(self):
        folder = self.folder / "files"
        folder.mkdir()
        lines = itertools.cycle(self.lines)
        for n in range(10_000):
            (folder / f"{n}.txt").write_text("\n".join(itertools.islice(lines, 5)), "utf-8")
        self.ingest("sync", [folder], 3)
        store = self.folder / "sync.db"
        ours, reading = self.medians(
            lambda: command(*NGRAMDB, "ingest", store, folder, "--sync"),
            lambda: command(sys.executable, "-c", READ_AND_TOKENIZE, store, folder),
        )
        self.report("`--sync` of 10,000 unchanged files", ours, reading, "tokenising them")

    def plot(self, path):
        from matplotlib.figure import Figure

        rows = [r for r in self.rows if r["theirs"] and r["measure"].startswith(("Build", "Add"))]
        rows = [row for row in rows if row["peer"].startswith("KenLM")]
        ratios = [row["ours"] / row["theirs"] for row in rows]
        for row in self.rows:
            if row["theirs"] and row["measure"].startswith("Bulk"):
                rows.append(row)
                ratios.append(row["theirs"] / row["ours"])
        figure = Figure(figsize=(8, 3.4), layout="constrained")
        axes = figure.subplots()
        colours = ["tab:green" if ratio < 1 else "tab:orange" for ratio in ratios]
        bars = axes.barh([row["measure"] for row in rows], ratios, color=colours)
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.axvline(1, color="black", linewidth=1)
        axes.invert_yaxis()
        axes.margins(x=0.1)
        axes.set_xlabel("ngramdb's time divided by KenLM's (below 1, ngramdb is faster)")
        figure.savefig(path, dpi=100)


READ_AND_TOKENIZE = """
import sys, ngramdb
from pathlib import Path
store = ngramdb.open(sys.argv[1])
for file in Path(sys.argv[2]).iterdir():
    store.tokenize(file.read_text("utf-8"))
"""


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", metavar="PART")
    parser.add_argument("--heldout", required=True)
    parser.add_argument("--small", help="the corpus for nltk.lm; by default the first part")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--plot", help="draw the comparison with KenLM in this file")
    arguments = parser.parse_args()
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}; medians of {arguments.repeats}"
    )
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(arguments, Path(folder))
        print("\n| Measure | ngramdb | Beside | Ratio | Peak memory |\n|---|---|---|---|---|")
        for section in arguments.only:
            getattr(benchmark, section)()
        if arguments.plot:
            benchmark.plot(arguments.plot)


if __name__ == "__main__":
    main()
