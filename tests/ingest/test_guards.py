"""Tests of the writes that are refused, and of what a store remembers so that they needn't be."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, build, cli, cli_json, counts, plain_sql, posix_only, run, write

import ngramdb
from ngramdb.ingest import remembering


def refused(*command):
    """Return a refused command's message, and assert that it left every file as it was."""

    def files():
        paths = (path for path in Path().rglob("*") if path.is_file())
        return {
            path: data for path in paths if (data := path.read_bytes()) and "-shm" not in path.name
        }

    before = files()
    message = run(*command, code=1).stderr.decode()
    assert files() == before
    return message


def five_files(folder="in"):
    for n in range(5):
        write(f"{folder}/{n}.txt", f"the words of {folder} {n}\n" * 30)


@pytest.mark.parametrize("kind", ["live", "backup", "format 1", "format 3"])
def test_a_sync_that_loses_over_half_of_the_words(kind):
    five_files()
    if kind.startswith("format"):  # whose upgrade is undone too
        shutil.copyfile(ROOT / f"tests/fixtures/format-{kind[-1]}.db", "s.db")
        shutil.move("in", "gone")
        write("in/cooking/bread.txt", "crumbs")
        write("in/sailing/storm.txt", "calm")
        command = "ingest", "s.db", "in", "--name", "topics", "--sync"
    else:
        run("ingest", "s.db" if kind == "live" else "live.db", "in")
        if kind == "backup":
            run("backup", "live.db", "s.db")
        for n in range(4):
            os.unlink(f"in/{n}.txt")
        command = "ingest", "s.db", "in", "--sync"
    assert "--max-removed 100%" in refused(*command)
    assert cli_json(*command, "--max-removed", "100%")[0]["removed"] >= 2
    assert cli("check", "s.db") == "ok\n"


def test_the_loss_is_net_of_what_is_added_and_judged_for_each_path():
    five_files("a")
    five_files("b")
    cli("ingest", "s.db", "a", "b")
    for n in range(4):
        os.rename(f"a/{n}.txt", f"b/moved-{n}.txt")
    cli("ingest", "s.db", "a", "b", "--sync")
    write("a/4.txt", "cut")
    assert "under " + os.path.abspath("a") in cli("ingest", "s.db", "a", "b", "--sync", code=1)
    write("a/new.txt", "other words come in their place\n" * 30)
    cli("ingest", "s.db", "a", "b", "--sync")


def test_a_text_file_that_shrinks_by_over_half_is_a_lost_document():
    five_files()
    cli("ingest", "s.db", "in")
    write("in/0.txt", "one line")
    write("in/1.txt", "the words of in 1\n" * 15)
    assert "1 of the 5 documents" in refused("ingest", "s.db", "in", "--sync", "--max-removed", 0)


@posix_only
@pytest.mark.parametrize("damage", ["zeroed", "broken link", "pipe"])
def test_a_file_that_is_no_longer_text_keeps_its_source(damage):
    five_files()
    cli("ingest", "s.db", "in")
    os.unlink("in/0.txt")
    if damage == "zeroed":
        write("in/0.txt", bytes(4096) + b"words")
        assert "with remove" in refused("ingest", "s.db", "in", "--update")
    elif damage == "pipe":
        os.mkfifo("in/0.txt")
    else:
        os.symlink("nowhere", "in/0.txt")
    assert "0.txt is no longer readable" in refused("ingest", "s.db", "in", "--sync")
    cli("remove", "s.db", "in/0.txt")
    assert cli_json("ingest", "s.db", "in", "--sync")[0]["unchanged"] == 4


@posix_only
@pytest.mark.parametrize(("old", "new"), [("Notes.txt", "notes.txt"), ("é.txt", "e\u0301.txt")])
@pytest.mark.parametrize("is_same_file", [True, False])
def test_a_sync_drops_a_name_that_only_finds_its_respelt_file(old, new, is_same_file):
    store = ngramdb.create("s.db")
    store.ingest(write(f"in/{old}", "some words").parent, name="in")
    # An excluded link is like the old name on macOS: it finds the file, and is not listed.
    (os.link if is_same_file else shutil.copyfile)(f"in/{old}", f"in/{new}")
    store.ingest("in", name="in", sync=True, exclude=old)
    names = {each.name.removeprefix("in/") for each in store.sources()}
    assert names == ({new} if is_same_file else {old, new})


def test_a_sync_keeps_the_sources_of_an_excluded_folder_that_is_closed(monkeypatch):
    five_files()
    write("in/closed/a.txt", "still there")
    store = ngramdb.create("s.db")
    store.ingest("in")

    def denying(function):  # since no mode closes a folder to root
        def call(path, **options):
            if str(path).endswith("a.txt"):
                raise PermissionError
            return function(path, **options)

        return call

    for name in "stat", "lstat":
        monkeypatch.setattr(os, name, denying(getattr(os, name)))
    assert store.ingest("in", sync=True, exclude="closed").removed == 0


def test_another_stores_backup():
    run("ingest", "a.db", write("a.txt", "ours"))
    build("theirs").backup("unrelated.db")
    assert "--force" in refused("restore", "a.db", "unrelated.db")
    assert cli_json("restore", "a.db", "unrelated.db", "--force")[0]["removed"] == 1


def described(store):
    return [
        (each.model, os.path.basename(each.source), each.sentences, each.fields)
        for each in store.documents(100)
    ]


def test_columns_labels_and_the_encoding_are_remembered_for_new_files_too():
    write("in/a.csv", "körper|by|kind\nEs geht. Gut.|ann|x\n".encode("cp1252"))
    options = "--text-column körper --keep by --label-column kind --delimiter | --encoding cp1252"
    cli("ingest", "s.db", "in", *options.split(), "--split", "sentences", "--language", "de")
    write("in/a.csv", "körper|by|kind\nEs ging. Gut.|ann|x\nNeu.|bob|y\n".encode("cp1252"))
    write("in/sub/b.csv", "körper|by|kind\nEins. Zwei.|cy|x\n".encode("cp1252"))
    cli("ingest", "s.db", "in", "--sync")
    store = ngramdb.open("s.db")
    assert described(store) == [
        ("x", "a.csv", 2, {"by": "ann"}),
        ("x", "b.csv", 2, {"by": "cy"}),
        ("y", "a.csv", 1, {"by": "bob"}),
    ]
    os.unlink("in/sub/b.csv")
    assert store.ingest("in", sync=True, split="lines", keep="").removed == 1
    assert store.ingest("in", sync=True).words == 0
    assert described(store) == [("x", "a.csv", 1, {}), ("y", "a.csv", 1, {})]


def test_each_file_keeps_its_own_options():
    store = ngramdb.create("s.db")
    store.ingest([write("in/a.txt", "é"), write("in/b.txt", "è")])
    store.ingest(write("in/old.txt", b"\xe0"), encoding="latin-1")
    store.ingest(write("in/t.csv", "body\nrow\n"), text_column="body")
    write("in/old.txt", b"\xe0 \xe2")
    write("in/new.txt", "ü")
    write("in/u.csv", "body\nnext\n")
    store.ingest("in", sync=True)
    assert [each.text for each in store.documents()] == ["é", "è", "ü", "à â", "row", "next"]


def test_a_side_table_and_folder_labels_are_remembered():
    write("corpus/x/a.txt", "one text")
    write("corpus/y/b.txt", "two texts")
    table = write("corpus/meta.csv", "file,year\nx/a.txt,1\ny/b.txt,2\nx/c.txt,3\nx/d.txt,4\n")
    store = ngramdb.create("s.db")
    store.ingest("corpus", name="c", label_from="folder", fields=table)
    os.rename("corpus", "moved")
    os.rename("moved/y/b.txt", "moved/y/renamed.txt")
    write("moved/x/c.txt", "three")
    store.ingest("moved", name="c", sync=True)
    write("moved/y/renamed.txt", "two texts, edited")
    store.ingest("moved", name="c", sync=True)
    write("moved/x/d.txt", "four")
    store.ingest("moved/x", name="c/x", sync=True)
    assert [(model, name, fields["year"]) for model, name, _, fields in described(store)] == [
        ("x", "a.txt", 1),
        ("x", "c.txt", 3),
        ("x", "d.txt", 4),
        ("y", "renamed.txt", 2),
    ]
    assert store.sources()[0].options == {"label_from": "folder", "fields": "meta.csv"}
    os.unlink("moved/meta.csv")
    assert "--fields" in cli("ingest", "s.db", "moved", "--name", "c", "--sync", code=1)


def test_a_new_path_in_an_ingested_folder_is_read_as_the_folder_was():
    store = ngramdb.create("s.db")
    store.ingest(
        write("in/x/a.csv", "text,by\none,ann\n").parent.parent, keep="by", label_from="folder"
    )
    store.ingest(write("alone/a.csv", "text,by\ntwo,ann\n"), keep="by")
    for name in "in/x/b.csv", "in/y/2027/c.csv", "alone/d.csv":
        path = write(name, f"text,by\n{name},bob\n")
        store.ingest(path.parent if "2027" in name else path, update=True)
    assert [(model, fields) for model, name, _, fields in described(store) if name > "b"] == [
        ("default", {}),
        ("x", {"by": "bob"}),
        ("y", {"by": "bob"}),
    ]


@pytest.mark.parametrize("name", ["in", "./in", "c", "../a/./in", "https://example.org"])
def test_a_new_file_finds_its_folder_under_any_name(name):
    store = ngramdb.create("s.db")
    store.ingest(write("in/a.csv", "text,by\none,ann\n").parent, name=name, keep="by")
    store.ingest(write("in/b.csv", "text,by\ntwo,bob\n"), name=f"{name}/b.csv", update=True)
    assert [each.fields for each in store.documents()] == [{"by": "ann"}, {"by": "bob"}]


@pytest.mark.parametrize("paths", [["in", "in/x"], ["in/x", "in"], ["in", "in/x/a.txt"]])
def test_paths_that_overlap_leave_each_file_under_its_label(paths):
    write("in/y/b.txt", "two")
    store = ngramdb.create("s.db")
    store.ingest(write("in/x/a.txt", "one").parent.parent, label_from="folder")
    write("in/x/a.txt", "one more")
    store.ingest(paths, update=True)
    assert [(each.model, each.text) for each in store.documents()] == [
        ("x", "one more"),
        ("y", "two"),
    ]


def test_new_paths_share_one_look_at_their_folder(monkeypatch):
    five_files()
    store, looks = ngramdb.create("s.db"), []
    store.ingest("in")
    was_given = remembering._was_given
    monkeypatch.setattr(remembering, "_was_given", lambda *a: looks.append(a) or was_given(*a))
    assert (
        store.ingest([write(f"in/new{n}.txt", f"n{n}") for n in range(9)], update=True).added == 9
    )
    assert len(looks) == 5


def test_a_remembered_encoding_does_not_garble_utf8():
    cli("ingest", "s.db", write("in/a.txt", b"Gr\xfc\xdfe").parent, "--encoding", "cp1252")
    write("in/b.txt", "schön")
    assert "b.txt is UTF-8" in refused("ingest", "s.db", "in", "--sync")
    cli("ingest", "s.db", "in/b.txt", "--update", "--encoding", "utf-8")
    cli("ingest", "s.db", "in", "--sync")
    assert [each.text for each in ngramdb.open("s.db").documents()] == ["Grüße", "schön"]


def test_text_files_that_swap_names_keep_their_own_fields():
    write("in/a.txt", "by ann")
    write("in/b.txt", "by bob")
    store = ngramdb.create("s.db")
    store.ingest("in", fields=write("meta.csv", "file,by\na.txt,ann\nb.txt,bob\n"))
    write("meta.csv", "file,by\n")
    write("in/a.txt", "by bob")
    write("in/b.txt", "by ann")
    store.ingest("in", sync=True)
    assert [each.fields["by"] for each in store.documents()] == ["bob", "ann"]


def test_new_strings_must_not_lose_their_sources_fields(store):
    store.add(["a"], name="n", fields={"by": "ann"})
    with pytest.raises(ngramdb.SourceError, match="would have none"):
        store.add(["a", "b"], name="n", update=True)
    assert store.add(["a", "b"], name="n", update=True, fields={}).updated == 1


@pytest.mark.parametrize("options", [[], ["--update"], ["--lowercase"]])
def test_a_second_selection_joins_the_first(options):
    ngramdb.create("all.db").add(["A", "B", "C"], name="n", fields=[{"k": k} for k in "abc"])
    for letter in "cac":
        cli("merge", "part.db", "all.db", "--where", f"k = '{letter}'", *options)
    part = ngramdb.open("part.db")
    assert [(each.number, each.text) for each in part.documents()] == [(1, "A"), (3, "C")]
    assert counts(part) == counts(build(["A", "C"], lowercase="--lowercase" in options))


def test_a_rebuild_carries_mixtures_and_tuning(caplog):
    shutil.copyfile(ROOT / "tests/fixtures/format-3-released.db", "live.db")
    cli("merge", "same.db", "live.db")
    assert "apply" not in caplog.text
    query = "The cook sees a whale.", "-s", "interpolated", "-m", "cooking"
    assert cli("score", "same.db", *query) == cli("score", "live.db", *query)
    assert not ngramdb.open("same.db").info("cooking").models[0].tuned[0].stale
    cli("merge", "new.db", "live.db", "--order", 4)
    assert "cooking's parameters of interpolated for order 3" in caplog.text
    assert cli("score", "new.db", *query, "--order", 3) == cli("score", "live.db", *query)
    assert ngramdb.open("new.db").info().mixtures == ngramdb.open("live.db").info().mixtures != {}
    cli("prob", "new.db", "boat", "-m", "both")
    cli("merge", "low.db", "live.db", "--order", 2, "--where", "model = 'cooking'")
    assert "the mixture both" in caplog.text and cli("check", "low.db") == "ok\n"


@posix_only
def test_the_next_backup_deletes_the_copy_of_a_killed_one(store):
    script = (
        "import ngramdb, os, sys, ngramdb.db.maintenance as m\n"
        "m.seal = lambda path: (print(flush=True), sys.stdin.read())\n"
        "ngramdb.open('s.db').backup('out/monday.db')"
    )
    other = write("out/.0123abcd.lm.arpa.part", "an export at work")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as slow:
        slow.stdout.readline()
        store.backup("out/tuesday.db")
        assert len(list(Path("out").glob(".*monday.db.part"))) == 1
        slow.kill()
    store.backup("out/tuesday.db")
    assert sorted(os.listdir("out")) == [other.name, "tuesday.db"]


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE _sources SET name = 'pats'",
        "UPDATE _models SET name = 'defaulx'",
        "UPDATE _sources SET added_at = '2001-01-01T00:00:00Z'",
    ],
)
def test_check_notices_a_changed_name_or_time(store, edit):
    plain_sql("s.db", edit)
    assert "were changed" in " ".join(store.check().problems)


def test_an_update_remembers_utf_8_with_a_signature(store):
    store.ingest(write("a.txt", "café"), encoding="utf-8-sig")
    assert store.ingest(write("a.txt", "café noir"), update=True).updated == 1


def test_one_files_format_does_not_decide_how_its_folder_is_listed(store):
    write("d/README.md", "old words")
    write("d/a.txt", "some text")
    store.ingest("d")
    store.ingest(write("d/x.dat", "text\na row\n"), format="csv")
    write("d/README.md", "new words")
    store.ingest("d", update=True)
    assert [store.model().count(word) for word in ("old", "new", "text")] == [0, 1, 1]
