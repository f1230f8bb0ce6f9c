"""Tests of the rules for names, duplicates, updates, removals and merges."""

import hashlib
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
from helpers import build, cli, cli_json, counts, posix_only, run, write

import ngramdb


def outcome(changes):
    """Return the tallies of a write's report that are not 0, by name."""
    names = ("added", "updated", "removed", "unchanged", "duplicates")
    return {name: getattr(changes, name) for name in names if getattr(changes, name)}


def test_a_known_name_is_unchanged_or_needs_update(store):
    write("a.txt", "one two\n")
    assert outcome(store.ingest("a.txt")) == {"added": 1}
    before = Path("s.db").read_bytes()
    assert outcome(store.ingest("a.txt")) == {"unchanged": 1}
    assert Path("s.db").read_bytes() == before
    write("a.txt", "one  two\r\n\r\n")
    assert outcome(store.ingest("a.txt")) == {"unchanged": 1}
    write("a.txt", "three\n")
    with pytest.raises(ngramdb.SourceError, match="update=True"):
        store.ingest([write("b.txt", "four"), "a.txt"])
    assert store.model().count("four") == 0
    assert outcome(store.ingest("a.txt", update=True)) == {"updated": 1}
    assert [store.model().count(word) for word in ("one", "three")] == [0, 1]


def test_the_hash_is_that_of_the_tokens(store):
    store.add(["a  überlangeswortmitvielenbytes", "", "exactly7 1234567"], name="text")
    text = "a überlangeswortmitvielenbytes \nexactly7 1234567 \n"
    assert store.sources()[-1].sha256 == hashlib.sha256(text.encode()).hexdigest()


def test_other_options_read_an_unchanged_file_again(store):
    store.ingest(write("a.txt", "One thing. Another thing.\n"))
    assert outcome(store.ingest("a.txt", split="sentences", update=True)) == {"updated": 1}


def test_a_duplicate_counts_once_while_any_name_holds_it(store):
    changes = store.ingest([write("a.txt", "twin"), write("b.txt", "twin")])
    assert (outcome(changes), changes.words) == ({"added": 1, "duplicates": 1}, 1)
    store.remove("a.txt")
    assert store.model().count("twin") == 1
    store.remove("b.txt")
    assert store.model().count("twin") == 0


def test_unnamed_streams_always_count():
    for _ in range(2):
        run("ingest", "s.db", "-", input=b"again\n")
    ngramdb.open("s.db").add("again")
    assert cli_json("count", "s.db", "again") == [{"count": 3}]
    assert len({source["name"] for source in cli_json("sources", "s.db")}) == 3


def test_sync_touches_only_its_own_folder(store):
    for name in "in/a", "in/b", "in/c", "in/skip", "inner/d":
        write(f"{name}.txt", name)
    store.ingest(["in", "inner"])
    write("in/a.txt", "changed")
    write("in/e.txt", "new")
    os.unlink("in/b.txt")
    shutil.rmtree("inner")
    changes = store.ingest("in", sync=True, exclude="skip*")
    assert outcome(changes) == {"added": 1, "updated": 1, "removed": 1, "unchanged": 1}
    assert {Path(s.name).stem for s in store.sources()} == {"a", "c", "d", "e", "skip", "pets"}


def test_sync_refuses_a_missing_or_empty_folder(store):
    store.ingest(write("in/a.txt", "kept").parent)
    os.unlink("in/a.txt")
    assert "would remove all" in cli("ingest", "s.db", "in", "--sync", code=1)
    os.rmdir("in")
    assert "cannot read" in cli("ingest", "s.db", "in", "--sync", code=1)
    assert store.model().count("kept") == 1


def test_a_named_folder_can_be_moved(store):
    store.ingest(write("here/a.txt", "one").parent, name="docs")
    os.rename("here", "there")
    assert outcome(store.ingest("there", name="docs", sync=True)) == {"unchanged": 1}
    assert store.remove("docs").removed == 1


def test_sync_follows_a_file_to_another_label():
    store = ngramdb.open_or_create("s.db")
    write("in/spam/a.txt", "buy")
    write("in/ham/b.txt", "hello")
    store.ingest("in", label_from="folder")
    os.rename("in/spam/a.txt", "in/ham/a.txt")
    store.ingest("in", label_from="folder", sync=True)
    assert [(model.name, model.documents) for model in store.info().models] == [("ham", 2)]


def test_a_table_that_loses_a_label():
    store = ngramdb.open_or_create("s.db")
    changes = store.ingest(write("t.csv", "text,y\none,a\ntwo,b\nthree,b\n"), label_column="y")
    assert changes.documents == {"a": 1, "b": 2}
    write("t.csv", "text,y\none,a\n")
    with pytest.raises(ngramdb.SourceError, match="update=True"):
        store.ingest("t.csv", label_column="y")
    assert outcome(store.ingest("t.csv", label_column="y", update=True)) == {
        "unchanged": 1,
        "removed": 1,
    }


def test_merging_a_table_that_lost_a_label():
    old, new = ngramdb.open_or_create("old.db"), ngramdb.open_or_create("new.db")
    old.ingest(write("t.csv", "text,y\none,a\ntwo,b\n"), label_column="y")
    new.ingest(write("t.csv", "text,y\none,a\ntwo,a\n"), label_column="y")
    old.merge(new, update=True)
    assert counts(old) == counts(new)


def test_a_labelled_sync_finds_sources_however_they_came(store):
    write("in/a/1.txt", "one")
    store.ingest(write("in/a/2.txt", "two"), model="a")
    os.unlink("in/a/2.txt")
    assert outcome(store.ingest("in", label_from="folder", sync=True)) == {"added": 1, "removed": 1}


@posix_only
def test_sync_with_files_behind_a_broken_link(store):
    write("in/a.txt", "one")
    write("disk/b.txt", "two")
    os.symlink("../disk", "in/link")
    store.ingest("in")
    shutil.rmtree("disk")
    assert "leads nowhere" in cli("ingest", "s.db", "in", "--sync", code=1)


def test_a_model_lasts_while_it_has_sources_or_parameters(store):
    for name in "plain", "tuned":
        store.add("words", model=name, name="shared")
    store.model("tuned").tune("words")
    store.remove("shared")
    assert [model.name for model in store.info().models] == ["default", "tuned"]
    store.remove(model="tuned", all=True)
    assert [model.name for model in store.info().models] == ["default"]


@pytest.mark.parametrize("error", [FileNotFoundError("mine"), sqlite3.OperationalError("mine")])
def test_the_callers_own_error_comes_through(error):
    def texts():
        yield "one"
        raise error

    with pytest.raises(type(error), match=r"^mine$"):
        ngramdb.open_or_create("s.db").add(texts())


def test_files_beside_a_store_are_left_alone():
    ngramdb.open_or_create("s").ingest([write("s-new", "one"), write("s-lock", "two")])
    assert Path("s-new").read_text() + Path("s-lock").read_text() == "onetwo"


def test_removal_leaves_no_trace(store):
    store.ingest(write("secret.txt", " ".join(f"xyzzy{n}" for n in range(3000))))
    os.unlink("secret.txt")
    assert b"xyzzy" in Path("s.db").read_bytes()
    store.close()
    cli("remove", "s.db", "secret.txt")
    cli("backup", "s.db", "copy.db")
    for file in Path().glob("*.db*"):
        assert b"xyzzy" not in file.read_bytes()
    cli("compact", "s.db")  # until then, the log has the name
    assert not any(b"secret.txt" in file.read_bytes() for file in Path().glob("s.db*"))


def test_removing_an_unknown_name_removes_nothing(store):
    assert "nothing was removed" in cli("remove", "s.db", "pets", "nope", code=1)
    assert len(store.sources()) == 1


def test_removing_a_model(store):
    store.add("the other", model="other")
    assert cli_json("remove", "s.db", "--all", "-m", "default")[0]["removed"] == 1
    assert store.model().vocabulary() == ["</s>", "<unk>", "other", "the"]
    assert store.check().ok


def test_merge_creates_a_store_with_the_same_settings():
    settings = {"order": 2, "lowercase": True, "vocab": ["a", "b", "unused"]}
    first, second = build(["A b c"], **settings), build(["b b"], **settings)
    assert cli_json("merge", "all.db", first.path, second.path)[0]["added"] == 2
    assert cli_json("merge", "all.db", first.path, "all.db")[0]["unchanged"] == 3
    merged = ngramdb.open("all.db")
    assert counts(merged) == counts(build(["A b c", "b b"], **settings))
    assert merged.model().vocab_size == 5
    assert "--order 2" in cli("merge", "all.db", build(["a"]).path, code=1)


@pytest.mark.parametrize(
    "option", [["--order", 2], ["--tokenizer", "chars"], ["--lowercase"], ["--vocab", "a.txt"]]
)
def test_contradicting_settings_are_refused(store, option):
    assert option[0] in cli("ingest", "s.db", write("a.txt", "new"), *option, code=1)
    assert len(store.sources()) == 1


def test_the_model_that_a_query_takes():
    store = ngramdb.create("s.db")
    lm = store.model(smoothing="mle")
    store.add("a", model="only")
    assert lm.prob("a") == 0.5
    store.add("b", model="second")
    with pytest.raises(ngramdb.ModelError, match="only, second"):
        lm.prob("a")
    store.add("a a a")
    assert lm.prob("a") == 0.75


@pytest.mark.parametrize("texts", [[], "", ["", " "]])
@pytest.mark.parametrize("name", [None, "new"])
def test_no_text_creates_no_model(store, texts, name):
    assert outcome(store.add(texts, model="e", name=name)) == {}
    run("ingest", "s.db", "-", "-m", "e", input=b"")
    assert [model.name for model in store.info().models] == ["default"]


def test_no_text_can_replace_a_sources_text(store):
    assert outcome(store.add([], name="pets", update=True)) == {"updated": 1}
    assert not counts(store)


def test_a_write_leaves_no_lock_file(store):
    store.add("more")
    assert not list(Path().glob("*ngramdb*"))


def test_labels_that_look_alike_are_separate_models_with_a_warning(caplog):
    store = ngramdb.create("s.db")
    store.ingest(write("t.csv", "text,label\na,Pos\nb,pos\nc,neg\n"), label_column="label")
    assert "separate models: Pos, pos" in caplog.text and len(store.info().models) == 3
