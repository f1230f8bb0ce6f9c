"""Finding passages of the training books that were planted in held-out text."""

import json
import lzma
import random
import textwrap

from helpers import cli_json, write

import ngramdb


def test_planted_passages_are_found_with_their_source(corpora):
    def first_lines(name, count):
        with lzma.open(corpora / f"books/{name}.txt.xz", "rt", encoding="utf-8") as file:
            return [next(file).strip() for _ in range(count)]

    chance = random.Random(0)
    documents = first_lines("heldout", 10_000)
    planted = {}
    books = {name: first_lines(name, 30_000) for name in ("part-2", "part-3", "part-4")}
    with ngramdb.open_or_create("s.db", order=1, tokenizer="whitespace") as store:
        for name, text in books.items():
            store.add("\n".join(text), name=name)
    for place in chance.sample(range(len(documents)), 100):
        start = chance.randrange(29_000)
        planted[place] = " ".join(books["part-3"][start : start + 20]).split()[2:42]
        passage = textwrap.fill(
            " ".join(planted[place]), 37, break_on_hyphens=False, break_long_words=False
        )
        documents[place] += f" {passage}"
    write("test.json", json.dumps([{"text": text} for text in documents]))
    found = cli_json("overlap", "s.db", "-i", "test.json")
    for place, words in planted.items():
        assert found[place]["source"] == "part-3"
        assert found[place]["longest"] >= len(words)
    assert sum(each["longest"] >= 40 for each in found) == len(planted)
