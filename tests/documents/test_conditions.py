"""Tests of choosing documents by a condition, and of searching within them."""

import csv
import json

import pytest
from helpers import cli, cli_json, counts, new_path, write
from hypothesis import given
from hypothesis import strategies as st

import ngramdb

BOOKS = [
    {"year": 1813, "author": "Austen", "number": 9, 'o"dd\\': 1, "first name": "Jane"},
    {"year": 1851, "Author": "Melville", "tags": ["sea"]},
    {"year": 1922, "author": "O'Neill", "draft": True, "order": None},
]


@pytest.fixture
def books():
    store = ngramdb.create("s.db")
    store.add(["the ball", "the whale", "the ape"], name="books", fields=BOOKS)
    return store


@pytest.mark.parametrize(
    ("where", "numbers"),
    [
        ("year >= 1850 AND author != 'O''Neill'", [2]),
        ('"YEAR" < 1900 -- a comment )', [1, 2]),
        ("kept_number = 9 OR documents.number = 3", [1, 3]),
        ('"o""dd\\" = 1 AND [first name] REGEXP \'^J\'', [1]),
        ("author = ')\"x\" ('", []),
        ("draft AND `order` IS NULL", [3]),
        ("'sea' IN (SELECT value FROM json_each(tags))", [2]),
        ("year = (SELECT max(year) FROM documents)", [3]),
        ("EXISTS (SELECT d.* FROM documents d WHERE d.year > documents.year)", [1, 2]),
        ("fields LIKE '%Jane%' AND source = 'books' AND added_at > '2000'", [1]),
    ],
)
def test_a_condition_sees_the_views_columns_and_each_field(books, where, numbers):
    assert [each["number"] for each in cli_json("documents", "s.db", "--where", where)] == numbers


def test_parameters_are_bound(books):
    assert len(books.documents(where="author = ?", parameters=["O'Neill"])) == 1
    assert len(books.documents(where="year < :year", parameters={"year": 1900})) == 2
    assert not books.documents(where="author = ?", parameters=["' OR 1 --"])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("yaer < 1900", "The fields of"),
        ('"yaer" > 1900', "kept_number"),
        ("author = Austen", "single quotes"),
        ("", "must be an SQL condition"),
        ("0) OR (1", "unmatched )"),
        ("author = 'x", "unmatched '"),
        ("1; DELETE FROM _tokens", "the condition failed"),
        ("1 /*", "the condition failed"),
        ("year < ?", "no value"),
        ("load_extension('x') IS NULL", "only reads"),
    ],
)
def test_a_wrong_condition_changes_nothing(books, where, message):
    before = counts(books)
    for command in ["remove"], ["documents"], ["search", "the"], ["merge", books.path]:
        assert message in cli(command[0], "s.db", *command[1:], "--where", where, code=1)
    assert counts(books) == before


def test_a_field_leaves_with_its_last_document(books):
    books.remove(where="draft")
    with pytest.raises(ngramdb.QueryError) as caught:
        books.documents(where="draft")
    assert str(caught.value).count("draft") == 1


def test_names_and_a_model_narrow_a_removal(books):
    books.add("one", name="more", fields={"year": 1})
    books.add("two", name="more", model="other", fields={"year": 1})
    assert books.remove("more", model="other", where="year < 1900").removed_documents == 1
    assert [each.documents for each in books.sources()] == [3, 1, 0]


_sentence = st.lists(st.sampled_from("aabc"), min_size=1, max_size=5).map(" ".join)
_text = st.lists(_sentence, min_size=1, max_size=3).map("\n".join)


@given(
    st.lists(st.tuples(_text, st.booleans()), min_size=1, max_size=12), st.sampled_from([6, 999])
)
def test_searching_a_selection_is_searching_a_store_of_just_those_documents(rows, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ngramdb.limits.BLOCK_CHARS", block)
        store, apart = ngramdb.create(new_path()), ngramdb.create(new_path())
        store.add([text for text, _ in rows], fields=[{"x": x} for _, x in rows])
        for model, side in ("yes", True), ("no", False):
            apart.add(["c", *(text for text, x in rows if x == side)], model=model)
        store.add(["c", "c"], name="~", fields=[{"x": True}, {"x": False}])
    chosen, yes = {"where": "x"}, {"model": "yes"}
    for pattern in "a *", "<s> a", "</s>", "b </s>":
        assert store.search(pattern, top=True, **chosen) == apart.search(pattern, top=True, **yes)
    expected = [
        (number, {"x": True}, line)
        for number, (text, x) in enumerate(rows, 1)
        for line in text.split("\n")
        for _ in range(x * line.count("b"))
    ]
    matches = store.search("b", 1000, **chosen)
    found = [(m.document, m.fields, f"{m.left} b {m.right}".strip()) for m in matches]
    assert found == expected
    for word in None, "a":
        assert store.collocations(word, min_count=1, **chosen) == apart.collocations(
            word, min_count=1, **yes
        )
    assert store.keywords(order=2, **chosen) == apart.keywords("yes", order=2)
    flat = [(number, " ".join(text.split())) for number, (text, x) in enumerate(rows, 1) if x]
    queries = ["a a b", "a b a c", "c a"]
    for query, result in zip(queries, store.overlap(queries, 4, **chosen), strict=True):
        assert result.source_document == next((n for n, text in flat if query in text), None)


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
def test_a_match_stays_within_a_document_and_names_it(tokenizer):
    rows = 'id,text\n7,a b\n8,"c d\ne f"\n'
    cli("ingest", "s.db", write("t.csv", rows), "--keep", "id", "--tokenizer", tokenizer)
    across, within = cli_json("overlap", "s.db", "b c", "d e")
    assert (across["covered"], within["share"]) == (0, 1)
    assert (within["source_document"], within["source_fields"]) == (2, {"id": 8})
    (row,) = csv.DictReader(cli("search", "s.db", "e", "--csv").splitlines())
    assert (row["document"], row["line"], json.loads(row["fields"])) == ("2", "3", {"id": 8})


def test_shared_text_is_searched_once_under_the_first_source_that_matches():
    store = ngramdb.create("s.db")
    for name, last in ("1", 0), ("2", 1):
        store.ingest(
            write(f"{name}.csv", f"text,k\nx a,1\nx b,{last}\nx c,0\n"), name=name, keep="k"
        )
    assert [(m.source, m.right) for m in store.search("x", where="k")] == [("1", "a"), ("2", "b")]
    assert [each.ngram for each in store.keywords(where="NOT k AND source = '2'")] == ["c"]
    assert store.write_documents("o.txt", where="k").kept == 2
    assert [each.duplicate_of for each in store.sources()] == [None, "1"]


def test_a_fields_name_has_any_letter_case_in_any_script():
    store = ngramdb.create("s.db")
    store.add("a", fields={"Год": 1900})
    assert store.documents(where='Год = 1900 AND "ГОД" > 0 AND год > 0')
