"""Tests of removing documents, and of what updates, merges and upgrades do to them."""

import json
import os
import random
import shutil
from pathlib import Path

import pandas
import pytest
from helpers import (
    ROOT,
    as_older_format,
    build,
    cli,
    cli_json,
    counts,
    format_1_store,
    ingested,
    new_path,
    plain_sql,
    write,
)
from hypothesis import given
from hypothesis import strategies as st

import ngramdb

LONG_AGO = "2001-01-01T00:00:00Z"


def save(path, *rows):
    """Write pairs of a text and its author as JSON Lines."""
    return write(path, "".join(json.dumps({"text": text, "by": by}) + "\n" for text, by in rows))


def held(store):
    return [(each.text, each.fields.get("by")) for each in store.documents(100)]


def ingest_long_ago(path, monkeypatch, **options):
    """Return a new store that has ingested a path while its clock said LONG_AGO."""
    with monkeypatch.context() as patch:
        patch.setattr("ngramdb.db.ledger.present_time", lambda: LONG_AGO)
        store = ngramdb.create("s.db")
        store.ingest(path, **options)
    return store


def test_the_bbc_articles_in_three_formats(bbc):
    frame = pandas.DataFrame(bbc[::5], columns=["number", "class", "text"])
    frame.to_json("t.jsonl", orient="records", lines=True)
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    expected = [(text, {"class": topic, "number": number}) for number, topic, text in bbc[::5]]
    for name in "t.parquet", "t.csv", "t.jsonl":
        store = ngramdb.open_or_create(new_path(), order=2)
        store.ingest(name, keep=["class", "number"])
        assert [(each.text, each.fields) for each in store.documents(1000)] == expected
    rest = [text for _, topic, text in bbc[::5] if topic != "sport"]
    (changes,) = cli_json("remove", store.path, "--where", "class = 'sport'")
    assert changes["removed_documents"] == len(expected) - len(rest) > 50
    assert counts(store) == counts(build(rest, order=2))
    with open("t.jsonl", "a") as file:
        file.write('{"text": "One more row.", "class": "tech", "number": 1}\n')
    synced = store.ingest("t.jsonl", sync=True, keep=["class", "number"])
    assert (synced.withheld, synced.words) == (changes["removed_documents"], 4)
    assert counts(store) == counts(build([*rest, "One more row."], order=2))


def test_a_removed_document_leaves_no_trace_and_stays_out_in_any_spelling():
    store = ngramdb.create("s.db")
    store.ingest(save("t.jsonl", ("keep", "bob"), ("Xyzzy, plugh", "xyzzy")), keep="by")
    store.remove(where="by = 'xyzzy'")
    assert store.ingest("t.jsonl", keep="by").withheld == 1
    save("t.jsonl", ("XYZZY ,\nplugh", "other"), ("keep", "bob"))
    assert "Left out 1 removed" in cli("ingest", "s.db", "t.jsonl", "--sync", "--keep", "by")
    assert held(store) == [("keep", "bob")]
    store.close()
    for file in Path().glob("s.db*"):
        assert b"yzzy" not in file.read_bytes().lower()
    cli("remove", "s.db", "t.jsonl")
    assert cli_json("ingest", "s.db", "t.jsonl")[0]["documents"] == {"default": 1}


@pytest.mark.parametrize("keep", ["by", ()])
def test_an_equal_text_of_someone_else_stays_even_in_a_renamed_file(keep):
    store = ngramdb.create("s.db")
    store.ingest(save("in/t.jsonl", ("ok", "ann"), ("ok", "bob")).parent, keep="by")
    store.remove(where="by = 'ann'")
    save("in/t.jsonl", ("new", "cy"), ("ok", "ann"), ("ok", "bob"))
    assert store.ingest("in", sync=True, keep=keep).withheld == 1
    assert held(store) == [("new", "cy"), ("ok", "bob")]
    os.rename("in/t.jsonl", "in/u.jsonl")
    for _ in range(2):
        assert store.ingest("in", sync=True, keep="by").withheld == 1
        assert held(store) == [("new", "cy"), ("ok", "bob")]


def test_a_removed_row_stays_out_under_another_label():
    store = ngramdb.create("s.db")
    store.ingest(save("t.jsonl", ("secret", "a"), ("fine", "b")), label_column="by")
    store.remove(model="a", where="number = 1")
    for label in "bc":
        save("t.jsonl", ("secret", label), ("fine", "b"))
        assert store.ingest("t.jsonl", label_column="by", update=True).withheld == 1
        assert held(store) == [("fine", None)]


def test_unchanged_documents_keep_their_time_and_fields(monkeypatch):
    path = save("t.jsonl", ("a", "ann"), ("b", "bob"), ("c", "cy"))
    store = ingest_long_ago(path, monkeypatch, keep="by")
    save("t.jsonl", ("new", "dee"), ("c ", "cy"), ("a", "ann"))
    changes = store.ingest("t.jsonl", update=True)
    assert (changes.words, changes.documents) == (1, {"default": 1})
    assert held(store) == [("new", "dee"), ("c ", "cy"), ("a", "ann")]
    cli("merge", "copy.db", "s.db")
    for each in store, ngramdb.open("copy.db"):
        assert [(d.fields["by"], d.added_at == LONG_AGO) for d in each.documents()] == [
            ("dee", False),
            ("cy", True),
            ("ann", True),
        ]


def test_new_wording_alone_needs_an_update_and_leaves_tuning_fresh(store):
    store.ingest(write("a.txt", "one two"))
    store.model().tune("one cat")
    write("a.txt", "one  two")
    assert store.ingest("a.txt").unchanged == 1 and store.documents(1)[0].text == "one two"
    assert store.ingest("a.txt", update=True).updated == 1
    assert store.documents(1)[0].text == "one  two"
    assert not store.info().models[0].tuned[0].stale


_lines = st.lists(
    st.lists(st.sampled_from("abc"), min_size=1, max_size=6).map(" ".join), max_size=4
)


@given(_lines, _lines, _lines, st.integers(0, 60), st.sampled_from([5, 30, 999]), st.booleans())
def test_an_update_counts_only_the_sentences_that_came(gone, new, last, place, block, is_old):
    lines = [f"w{n} a b{n % 3}" for n in range(60)]
    before, after = [*lines[:place], *gone, *lines[place:]], [*lines[:place], *new, *lines[place:]]
    store = format_1_store() if is_old else ngramdb.create(new_path())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ngramdb.limits.BLOCK_CHARS", block)
        store.ingest(path := write(new_path("t"), "\n".join(before)))
        changes = store.ingest(write(path, "\n".join(after + last)), update=True)
    came = new + last
    for line in gone:
        if line in came:
            came.remove(line)
    assert (changes.sentences, changes.words) == (len(came), len(" ".join(came).split()))
    assert counts(store) == counts(build(after + last)) and store.check().ok


@pytest.mark.parametrize(("memory", "counted"), [("512M", 0), ("100K", 3000)])
def test_a_shuffled_file_is_counted_again_only_if_it_is_too_large_to_compare(memory, counted):
    lines = [f"w{n} x" for n in range(3000)]
    store = ngramdb.create("s.db")
    store.add(lines, name="n")
    before = counts(store)
    random.Random(0).shuffle(lines)
    assert store.add(lines, name="n", update=True, memory=memory).sentences == counted
    assert counts(store) == before and store.check().ok


def test_removals_go_along_in_a_merge_and_a_backup():
    store = ngramdb.create("s.db")
    store.ingest(save("t.jsonl", ("a", "ann"), ("b", "bob")), keep="by")
    store.backup("before.db")
    store.remove(where="by = 'ann'")
    store.backup("backup.db")
    cli("merge", "merged.db", "s.db")
    save("t.jsonl", ("a", "ann"), ("b", "bob"), ("c", "cy"))
    for copy in map(ngramdb.open, ["backup.db", "merged.db"]):
        assert copy.merge("before.db").withheld == 1
        assert copy.ingest("t.jsonl", sync=True, keep="by").withheld == 1
        assert held(copy) == [("b", "bob"), ("c", "cy")] and copy.check().ok


def test_a_merge_takes_the_chosen_documents():
    store = ngramdb.create("s.db")
    store.ingest(save("t.jsonl", ("a", "ann"), ("b", "bob")), keep="by")
    store.add("c", name="none chosen")
    cli("merge", "part.db", "s.db", "--where", "by = 'bob'")
    part = ngramdb.open("part.db")
    assert held(part) == [("b", "bob")] and counts(part) == counts(build("b"))
    assert len(part.sources()) == 1 and part.check().ok
    old = format_1_store()
    old.merge(store, where="by = 'bob'")
    assert counts(old) == counts(part) and held(old) == held(part)
    assert part.ingest("t.jsonl", sync=True, keep="by").words == 1


@pytest.mark.parametrize("tokens_only", [False, True])
def test_an_upgraded_source_gains_its_documents_at_the_next_sync(tokens_only):
    store = ngramdb.create("s.db")
    write("in/a.txt", "One  file")
    store.ingest(save("in/t.jsonl", ("a", "ann"), ("b", "bob")).parent)
    old = as_older_format(store)
    plain_sql(old.path, f"UPDATE _sources SET added_at = '{LONG_AGO}'")
    before = counts(old), old.info().models
    old.upgrade(tokens_only=tokens_only)
    assert held(old) == [("One file", None), ("a\nb", None)] and old.check().ok
    with pytest.raises(ngramdb.SourceError, match="stands for its 2 documents"):
        old.remove(where="sentences = 2")
    assert old.ingest("in").unchanged == 2
    assert old.ingest("in", sync=True).words == 0
    assert [text for text, _ in held(old)] == ["One file" if tokens_only else "One  file", "a", "b"]
    assert {each.added_at for each in old.documents()} == {LONG_AGO}
    assert (counts(old), old.info().models) == before and old.check().ok
    assert old.ingest("in", sync=True).unchanged == 2


@pytest.mark.parametrize("version", [1, 2])
def test_a_frozen_store_has_a_row_for_each_source_after_an_upgrade_or_a_merge(version):
    shutil.copyfile(ROOT / f"tests/fixtures/format-{version}.db", "old.db")
    cli("merge", "merged.db", "old.db")
    cli("upgrade", "old.db")
    for store in map(ngramdb.open, ["old.db", "merged.db"]):
        sizes = [(each.name, each.words) for each in store.sources() if each.documents]
        assert [(each.source, each.words) for each in store.documents(100)] == sizes
        assert store.check().ok


def test_an_upgraded_file_that_was_removed_stays_out():
    old = as_older_format(ingested("gone"))
    path = write(old.sources()[0].name, "gone, and changed")
    old.remove(where="words = 1")
    assert old.ingest(path, sync=True).withheld == 1
    assert not counts(old) and old.check().ok


def test_a_removed_row_does_not_take_the_place_of_an_equal_one_that_left():
    store = ngramdb.create("s.db")
    store.ingest(save("t.jsonl", ("ok", "ann"), ("ok", "bob")), keep="by")
    store.remove(where="by = 'ann'")
    store.ingest(save("t.jsonl", ("ok", "ann"), ("ok", "robert")), keep="by", update=True)
    assert held(store) == [("ok", "robert")]
    store.ingest(save("t.jsonl", ("ok", "ann")), keep="by", update=True)
    assert held(store) == []


@pytest.mark.parametrize("options", [{"keep": "by"}, {"keep": "by", "label_column": "by"}, {}])
def test_renaming_several_files_loses_nothing_and_brings_nothing_back(options):
    save("in/a.jsonl", ("ok", "ann"), ("ok", "bob"), ("thanks", "ann"))
    save("in/b.jsonl", ("ok", "ann"), ("hi", "cy"))
    save("in/c.jsonl", ("thanks", "dee"), ("bye", "dee"))
    store = ngramdb.create("s.db", order=1)
    store.ingest("in", **options | {"keep": "by"})
    store.remove(where="by = 'ann'")
    before = sorted(held(store)), counts(store)
    for name in "abc":
        os.rename(f"in/{name}.jsonl", f"in/{name}2.jsonl")
    assert store.ingest("in", sync=True, **options).withheld == 3
    assert counts(store) == before[1]
    assert sorted(held(store)) == before[0]


def test_renaming_a_folder_does_not_multiply_its_hashes():
    for n in range(40):
        write(f"in/old/{n}.txt", f"text {n}")
    store = ngramdb.create("s.db")
    store.ingest("in")
    store.remove(where="source LIKE '%1.txt'")
    os.rename("in/old", "in/new")
    assert store.ingest("in", sync=True).withheld == 4
    assert plain_sql("s.db", "SELECT count(*) FROM _withheld") == [(8,)]  # under both names


def test_a_lost_label_keeps_nothing_out_of_other_sources_in_a_merge():
    ours, theirs = ngramdb.create("s.db"), ngramdb.create("other.db")
    ours.ingest(save("t.jsonl", ("ok", "a"), ("fine", "b")), label_column="by")
    ours.remove(model="a", where="1")
    theirs.ingest(save("t.jsonl", ("fine", "b")), label_column="by")
    theirs.add("ok", name="z")
    assert ours.merge(theirs, update=True).withheld == 0
    save("t.jsonl", ("ok", "a"), ("fine", "b"))
    assert ours.ingest("t.jsonl", label_column="by", update=True).withheld == 1


def test_a_merge_takes_new_fields_from_a_store_without_wording():
    ours, theirs = ngramdb.create("s.db"), ngramdb.create("other.db", tokens_only=True)
    for store, by in (ours, "ann"), (theirs, "bob"):
        store.add(["One  two", "three"], name="n", fields={"by": by})
    assert ours.merge(theirs, update=True).updated == 1
    assert held(ours) == [("One  two", "bob"), ("three", "bob")] and ours.check().ok


def test_a_withheld_count_list_leaves_no_tokens():
    store = ngramdb.create("s.db", order=1)
    store.ingest(write("a.counts", "xyzzy\t2\n"))
    store.remove(where="1")
    assert store.ingest(write("a.counts", "xyzzy\t2\n\n"), update=True).withheld == 1
    assert store.check().ok


def test_keeping_another_column_does_not_swap_a_removed_row_for_an_equal_one():
    store = ngramdb.create("s.db")
    store.ingest(save("t.jsonl", ("ok", "ann"), ("ok", "bob")), keep="by")
    store.remove(where="by = 'ann'")
    store.ingest("t.jsonl", keep=["by", "text"], update=True)
    assert held(store) == [("ok", "bob")]
