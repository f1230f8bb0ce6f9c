"""Measure the keystrokes that `suggest` saves, and its speed beside a growing personal model.

python scripts/suggestions.py STORE HELDOUT.txt BBC.tar.xz

The store, which is copied first, is for the timings. Keystrokes are counted on the BBC's news.
"""

import argparse
import bisect
import heapq
import http.client
import random
import re
import statistics
import tarfile
import tempfile
import time
from collections import Counter
from functools import cache, partial
from pathlib import Path

from serving import HEADERS, post, served

import ngramdb

TYPED_LINES = 60
ROUNDS = 300
CHOICE = {"mix": {"default": 0.8, "personal": 0.2}, "skip_missing": True}


def articles(path):
    """Return the distinct articles to train on, and those to test on, whose numbers divide by 5."""
    with tarfile.open(path) as archive:
        files = {m.name: archive.extractfile(m).read() for m in archive if m.name[-5:-4].isdigit()}
    names = {files[name]: name for name in sorted(files, reverse=True)}
    parts = [], []
    for data, name in sorted(names.items(), key=lambda item: item[1]):
        parts[int(Path(name).stem) % 5 == 0].append(data.decode(errors="replace"))
    return parts


def keystrokes(line, results_of):
    """Return the keys that it takes to type a line, where taking a right suggestion is one key."""
    text, keys = "", 0
    while text != line:
        right = [
            each for each in results_of(text) if line.startswith(each) and len(each) > len(text)
        ]
        text, keys = max(right, key=len, default=line[: len(text) + 1]), keys + 1
    return keys


def suggested(lm, text):
    return [text[: each.start] + each.new for each in lm.suggest(text)]


def by_frequency(texts):
    """Return a function that gives a text completed by the three commonest words that fit."""
    counts = Counter(word for text in texts for word in re.findall(r"\w+(?:'\w+)?", text))
    words = sorted(counts)

    @cache
    def commonest(start):
        first, stop = (bisect.bisect_left(words, each) for each in (start, start + "\U0010ffff"))
        return heapq.nlargest(3, (word for word in words[first:stop] if word != start), counts.get)

    def results_of(text):
        start = re.search(r"(\w+'?\w*)?$", text)[0]
        return [text + word[len(start) :] for word in commonest(start)]

    return results_of


def seconds(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def time_requests(address, lines):
    """Print how long requests take when the personal model has just gained a sentence."""
    connection, chance = http.client.HTTPConnection(address), random.Random(0)

    def ask(route, **body):
        assert post(connection, route, **body) == 200

    def bare():
        connection.request("GET", "/api/info", headers=HEADERS)
        connection.getresponse().read()

    ask("correct", texts=["warm up"], **CHOICE)
    times = {name: [] for name in ("bare", "suggest", "before", "after")}
    for _ in range(ROUNDS):
        learned, typed, first, second = chance.sample(lines, 4)
        ask("add", texts=[learned], model="personal")
        times["suggest"].append(
            seconds(ask, "suggest", text=typed[: chance.randrange(len(typed))], **CHOICE)
        )
        times["bare"].append(seconds(bare))
        if len(times["bare"]) % 5 == 0:
            ask("correct", texts=[learned], **CHOICE)
            times["before"].append(seconds(ask, "correct", texts=[first], **CHOICE))
            ask("add", texts=[typed], model="personal")
            times["after"].append(seconds(ask, "correct", texts=[second], **CHOICE))
    ms = {name: 1000 * statistics.median(each) for name, each in times.items()}
    slow = 1000 * statistics.quantiles(times["suggest"], n=20)[-1]
    print(f"suggest: {ms['suggest']:.1f} ms, and 95% within {slow:.1f}; bare {ms['bare']:.1f}")
    print(f"correct: {ms['after']:.0f} ms after an add, and {ms['before']:.0f} ms before it")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store")
    parser.add_argument("heldout", type=Path)
    parser.add_argument("bbc")
    parser.add_argument("--timings-only", action="store_true")
    arguments = parser.parse_args()
    with served(arguments.store) as (address, _, _):
        time_requests(
            address, [line for line in arguments.heldout.read_text("utf-8").splitlines() if line]
        )
    if arguments.timings_only:
        return
    training, test = articles(arguments.bbc)
    lines = random.Random(0).sample(
        [line for text in test for line in text.splitlines() if line], TYPED_LINES
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        ngramdb.open_or_create(Path(folder, "bbc.db")) as store,
    ):
        store.add(training, split="sentences")
        size = sum(map(len, lines))
        for name, results_of in (
            ("suggest", partial(suggested, store.model())),
            ("word frequency", by_frequency(training)),
        ):
            saved = 1 - sum(keystrokes(line, results_of) for line in lines) / size
            print(f"keystrokes saved by {name}, of {size:,}: {saved:.1%}", flush=True)


if __name__ == "__main__":
    main()
