"""A new tokenizer, file format or command takes one small module and one line to register it."""

from contextlib import nullcontext
from pathlib import Path

from helpers import build, cli, cli_json, counts, write
from pytest import approx
from toys import length

import ngramdb
from ngramdb.batch import running
from ngramdb.batch.jobs import AddedColumns, Job, Started
from ngramdb.cli import program
from ngramdb.files import FORMATS, Format
from ngramdb.modelfiles import MODEL_FORMATS
from ngramdb.text import TOKENIZERS


def test_a_toy_tokenizer(monkeypatch):
    monkeypatch.setitem(TOKENIZERS, "syllables", "toys.reading:Syllables")
    store = build(["Ba-na-na"], tokenizer="syllables", lowercase=True)
    assert store.model().count("NA") == 2 and store.model().score("na-ba").oovs == 0
    assert store.model(smoothing="mle").generate()[0].text == "ba-na-na"
    assert store.check().ok


def test_a_toy_format(monkeypatch):
    monkeypatch.setitem(FORMATS, "script", Format("toys.reading:ScriptReader", (".script",)))
    store = ngramdb.open_or_create("s.db")
    path = write("play.script", "A> good day\nB> good night\n")
    assert store.ingest(path).documents == {"default": 2}
    assert counts(store) == counts(build(["good day", "good night"]))
    assert [record.kept["who"] for record in ngramdb.read(path, keep="who")] == ["A", "B"]


def test_a_toy_format_for_finished_models_is_written_loaded_imported_and_pruned(store, monkeypatch):
    monkeypatch.setitem(MODEL_FORMATS, "json", "toys.json_model:JsonFormat")
    lm, text = store.model(), "the cat sat on a zebra"
    lm.export("a.toy", "json")
    assert Path("a.toy").read_text().startswith('{"toy model": 3')
    assert ngramdb.is_model_file("a.toy")

    loaded = ngramdb.load("a.toy", "words")
    assert loaded.score(text).log10_prob == approx(lm.score(text).log10_prob)
    assert loaded.predict("the", 1)[0].token == lm.predict("the", 1)[0].token

    store.import_arpa("a.toy", model="copy")
    assert store.model("copy").score(text).log10_prob == approx(lm.score(text).log10_prob)

    budget = loaded.info().models[0].ngrams[0] + 3
    loaded.export("small.arpa", max_ngrams=budget)
    assert sum(ngramdb.load("small.arpa").info().models[0].ngrams) == budget


def test_a_toy_command_reads_tables_keeps_columns_and_prints_either_form(monkeypatch):
    monkeypatch.setattr(program, "commands", dict(program.commands))
    program.register("Look inside and export", length)
    write("t.csv", "id,text\n" + "".join(f"{n},{'x' * n}\n" for n in range(1, 2000)))
    assert cli("length", "one", "three") == "characters\n3\n5\n"
    expected = [{"id": str(n), "characters": n} for n in range(1, 2000)]
    assert cli_json("length", "-i", "t.csv", "--keep", "id") == expected
    assert "Print the number of characters" in cli("--help")


def test_a_toy_commands_task_can_write_a_table():
    table = write("t.csv", "id,text\n7,one\n8,three\n")
    added = AddedColumns.parse((), {"length": "characters"}, length.Length)
    job = Job("measuring", lambda _: nullcontext(Started(length.MEASURING, str)), added)
    running.write(job, table, "out.csv", lambda _: None)
    assert Path("out.csv").read_text() == "id,text,length\n7,one,3\n8,three,5\n"
