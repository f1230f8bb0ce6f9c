"""Finding passages of the training books that were planted in held-out text."""

import json
import lzma
import random
import re
import textwrap
from itertools import accumulate, chain, combinations, pairwise

import pyarrow.parquet
import pytest
import sentencepiece
import tokenizers
from helpers import build, cli, cli_json, ingested, new_path, write
from hypothesis import given, settings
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


QUESTION, ANSWER = (
    "Which river flows through the middle of Vienna",
    "It is the Danube that flows past the city",
)
QUOTING = [
    f"Quiz night: {QUESTION} was asked first",
    f"We heard that {ANSWER}",
    "Yes",
    "the Danube",
]


@pytest.mark.parametrize("tokenizer", ["words", "whitespace"])
@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"q": QUESTION, "a": ANSWER}, ["q", "a"]),
        ({"q": QUESTION.replace(" the", "\nthe"), "a": ANSWER, "b": "Yes"}, ["q", "b", "a"]),
        ({"text": [QUESTION, "Yes", ANSWER]}, []),
        ({"turns": [{"says": QUESTION}, {"says": ANSWER}]}, ["turns.says"]),
    ],
)
def test_each_column_and_item_of_a_row_is_looked_for(row, columns, tokenizer):
    write("b.jsonl", json.dumps(row) + "\n")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), "b.parquet")
    added = build(ngramdb.read("b.jsonl", text_column=columns), tokenizer=tokenizer)
    for name in "b.jsonl", "b.parquet":
        store = ngramdb.create(new_path(), tokenizer=tokenizer)
        store.ingest(name, text_column=columns)
        for each in store, added:
            assert [found.covered for found in each.overlap(QUOTING[:2])] == [8, 9]
            assert [found.covered for found in each.overlap(QUOTING[:2], min_tokens=9)] == [0, 9]
            assert next(each.overlap("Yes , we said")).covered == 0
        for text, covered in zip(QUOTING, [8, 9, 0, 0], strict=True):  # now the row is the query
            (found,) = build(text, tokenizer=tokenizer).overlap(
                ngramdb.read(name, text_column=columns)
            )
            assert (found.covered, found.longest) == (covered, covered)


def test_a_line_of_a_file_or_of_a_single_text_is_no_document():
    text = f"{QUESTION}\n{ANSWER}"
    for store in build(text), ingested(text), ingested(json.dumps({"text": text}), "b.jsonl"):
        assert [found.share for found in store.overlap(QUOTING)] == [0, 0, 0, 1]
    assert next(build(QUOTING).overlap(text)).share == 0


def test_an_item_is_found_though_a_duplicate_hides_its_bounds():
    (store := build([])).ingest(write("a.txt", f"{QUESTION}\n{ANSWER}"), name="a")
    store.ingest(write("b.csv", f"text\n{QUESTION}\n{ANSWER}\n"), name="b")
    assert store.sources()[1].duplicate_of
    assert [(each.covered, each.source) for each in store.overlap(QUOTING[:2])] == [
        (8, "b"),
        (9, "b"),
    ]


_part = st.lists(st.sampled_from("aab"), min_size=1, max_size=5)
_rows = st.lists(st.lists(_part, min_size=2, max_size=3), min_size=1, max_size=4)


@settings(max_examples=50)
@given(_rows, _rows, st.integers(2, 6), st.integers(1, 4), st.sampled_from([4, 1000]))
def test_overlap_of_rows_equals_a_plain_reference(stored, queries, n, least, block_chars):
    def table(rows):
        lines = (json.dumps({"text": list(map(" ".join, row))}) + "\n" for row in rows)
        return write(new_path("t.jsonl"), "".join(lines))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ngramdb.limits.BLOCK_CHARS", block_chars)
        (store := build([], order=1)).ingest(table(stored))
    wholes = [list(chain(*row)) for row in stored]
    runs = [list(chain(*row[a:b])) for row in stored for a, b in combinations(range(4), 2)]
    for row, found in zip(queries, store.overlap(table(queries), n, min_tokens=least), strict=True):
        words, edges, covered = list(chain(*row)), [0, *accumulate(map(len, row))], set()
        for span in combinations(range(len(words) + 1), 2):
            run = words[slice(*span)]
            is_short = least <= len(run) < n
            is_sought = len(run) == n or (is_short and span in [*pairwise(edges), (0, len(words))])
            if (is_short and run in runs) or (is_sought and any(holds(w, run) for w in wholes)):
                covered.update(range(*span))
        assert (found.tokens, found.covered) == (len(words), len(covered))


def subword_tokenizer(kind, texts):
    """Save a tokenizer with a piece for each letter of some texts, and return its name."""
    if kind == "spm":
        trainer = sentencepiece.SentencePieceTrainer
        trainer.train(
            sentence_iterator=iter(texts), model_prefix="t", model_type="char", minloglevel=2
        )
        return "spm:t.model"
    letters = sorted(set("".join(texts)))
    pieces = ["[UNK]", *letters, *(f"##{each}" for each in letters)]
    vocab = {piece: id for id, piece in enumerate(pieces)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocab, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = tokenizers.decoders.WordPiece()
    tokenizer.save("t.json")
    return "hf:t.json"


@pytest.mark.parametrize("kind", ["words", "whitespace", "verbatim", "chars", "spm", "bert"])
def test_loose_overlap_sees_the_same_words_under_every_tokenizer(kind):
    texts = [
        "cats don't like well-known dogs",
        "cats dont like well known dogs",
        "“Cats—DON’T—like _well_/known…dogs!”",
    ]
    name = subword_tokenizer(kind, texts) if kind in ("spm", "bert") else kind
    for text in texts:
        found = build(text, tokenizer=name).overlap(texts, 5, loose=True)
        assert [(each.tokens, each.share, each.match) for each in found] == [(6, 1, texts[1])] * 3


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", "chars"])
def test_loose_overlap_reads_numbers_initials_and_other_scripts_alike(tokenizer):
    store = build("U.S. cafe\u0301s: 1,000 (हिंदी) 天气，很好", tokenizer=tokenizer)
    (found,) = store.overlap("us cafés 1000 हिंदी 天气很好", loose=True)
    assert (found.tokens, found.share) == (8, 1)


def test_an_unknown_word_hides_no_quotation_from_a_filter():
    store = build(QUESTION, vocab=QUESTION.split()[:-1])
    write("in.jsonl", "".join(json.dumps({"text": row}) + "\n" for row in QUOTING[:2]))
    command = "overlap", store.path, "-i", "in.jsonl", "--max-share", 0
    assert json.loads(cli(*command)) == {"text": QUOTING[1]}
    assert cli_json(*command, "-o", "out.jsonl")[0]["kept"] == 1
    assert "quotations would pass" in cli(*command, "--loose", code=1)


def test_a_column_of_prose_without_a_full_stop_is_found_on_its_own():
    question = "which of these rivers flows through the capital of hungary"
    table = write("items.csv", f"q,a\n{question},the answer to that one is of course the danube\n")
    store = ngramdb.create("s.db")
    store.ingest(table, text_column=["q", "a"], split="sentences")
    assert next(store.overlap(f"he asked {question} and left")).covered == 10
