"""Which sources a name stands for, on Linux and on Windows."""

import os

import pytest
from helpers import build, cli_json, plain_sql, write

import ngramdb


def names(store):
    return sorted(source.name for source in store.sources())


def store_of(*sources):
    store = ngramdb.create("s.db")
    for number, name in enumerate(sources):
        store.add(f"text {number}", name=name)
    return store


NOTES = ["notes", "notes/monday", "notes/tuesday", "notes2", "other/a"]


@pytest.mark.parametrize(
    ("name", "removed"),
    [
        ("notes", ["notes"]),
        ("notes/", ["notes/monday", "notes/tuesday"]),
        ("notes/monday", ["notes/monday"]),
        ("other", ["other/a"]),
    ],
)
def test_an_exact_name_wins_over_a_folder(name, removed):
    store = store_of(*NOTES)
    assert store.remove(name).removed == len(removed)
    assert names(store) == [each for each in NOTES if each not in removed]


def test_a_files_own_path_wins_over_a_folder_of_names():
    store = store_of("notes/monday")
    store.ingest(write("notes", "a file"))
    store.remove("notes")
    assert names(store) == ["notes/monday"]


def test_a_slash_never_removes_the_source_without_it():
    store = store_of("notes", os.path.abspath("diary"))
    for name in "notes/", "diary/":
        with pytest.raises(ngramdb.SourceError):
            store.remove(name)


@pytest.fixture
def corpus():
    for name in "sailing/a", "sailing/b", "cooking/c":
        write(f"texts/{name}.txt", f"about {name}\n")


def test_names_below_a_given_name_have_slashes(corpus):
    cli_json("ingest", "s.db", "texts", "--name", "corpus")
    assert cli_json("remove", "s.db", "corpus/sailing")[0]["removed"] == 2
    assert names(ngramdb.open("s.db")) == ["corpus/cooking/c.txt"]


@pytest.mark.parametrize("name", ["corpus", "all/corpus"])
def test_names_that_were_stored_with_backslashes_still_match(corpus, name):
    store = ngramdb.create("s.db")
    store.ingest("texts", name=name)
    below = f"replace(substr(name, {len(name) + 1}), '/', '\\')"
    plain_sql("s.db", f"UPDATE _sources SET name = '{name}' || {below}")
    before = store.sources()
    assert store.ingest("texts", name=name, sync=True).unchanged == 3
    assert store.sources() == before

    os.remove("texts/cooking/c.txt")
    write("texts/sailing/a.txt", "new words\n")
    write("texts/sailing/d.txt", "another\n")
    changes = store.ingest("texts", name=name, sync=True)
    assert (changes.added, changes.updated, changes.removed, changes.unchanged) == (1, 1, 1, 1)
    assert store.remove(f"{name}/sailing/b.txt").removed == 1
    assert store.remove(f"{name}\\sailing").removed == 2
    assert not store.sources() and store.check().ok


def test_a_sync_guards_sources_that_have_backslashes(corpus):
    store = ngramdb.create("s.db")
    store.ingest("texts", name="corpus")
    plain_sql("s.db", "UPDATE _sources SET name = replace(name, '/', '\\')")
    os.remove("texts/sailing/a.txt")
    os.remove("texts/sailing/b.txt")
    with pytest.raises(ngramdb.SourceError, match="this would remove"):
        store.ingest("texts", name="corpus", sync=True)


@pytest.mark.skipif(os.name == "nt", reason="no file on Windows has a backslash in its name")
def test_a_backslash_in_a_files_name_is_not_a_folder():
    write("texts/a\\b.txt", "one\n")
    store = ngramdb.create("s.db")
    store.ingest("texts", name="corpus")
    write("texts/a/b.txt", "two\n")
    assert store.ingest("texts", name="corpus", sync=True).added == 1
    store.remove("corpus/a/b.txt")
    assert names(store) == ["corpus/a\\b.txt"]


def test_files_are_told_apart_where_every_inode_is_0(corpus, monkeypatch):
    """No file system here numbers its files so, and `os.stat` stands in for one."""

    class Unnumbered:
        st_ino = 0

        def __init__(self, status):
            self._status = status

        def __getattr__(self, name):
            return getattr(self._status, name)

    for name in "stat", "fstat":
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *a, real=real, **k: Unnumbered(real(*a, **k)))
    store = build("first")
    assert store.ingest("texts").added == 3
    store.model().export(write("out.arpa", "old"))
    with pytest.raises(ngramdb.ParameterError, match="sources"):
        store.model().export("texts/sailing/a.txt")
    assert store.model().count("about") == 3
