"""Fingerprints of input files, which must never change because stores hold them."""

import gzip
from dataclasses import dataclass

import pytest
from helpers import ingested, write

from ngramdb.files.fingerprints import fingerprint
from ngramdb.files.input_file import InputFile
from ngramdb.files.options import ReadOptions
from ngramdb.files.reader import reader_for


@pytest.mark.parametrize(
    ("name", "options", "released"),
    [
        ("a.txt", {"include": "*"}, "518d6d951a8dfe112344f8f1039988ee"),
        (
            "a.csv",
            {"text_column": [1, "b"], "encoding": "latin-1", "delimiter": "tab"},
            "653dca38f628fcea0d6eb431878b8b1a",
        ),
    ],
)
def test_a_fingerprint_is_that_of_the_first_release(name, options, released):
    store = ingested("a\tb\nc\td\n", name, **options)
    assert list(store.sql("SELECT fingerprint FROM _sources")) == [(released,)]


def test_a_new_option_changes_a_fingerprint_only_when_it_is_set():
    @dataclass(frozen=True)
    class Later(ReadOptions):
        shout: bool = False

    file = InputFile(str(write("a.txt", "a")), "a.txt", "text", 1)
    before = fingerprint(file, ReadOptions())
    assert fingerprint(file, Later()) == before != fingerprint(file, Later(shout=True))


@pytest.mark.parametrize(
    "content", [b"", b"a\n" * 99_999, gzip.compress(b"a") + bytes(99)], ids=len
)
def test_a_reader_gives_the_fingerprint_of_the_bytes_that_it_read(content):
    file = InputFile(str(write("a.txt", content)), "a.txt", "text", len(content))
    expected = fingerprint(file, ReadOptions())
    with reader_for(file, ReadOptions(), fingerprinted=True) as reader:
        list(reader.running_text())
        write("a.txt", "changed")
        assert reader.fingerprint() == expected != fingerprint(file, ReadOptions())
