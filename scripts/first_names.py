"""Measure how often `correct` changes a first name that starts a sentence.

python scripts/first_names.py STORE BBC.tar.xz [--fitting]

The names are those of the Faker library's countries. The costs were chosen on half of them, and the
other half are measured on. So that leaving every first word alone doesn't pass, it also counts how
many misspelt first words of the BBC's sentences are mended.
"""

import argparse
import pkgutil
import random
import re
import zlib
from importlib import import_module

from faker.providers import person
from misspellings import misspellings, news

import ngramdb

NAMES_FROM_EACH = 20
SENTENCES = [
    "{} said teh plan was good.",
    "{} is my best friend.",
    "{} and I went to the shop.",
    "{}, who lives in London, was not there.",
    "It was late. {} told them to go home.",
    "{} has two children.",
    "{} likes music.",
    "{} will be here on Monday.",
]
_LATIN_NAME = re.compile("[A-Z][a-zß-ž]+")


def people(fitting):
    """Return first names from each country that has them in Latin letters, each with a surname."""
    chance, found = random.Random(fitting), {}
    for locale in pkgutil.iter_modules(person.__path__):
        provider = import_module(f"{person.__name__}.{locale.name}").Provider
        first, last = (_latin(provider, kind) for kind in ("first", "last"))
        half = [name for name in first if zlib.crc32(name.encode()) % 2 == fitting]
        if len(half) >= NAMES_FROM_EACH and last:
            found |= {name: chance.choice(last) for name in chance.sample(half, NAMES_FROM_EACH)}
    return found


def _latin(provider, kind):
    names = getattr(provider, f"{kind}_romanized_names", getattr(provider, f"{kind}_names"))
    return [] if isinstance(names, property) else sorted(filter(_LATIN_NAME.fullmatch, set(names)))


def changed(lm, names, sentences):
    """Return the edits of each first name that is changed, given a sentence for each name."""
    texts = [sentence.format(name) for name, sentence in zip(names, sentences, strict=False)]
    return [
        edit
        for result, sentence in zip(lm.correct_many(texts), sentences, strict=False)
        for edit in result.edits
        if edit.start == sentence.index("{}")
    ]


def misspelt_openings(bbc, fitting):
    """Return the news's sentences whose first word has known misspellings, as (word, sentence)."""
    wrong, chance = misspellings(fitting), random.Random(fitting)
    sentences = re.findall(r"(?:^|(?<=\. ))([A-Z][a-z]+)( .*?\.)", "\n".join(news(bbc, fitting)))
    return [
        (word, chance.choice(wrong[word.lower()]).capitalize() + rest)
        for word, rest in sentences
        if word.lower() in wrong
    ]


def mended(lm, openings):
    results = lm.correct_many(text for _, text in openings)
    pairs = zip(openings, results, strict=True)
    return sum(each.corrected.startswith(f"{word} ") for (word, _), each in pairs) / len(openings)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store")
    parser.add_argument("bbc")
    parser.add_argument("--fitting", action="store_true", help="use the half for choosing costs")
    arguments = parser.parse_args()
    surnames = people(arguments.fitting)
    with ngramdb.open(arguments.store) as store:
        lm = store.model()
        for label, names in {
            "names": list(surnames),
            "names of up to five letters": [name for name in surnames if len(name) <= 5],
            "names before a surname": [" ".join(each) for each in surnames.items()],
        }.items():
            share = len(changed(lm, names, SENTENCES * len(names))) / len(names)
            print(f"changed, of {len(names):,} {label}: {share:.1%}")
        openings = misspelt_openings(arguments.bbc, arguments.fitting)
        print(f"mended, of {len(openings):,} misspelt first words: {mended(lm, openings):.1%}")


if __name__ == "__main__":
    main()
