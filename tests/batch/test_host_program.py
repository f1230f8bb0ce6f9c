"""The library leaves the program that imports it as it was, and prints nothing in it."""

import csv
from pathlib import Path

import numpy as np
from helpers import write

import ngramdb


def test_reading_csv_neither_changes_nor_heeds_the_programs_limit_on_a_cell():
    usual = csv.field_size_limit(10)
    try:
        records = ngramdb.read(write("a.csv", "text\n" + "long " * 50_000))
        assert [(len(each.text), csv.field_size_limit()) for each in records] == [(250_000, 10)]
    finally:
        assert csv.field_size_limit(usual) == 10


def test_no_scalar_is_appended_to_an_array_of_another_type(store, monkeypatch):
    """NumPy 2.6 warns of that, since the result's type is going to change."""
    append, calls = np.append, []

    def checked(first, second):
        result = append(first, second)
        if {type(first), type(second)} & {int, float}:
            assert result.dtype == np.result_type(first, second)
        calls.append(result)
        return result

    monkeypatch.setattr(np, "append", checked)
    store.ingest(write("a.txt", "\n".join(f"the cat {n} sat" for n in range(300))))
    for format in "arpa", "kenlm", "kenlm-trie":
        store.model().export(format, format, max_ngrams=500)
        assert ngramdb.load(format).perplexity(Path("a.txt")).oovs == 0
    store.import_arpa("arpa", model="imported")
    store.model(mix=["default", "imported"]).export("mixed.arpa")
    assert store.model(adapt=True).predict("the cat") and store.search("cat") and calls
