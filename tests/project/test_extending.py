"""A new tokenizer or format takes one class and one line in a registry."""

from helpers import build, counts, write

import ngramdb
from ngramdb.inputs.formats.registry import FORMATS, Format
from ngramdb.tokens.registry import TOKENIZERS


def test_a_toy_tokenizer(monkeypatch):
    monkeypatch.setitem(TOKENIZERS, "syllables", "toys:Syllables")
    store = build(["Ba-na-na"], tokenizer="syllables", lowercase=True)
    assert store.model().count("NA") == 2 and store.model().score("na-ba").oovs == 0
    assert store.model(smoothing="mle").generate()[0].text == "ba-na-na"
    assert store.check().ok


def test_a_toy_format(monkeypatch):
    monkeypatch.setitem(FORMATS, "script", Format("toys:ScriptReader", (".script",)))
    store = ngramdb.open_or_create("s.db")
    path = write("play.script", "A> good day\nB> good night\n")
    assert store.ingest(path).documents == {"default": 2}
    assert counts(store) == counts(build(["good day", "good night"]))
    assert [record.kept["who"] for record in ngramdb.read(path)] == ["A", "B"]
