"""Put typos in held-out text, and compare `correct` with symspellpy on the same vocabulary.

python scripts/spelling.py STORE HELDOUT.txt [--lines 3000]
"""

import argparse
import itertools
import random
import re
import string
import time
from collections import Counter

from symspellpy import SymSpell, Verbosity

import ngramdb

TYPO_RATE = 0.15  # of the words of three letters or more
SOUNDS = (
    "ph/f f/ph ie/ei ei/ie ee/ea ea/ee tion/shun ence/ance ance/ence ent/ant able/ible ible/able "
    "ck/k ce/se ci/si ous/us ight/ite ai/ay er/ur or/er wh/w ough/uff ture/cher ou/ow ll/l ss/s"
)


# Each kind of typo takes a word, the following word, the counts of known words and a random
# generator. It returns what was typed, and how many words that stands for.
def edit(word, _following, _known, chance):
    """Delete, insert or replace one letter, or swap two neighbours."""
    place = chance.randrange(len(word))
    letter = chance.choice(string.ascii_lowercase)
    head, rest = word[:place], word[place:]
    swapped = rest[1:2] + rest[0] + rest[2:]
    return head + chance.choice([rest[1:], letter + rest, letter + rest[1:], swapped]), 1


def sound_alike(word, _following, _known, chance):
    """Respell part of the word with letters that sound the same, if any do."""
    swaps = [pair.split("/") for pair in SOUNDS.split()]
    spellings = [word.replace(old, new, 1) for old, new in swaps if old in word]
    return chance.choice(spellings or [word]), 1


def real_word(word, following, known, chance):
    """Make a one-letter edit that gives another known word, if 30 tries find one."""
    slips = (edit(word, following, known, chance)[0] for _ in range(30))
    return next((slip for slip in slips if slip != word and known[slip] >= 5), word), 1


def joined(word, following, _known, _chance):
    """Leave out the space before the following word, if that is all lower-case letters."""
    return (word + following, 2) if re.fullmatch("[a-z]+", following) else (word, 1)


def split(word, _following, _known, chance):
    """Put a space inside the word."""
    place = chance.randrange(1, len(word))
    return f"{word[:place]} {word[place:]}", 1


def mistyped(line, kind, known, chance):
    """Put typos of one kind in a line, and return its pieces as (meant, typed) pairs."""
    runs, pairs = line.split(), []
    while runs:
        typed, used = runs[0], 1
        if re.fullmatch("[a-z]{3,}", typed) and chance.random() < TYPO_RATE:
            typed, used = kind(typed, "".join(runs[1:2]), known, chance)
        pairs.append((" ".join(runs[:used]), typed))
        del runs[:used]
    return pairs


def corrected_by_ngramdb(lm, lines):
    """Yield each typed piece as ngramdb corrects it. An edit across two pieces changes both."""
    texts = [" ".join(typed for _, typed in pairs) for pairs in lines]
    for pairs, result in zip(lines, lm.correct_many(texts), strict=True):
        start = 0
        for _, typed in pairs:
            end = start + len(typed)
            for each in reversed(result.edits):
                if each.start < end and each.end > start:
                    typed = (
                        typed[: max(each.start - start, 0)] + each.new + typed[each.end - start :]
                    )
            yield typed
            start = end + 1


def corrected_by_symspell(speller, lines, compound):
    """Return each typed piece as symspellpy corrects it.

    It works word by word or, if `compound`, with its method for joined and split words.
    """

    def mended(match):
        word = match[0]
        if compound and word.islower():
            return speller.lookup_compound(word, 2)[0].term
        found = speller.lookup(word.lower(), Verbosity.TOP, 2, include_unknown=True)[0].term
        return word if found == word.lower() else found

    pattern = re.compile(r"[^\W\d_]+(?:[' ][^\W\d_]+)*")
    return [pattern.sub(mended, typed.replace("’", "'")) for pairs in lines for _, typed in pairs]


def figures(lines, results):
    """Format the share of typos that were corrected, and of right words that were changed."""
    typos, right = [], []
    for (meant, typed), result in zip(itertools.chain(*lines), results, strict=True):
        if any(map(str.isalpha, meant)):
            same = result.replace("’", "'") == meant.replace("’", "'")
            (right if meant == typed else typos).append(same)
    return f"{sum(typos) / len(typos):6.1%} {1 - sum(right) / len(right):6.2%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store")
    parser.add_argument("heldout")
    parser.add_argument("--lines", type=int, default=3000)
    arguments = parser.parse_args()
    with open(arguments.heldout, encoding="utf-8") as file:
        text = random.Random(0).sample(file.read().splitlines(), arguments.lines)
    with ngramdb.open(arguments.store) as store:
        known, speller = Counter(), SymSpell()
        for word, count in store.sql("SELECT w1, count FROM ngrams_1"):
            known[word.lower()] += count
        for word, count in known.items():
            speller.create_dictionary_entry(word, count)
        print("typos mended, and right words changed:  ngramdb | symspellpy | words a second")
        for kind in edit, sound_alike, real_word, joined, split:
            chance = random.Random(1)
            lines = [mistyped(line, kind, known, chance) for line in text]
            started = time.perf_counter()
            with ngramdb.open(arguments.store) as fresh:  # so that its set-up is timed too
                ours = list(corrected_by_ngramdb(fresh.model(), lines))
            speed = len(ours) / (time.perf_counter() - started)
            theirs = corrected_by_symspell(speller, lines, compound=kind in (joined, split))
            row = f"{figures(lines, ours)} | {figures(lines, theirs)} | {speed:,.0f}"
            print(f"{kind.__name__:12} {row}", flush=True)


if __name__ == "__main__":
    main()
