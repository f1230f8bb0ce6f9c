"""Rebuilding a store under other settings, without its files."""

import shutil

import pytest
from helpers import ARPA, build, cli, counts, format_1_store, write

import ngramdb
from ngramdb import limits

PROSE = "Dr. Smith isn't\r\nhere.  He LEFT at 3.15!\r\n\r\nİ saw « it » go.\r\n" * 8
TABLE = 'text,id\n"One, two.\nThree",1\nGone for good,2\n"one, TWO.",3\n'


def fill(store):
    """Ingest prose and a table under their own options, and remove one of the rows."""
    store.ingest("prose.txt", split="sentences", language="de", model="prose")
    store.ingest("t.csv", keep="id")
    store.remove(where="id = 2")
    return store


def places(store):
    return [
        (each.source, each.number, each.line, each.fields, each.text) for each in store.documents()
    ]


@pytest.mark.parametrize("block", [limits.BLOCK_CHARS, 64])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"order": 5}),
        ({"lowercase": True}, {"order": 1}),
        ({}, {"tokenizer": "chars"}),
        ({"tokenizer": "chars"}, {"tokenizer": "whitespace", "order": 2}),
        ({}, {"lowercase": True}),
        ({"lowercase": True}, {"lowercase": False}),
        ({"lowercase": True}, {"vocab": ["ONE", "he", "."]}),
        ({}, {"vocab": ["one", "he"], "lowercase": True}),
        ({"vocab": ["One", "two", "."]}, {"vocab": ["One"]}),
        ({}, {"tokens_only": True}),
    ],
)
def test_a_rebuild_equals_a_fresh_ingest(old, new, block, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_CHARS", block)
    write("prose.txt", PROSE)
    write("t.csv", TABLE)
    first = fill(ngramdb.open_or_create("old.db", **old))
    fresh = fill(ngramdb.open_or_create("fresh.db", **old | new))
    rebuilt = ngramdb.open_or_create("new.db", **new)
    rebuilt.merge(first, readmit="vocab" in old)
    assert counts(rebuilt) == counts(fresh) and rebuilt.check().ok
    assert places(rebuilt) == places(fresh)
    assert [each.added_at for each in rebuilt.documents()] == [
        d.added_at for d in first.documents()
    ]
    assert rebuilt.ingest("t.csv", keep="id", sync=True).unchanged == 1
    if "vocab" not in old:
        write("t.csv", TABLE + "New,4\n")
        assert rebuilt.ingest("t.csv", keep="id", sync=True).withheld == 1


def test_a_selection_is_rebuilt_without_the_files():
    cli("ingest", "old.db", write("in/t.csv", TABLE), "--keep", "id", "--lowercase")
    shutil.rmtree("in")
    cli("merge", "new.db", "old.db", "--no-lowercase", "--order", 2, "--where", "id > 1")
    assert counts(ngramdb.open("new.db")) == counts(build(["Gone for good", "one, TWO."], order=2))


def test_only_a_setting_that_is_named_may_differ(store):
    other = build(["A b"], order=2, lowercase=True).path
    assert "name them in the merge" in cli("merge", "s.db", other, code=1)
    assert "--lowercase" in cli("merge", "s.db", other, "--order", 3, code=1)
    cli("merge", "s.db", other, "--order", 3, "--no-lowercase")
    assert store.model().count("<s> A b") == 1
    assert "merge it into a new store" in cli("ingest", "s.db", "-", "--order", 4, code=1)
    empty = ngramdb.create("empty.db", order=4)
    empty.merge(store)
    assert empty.model().count("<s> A b </s>") == 1


@pytest.mark.parametrize(
    "kind", ["counts", "token lists", "tokens only", "older", "import", "vocab"]
)
def test_sources_that_lack_what_is_needed_are_refused_by_name(kind):
    settings = {"tokens only": {"tokens_only": True}, "vocab": {"vocab": ["a"]}}.get(kind, {})
    old = format_1_store() if kind == "older" else ngramdb.create("old.db", order=1, **settings)
    if kind == "counts":
        old.ingest(write("list.counts", "a\t3\n"), name="lacking")
    elif kind == "import":
        old.import_arpa(write("lm.arpa", ARPA), name="lacking")
    else:
        old.add([["a", "b"] if kind == "token lists" else "a b"], name="lacking")
    change = {"counts": ["--order", 2], "vocab": ["--vocab", write("v.txt", "a\nb")]}
    message = cli("merge", "new.db", old.path, *change.get(kind, ["--lowercase"]), code=1)
    assert "lacking can't be rebuilt" in message
    assert "no store" in cli("info", "new.db", code=1)
    if kind != "counts":
        cli("merge", "new.db", old.path, "--order", 4)
