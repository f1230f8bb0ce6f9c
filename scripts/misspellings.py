"""Measure `correct` on real misspellings and on edited prose, beside symspellpy.

python scripts/misspellings.py STORE HELDOUT.txt BBC.tar.xz [--fitting]

The misspellings are those that the codespell project has collected. Half of the words that they
are misspellings of were used to choose the costs, and the other half are measured on.
"""

import argparse
import random
import tarfile
import tempfile
import zlib
from collections import Counter, defaultdict
from importlib.resources import files
from pathlib import Path

from symspellpy import SymSpell, Verbosity

import ngramdb

SENTENCES = 2_000
NEWS_WORDS = 35_680
DICTIONARY = files("symspellpy") / "frequency_dictionary_en_82_765.txt"


def misspellings(fitting):
    """Return the misspellings of each word in one half of codespell's list."""
    found = defaultdict(list)
    for line in (files("codespell_lib") / "data/dictionary.txt").read_text("utf-8").splitlines():
        typed, meant = line.split("->")
        if (typed + meant).isalpha() and zlib.crc32(meant.encode()) % 2 == fitting:
            found[meant].append(typed)
    return found


def mistyped(lines, known, fitting):
    """Return sentences as (tokens, a place, a misspelling for it that the model doesn't know)."""
    wrong = {
        word: [t for t in typos if t not in known] for word, typos in misspellings(fitting).items()
    }
    chance, cases = random.Random(fitting), []
    for tokens in map(str.split, chance.sample(lines, len(lines))):
        if places := [n for n, token in enumerate(tokens) if token in known and wrong.get(token)]:
            place = chance.choice(places)
            cases.append((tokens, place, chance.choice(wrong[tokens[place]])))
    return cases[:SENTENCES]


def in_context(lm, cases):
    """Return what `correct` makes of each misspelling in its sentence."""
    starts = [len(" ".join([*tokens[:place], ""])) for tokens, place, _ in cases]
    texts = [" ".join([*tokens[:n], typo, *tokens[n + 1 :]]) for tokens, n, typo in cases]
    return [
        next((edit.new for edit in result.edits if edit.start == start), typo)
        for result, start, (_, _, typo) in zip(lm.correct_many(texts), starts, cases, strict=True)
    ]


def by_symspell(counts, cases):
    speller = SymSpell()
    for word, count in counts.items():
        speller.create_dictionary_entry(word, count)
    return [
        speller.lookup(typo, Verbosity.TOP, 2, include_unknown=True)[0].term for *_, typo in cases
    ]


def mended(cases, words):
    return sum(tokens[n] == word for (tokens, n, _), word in zip(cases, words, strict=True)) / len(
        cases
    )


def news(path, fitting):
    """Return the lines of some random BBC articles."""
    with tarfile.open(path) as archive:
        articles = {
            m.name: archive.extractfile(m).read() for m in archive if m.name[-5:-4].isdigit()
        }
    names, lines = sorted(articles)[fitting::2], []
    for name in random.Random(0).sample(names, len(names)):
        if sum(len(line.split()) for line in lines) < NEWS_WORDS:
            lines += filter(None, articles[name].decode(errors="replace").splitlines())
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store")
    parser.add_argument("heldout", type=Path)
    parser.add_argument("bbc")
    parser.add_argument("--fitting", action="store_true", help="use the half for choosing costs")
    arguments = parser.parse_args()
    with ngramdb.open(arguments.store) as store:
        lm, known = store.model(), Counter(dict(store.sql("SELECT w1, count FROM ngrams_1")))
        cases = mistyped(
            arguments.heldout.read_text("utf-8").splitlines(), known, arguments.fitting
        )
        ours, theirs = (
            mended(cases, each) for each in (in_context(lm, cases), by_symspell(known, cases))
        )
        print(f"mended in context: {ours:.1%}, and by symspellpy {theirs:.1%}")
        lines = news(arguments.bbc, arguments.fitting)
        words = sum(len(line.split()) for line in lines)
        changed = sum(len(result.edits) for result in lm.correct_many(lines))
        print(f"changed in {words:,} words of news, a line at a time: {changed / words:.2%}")
    with (
        tempfile.TemporaryDirectory() as folder,
        ngramdb.create(Path(folder, "d.db"), order=1) as store,
    ):
        store.ingest(str(DICTIONARY), format="counts")
        counts = dict(store.sql("SELECT w1, count FROM ngrams_1"))
        alone = [each.corrected for each in store.model().correct_many(typo for *_, typo in cases)]
        ours, theirs = mended(cases, alone), mended(cases, by_symspell(counts, cases))
        print(f"mended alone, by a dictionary: {ours:.1%}, and by symspellpy {theirs:.1%}")


if __name__ == "__main__":
    main()
