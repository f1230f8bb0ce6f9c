"""A zip or tar archive is read as a folder."""

import gzip
import io
import os
import pickle
import stat
import tarfile
import zipfile
from pathlib import Path
from unittest.mock import Mock

import pytest
from helpers import cli, cli_json, counts, posix_only, write

import ngramdb
from ngramdb import limits

FILES = {
    "x/b.txt": b"the cat sat",
    "x/a.csv.gz": gzip.compress(b"text\nthe dog ran\n"),
    "y/é.txt": b"a bird",
    "y/.hidden": b"no",
    "y/logo.png": b"\x89PNG",
}


def pack(name, files, method=zipfile.ZIP_DEFLATED):
    Path(name).parent.mkdir(exist_ok=True)
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w") as archive:
            for path, content in files.items():
                archive.writestr(zipfile.ZipInfo(path), content, method)
    else:
        with tarfile.open(name, "w:" + name.partition(".tar")[2][1:]) as archive:
            for path, content in files.items():
                info = tarfile.TarInfo(path)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return Path(name)


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.tar.xz"])
def test_an_archive_is_ingested_and_synced_as_its_folder_is(name):
    for path, content in FILES.items():
        write(f"folder/{path}", content)
    plain, store = ngramdb.open_or_create("plain.db"), ngramdb.open_or_create("s.db")
    expected = plain.ingest("folder", name="n", label_from="folder")
    assert store.ingest(pack(name, FILES), label_from="folder") == expected
    assert counts(store) == counts(plain)
    assert store.sources()[-1].name == os.path.abspath(f"{name}/y/é.txt")
    assert store.ingest(name, sync=True, exclude="x").removed == 0
    pack(name, {"x/a.csv.gz": FILES["x/a.csv.gz"], "x/b.txt": b"the cat ran"})
    changes = store.ingest(name, sync=True)
    assert (changes.unchanged, changes.updated, changes.removed) == (1, 1, 1)
    assert "overwrit" in cli("export", "s.db", name, "-m", "x", "--format", "arpa", code=1)
    assert store.remove(name).removed == 2


def test_archives_in_a_folder_and_in_each_other(store):
    inner = pack("inner.tar.gz", {"a.txt": b"one", "b.md": b"two"}).read_bytes()
    middle = pack("middle.zip", {"inner.tar.gz": inner}, zipfile.ZIP_BZIP2).read_bytes()
    outer = pack("in/outer.zip", {"middle.zip": middle}).read_bytes()
    write("in/c.txt", "three")
    corpus = pickle.loads(pickle.dumps(ngramdb.read("in", include="*.txt")))
    assert [record.text for record in corpus] == ["three", "one"]
    assert [record.text for record in ngramdb.read("in", include="*.zip")] == ["one", "two"]
    assert store.ingest("in").added == 3
    for excluded in "outer.zip", "*.gz":
        assert store.ingest("in", sync=True, exclude=excluded).removed == 0
    assert "limit of 3" in cli("ingest", "s.db", pack("deep.zip", {"o.zip": outer}), code=1)


def test_syncing_an_unchanged_zip_opens_no_member(store, monkeypatch):
    store.ingest(pack("a.zip", {f"{n}.txt": b"%d" % n for n in range(50)}))
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    assert store.ingest("a.zip", sync=True).unchanged == 50


def test_a_tar_is_unpacked_a_few_times_however_many_files_it_has(store, monkeypatch):
    pack("a.tar.gz", {f"{-n}.txt": b"the cat %d" % n for n in range(60)})
    opened, open_file = [], io.FileIO
    monkeypatch.setattr(io, "FileIO", lambda path: opened.append(path) or open_file(path))
    cli("score", "s.db", "-i", "a.tar.gz", "-o", "out/")
    assert len(list(Path("out").glob("*.jsonl"))) == 60 and 0 < len(opened) < 5


@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
def test_outputs_stay_in_their_folder_and_follow_the_members(store, name):
    files = {"../../up.txt": b"the cat", "/top/a.txt": b"the dog", "C:\\w\\b.txt": b"a dog"}
    arguments = "score", "s.db", "-i", pack(name, files), "-o", "deep/out/"
    cli(*arguments)
    written = {path.as_posix() for path in Path().rglob("*.jsonl")}
    assert written == {f"deep/out/{each}.jsonl" for each in ("up", "top/a", "w/b")}
    pack(name, files | {"../../up.txt": b"the rat"})
    assert (
        cli_json(*arguments)[0]["skipped"] == 2 and "rat" in Path("deep/out/up.jsonl").read_text()
    )


@pytest.mark.parametrize("length", [0, 100, 515, 1024, 1100, 2048])
def test_a_truncated_tar_is_refused_wherever_it_ends(length):
    os.truncate(pack("a.tar", {"a.txt": b"one two", "b.txt": b"three"}), length)
    assert "cannot read" in cli("ingest", "s.db", "a.tar", code=1)


def test_an_encrypted_or_damaged_member_is_named():
    whole = pack("a.zip", {"a.txt": b"one two"}, zipfile.ZIP_STORED).read_bytes()
    write("a.zip", whole.replace(b"two", b"too"))
    assert "a.txt: it is truncated or damaged" in cli("ingest", "s.db", "a.zip", code=1)
    flags = whole.index(b"PK\1\2") + 8
    write("a.zip", whole[:flags] + b"\1" + whole[flags + 1 :])
    assert "a.txt: it is encrypted" in cli("ingest", "s.db", "a.zip", code=1)


def test_the_limits_hold_for_an_archive_as_a_whole(monkeypatch):
    bomb = gzip.compress(b"a b\n" * 5_000_000)  # which alone is within the limit
    pack("a.zip", {f"{n}.txt.gz": bomb for n in range(100)})
    assert "unpacks to more than" in cli("ingest", "s.db", "a.zip", code=1)
    monkeypatch.setattr(limits, "MAX_MEMBERS", 99)
    assert "more files than the limit" in cli("ingest", "s.db", "a.zip", code=1)


def test_an_archive_that_changes_after_its_listing_is_not_misread():
    corpus = ngramdb.read(pack("a.tar", {"a.txt": b"one"}))
    pack("a.tar", {"b.txt": b"x" * 20_000})
    with pytest.raises(ngramdb.InputError, match="has changed"):
        list(corpus)


@posix_only
def test_an_archive_loses_no_file_that_its_folder_would_give():
    names = "faq/Q:1.txt", "faq/A:1.txt", "posts/_index.txt", "data/_SUCCESS", "data/a=1/t.parquet"
    found = ngramdb.read(pack("a.zip", dict.fromkeys(names, b"x")), exclude="*.parquet")
    assert [file.below for file in found.files] == [names[1], names[0], names[2]]
    write("in/y/b.txt", "other")
    os.link(write("in/x/a.txt", "linked"), "in/y/c.txt")
    with tarfile.open("a.tar", "w") as archive:
        archive.add("in", ".")
    labelled = [(each.label, each.text) for each in ngramdb.read("a.tar", label_from="folder")]
    assert sorted(labelled) == [("x", "linked"), ("y", "linked"), ("y", "other")]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_two_files_of_one_name_are_read_only_if_it_is_clear_which_is_meant(store, caplog):
    def texts(name, *files, **options):
        pairs = Mock(items=lambda: [("b.txt", b"other"), *files])
        return [record.text for record in ngramdb.read(pack(name, pairs), **options)]

    old, new = ("a.txt", b"old"), ("./a.txt", b"new")
    assert texts("a.tar", old, new) == ["other", "new"]
    assert texts("a.zip", old, old) == ["old", "other"]
    assert texts("a.zip", old, new, exclude="a.txt") == ["other"] and not caplog.text
    store.ingest(pack("a.zip", dict([new, ("b.txt", b"other")])))
    for name, *files in ("a.zip", old, new, new), ("a.tar", old, ("../a.txt", b"new")):
        with pytest.raises(ngramdb.InputError, match=r"a\.txt: its archive has different files"):
            texts(name, *files)
        assert "--exclude" in cli("ingest", "s.db", name, "--sync", code=1)


@posix_only
@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
def test_a_link_is_followed_only_within_its_archive(name, caplog):
    links = {"x/a.txt": "../y/b.txt", "y/b.txt": "../.blobs/1", "x/loop": "loop", "x/up": "../../z"}
    pack(name, {".blobs/1": b"linked", "z": b"no"})
    with zipfile.ZipFile(name, "a") if name == "a.zip" else tarfile.open(name, "a") as archive:
        for path, target in links.items():
            if name == "a.zip":
                (info := zipfile.ZipInfo(path)).external_attr = stat.S_IFLNK << 16
                archive.writestr(info, target)
            else:
                info = tarfile.TarInfo(path)
                info.type, info.linkname = tarfile.SYMTYPE, target
                archive.addfile(info)
    labelled = [(each.label, each.text) for each in ngramdb.read(name, label_from="folder")]
    assert labelled == [("x", "linked"), ("y", "linked")]
    assert caplog.text.count("a link to a folder, or out of it") == 2
