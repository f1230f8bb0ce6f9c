"""Finding passages of the training books that were planted in held-out text."""

import json
import lzma
import random
import re
import textwrap

from helpers import build, cli, cli_json, write
from hypothesis import given
from hypothesis import strategies as st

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


def words_of(text):
    return re.findall(r"\w+", text.casefold())


def holds(words, run):
    return any(words[start : start + len(run)] == run for start in range(len(words)))


documents = st.lists(
    st.lists(st.sampled_from(["a ", "A ", "b ", "ß ", "SS ", ", ", "\n", "c "]), max_size=9).map(
        "".join
    ),
    min_size=1,
    max_size=5,
)


@given(documents, documents, st.integers(1, 4), st.integers(1, 4))
def test_loose_overlap_equals_a_plain_reference(stored, texts, n, least):
    store, least = build([*stored, "z"]), min(least, n)
    items = list(map(words_of, stored))
    for text, found in zip(
        texts, store.overlap(texts, n, loose=True, min_tokens=least), strict=True
    ):
        words, covered = words_of(text), set()
        for start in range(len(words)):
            for stop in range(start + least, min(start + n, len(words)) + 1):
                part = words[start:stop]
                is_sought = len(part) in (n, len(words))
                if part in items or (is_sought and any(holds(item, part) for item in items)):
                    covered.update(range(start, stop))
        assert (found.tokens, found.covered) == (len(words), len(covered))


def test_a_corpus_is_cleaned_of_a_stored_benchmark():
    items = ["Yes", "Who wrote “Emma”, and when?", "Name the river that flows through old Vienna."]
    store = ngramdb.create("tests.db")
    store.add(items, fields=[{"id": n} for n in range(3)])
    rows = [
        "Yes",
        "Quiz: WHO wrote Emma -- and\nwhen",
        "(the river that flows, through old)",
        "who wrote it",
    ]
    write("in.jsonl", "".join(json.dumps({"text": row}) + "\n" for row in rows))
    command = "overlap", "tests.db", "-i", "in.jsonl", "-n", 6, "--loose", "--min-tokens", 3
    named = [each["source_fields"] for each in cli_json(*command)]
    assert named == [None, {"id": 1}, {"id": 2}, None]
    cli(*command, "--max-share", 0, "-o", "clean.jsonl")
    assert [each.text for each in ngramdb.read("clean.jsonl")] == [rows[0], rows[3]]
    assert cli(*command, "--max-share", 0).count("\n") == 2
