"""Commands that are given a model file, and KenLM binaries that are damaged."""

import gzip
import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
from helpers import ARPA, build, cli, cli_json, posix_only, until, use_loops, write
from pytest import approx

import ngramdb
from ngramdb.compat import kenlm as stand_in
from ngramdb.modelfiles.hashing import word_key
from ngramdb.modelfiles.kenlm_probing import ProbingFormat


@pytest.fixture
def binary():
    """Write the sample model as `a.arpa` and `a.bin`, and return the binary's path."""
    ngramdb.load(write("a.arpa", ARPA)).export("a.bin", "kenlm")
    return Path("a.bin")


@pytest.mark.parametrize("path", ["a.arpa", "a.bin"])
def test_commands_take_a_model_file(binary, path):
    rows = cli_json("prob", path, "fox", "--context", "RED", "--lowercase")
    assert rows[0]["prob"] == approx(0.8)
    assert cli_json("score", path, "red, fox", "--tokenizer", "words")[0]["tokens"] == 4
    rows = cli_json("perplexity", path, write("t.txt", "red fox"))
    assert rows[0]["perplexity"] == approx(0.288 ** (-1 / 3))
    assert cli_json("predict", path, "red", "--prefix", "f")[0]["token"] == "fox"
    assert cli("generate", path, "--temperature", 0) == "red fox\n"
    assert cli_json("info", path)[0]["models"][0]["ngrams"] == [5, 4, 1]
    assert cli("info", path)
    terms = cli_json("prob", path, "red", "--context", "<s> red", "--explain")[0]["terms"]
    assert [(t["listed"], t["backoff"], t["share"]) for t in terms] == [
        (False, approx(0.5), 0),
        (False, approx(2 / 7), 0),
        (True, 0, approx(1)),
    ]
    assert "absent" in cli("prob", path, "red", "--context", "red", "--explain")
    for command in (
        ["count", "red"],
        ["tune", "t.txt"],
        ["prob", "a", "-s", "mle"],
        ["generate", "--novel"],
    ):
        assert "counts" in cli(command[0], path, *command[1:], code=1)
    assert "an input" in cli("export", path, path, code=1)
    assert pickle.loads(pickle.dumps(ngramdb.load(path))).prob("fox", "red") == approx(0.8)


def test_a_binary_keeps_its_tokenizer_beside_it():
    lm = build(["The fox, ran."], lowercase=True).model()
    lm.export("a.bin", "kenlm")
    lm.export("b.bin")
    assert ngramdb.load("a.bin").score("THE fox, ran.").log10_prob == approx(
        lm.score("the fox, ran.").log10_prob, abs=1e-5
    )
    assert ngramdb.load("a.bin", "verbatim", False).score("THE fox, ran.").oovs == 3
    assert Path("b.bin").read_text().startswith("\\data\\")
    assert not Path("b.bin.json").exists()
    write("a.bin.json", '{"lowercase": "yes"}')
    assert "a.bin.json" in cli("score", "a.bin", "a", code=1)


@pytest.mark.parametrize("other", ['{"tokenizer": "bert", "epochs": 3}', "[1]", "notes"])
def test_settings_do_not_replace_another_file(store, other):
    beside = write("m.bin.json", other)
    assert "m.bin.json is another file" in cli(
        "export", "s.db", "m.bin", "--format", "kenlm", code=1
    )
    assert beside.read_text() == other and not Path("m.bin").exists()


def test_settings_apply_only_to_their_own_binary(binary, caplog):
    lower = build(["red fox"], lowercase=True).model()
    lower.export("m.bin", "kenlm")
    early = pickle.dumps(ngramdb.load("m.bin"))
    for name in "m.bin", "m.bin.json":
        shutil.copyfile(name, f"copy-{name}")
    assert ngramdb.load("copy-m.bin").score("RED").oovs == 0 and not caplog.text
    os.replace(binary, "m.bin")
    assert ngramdb.load("m.bin").score("RED").oovs == pickle.loads(early).score("RED").oovs == 1
    assert "m.bin.json is ignored" in caplog.text
    lower.export("m.bin", "kenlm")
    assert ngramdb.load("m.bin").score("RED").oovs == 0


def test_settings_without_a_fingerprint_apply_and_may_be_replaced(binary, store, caplog):
    write("a.bin.json", '{"tokenizer": "words", "lowercase": true, "token_rules": 2}\n')
    assert ngramdb.load("a.bin").score("RED").oovs == 0 and not caplog.text
    before = Path("a.bin").read_bytes()
    with pytest.raises(ngramdb.ParameterError, match="not this model's"):
        store.model().export("a.bin", "arpa")
    assert Path("a.bin").read_bytes() == before
    store.model().export("a.bin", "kenlm")
    assert json.loads(Path("a.bin.json").read_text())["lowercase"] is False


@pytest.mark.parametrize("other", ["[1]", '{"tokenizer": {"type": "BPE"}, "epochs": 3}'])
def test_another_programs_settings_are_ignored(binary, other, caplog):
    write("a.bin.json", other)
    assert ngramdb.load("a.bin").prob("fox", "red") == approx(0.8)
    assert "a.bin.json is ignored" in caplog.text


def test_an_export_says_that_it_does_not_respell_words(caplog):
    write("up.arpa", ARPA.replace("red", "RED"))
    for options, warning in [
        (["--lowercase"], "ignores lowercase=True"),
        (["--tokenizer", "words", "--format", "vocab"], 'ignores tokenizer="words"'),
        (["--lowercase", "--format", "kenlm"], "the 1 word(s) with capitals"),
    ]:
        cli("export", "up.arpa", "out", *options)
        assert warning in caplog.text
    caplog.clear()
    cli("export", "up.arpa", "plain.arpa")
    cli("export", write("low.arpa", ARPA), "low.bin", "--lowercase", "--format", "kenlm")
    assert not caplog.text


@pytest.mark.parametrize("other", [ARPA.replace("-0.09691", "-0.5"), ARPA.replace("fox", "ox")])
@posix_only
def test_an_overwritten_binary_is_noticed(binary, other):
    ngramdb.load(write("b.arpa", other)).export("b.bin", "kenlm")
    lm, decoder, state = ngramdb.load("a.bin"), stand_in.Model("a.bin"), stand_in.State()
    decoder.BaseScore(state, "red", state)
    before = binary.stat()
    shutil.copyfile("b.bin", "a.bin")
    os.utime(binary, ns=(before.st_atime_ns, before.st_mtime_ns))
    for query in (
        lambda: lm.prob("fox", "red"),
        lambda: list(lm.score_many(["red fox"])),
        lambda: lm.perplexity(["red fox"]),
        lambda: lm.export("a.vocab"),
        lm.info,
        lm.generate,
        lambda: decoder.score("red fox"),
        lambda: "red" in decoder,
        lambda: decoder.BeginSentenceWrite(state),
        lambda: decoder.BaseFullScore(state, "fox", state),
        lambda: until(lambda: decoder.BaseScore(state, "fox", state) > 0),
    ):
        with pytest.raises(ngramdb.StoreError, match=r"overwritten.*mv"):
            query()


@posix_only
def test_a_binary_may_be_touched_moved_or_replaced(binary, store):
    lm = ngramdb.load("a.bin")
    for change in (
        lambda: os.utime(binary, (1, 1)),
        lambda: os.link(binary, "old.bin"),
        lambda: store.model().export(binary, "kenlm"),
        lambda: os.unlink("old.bin"),
    ):
        change()
        assert lm.prob("fox", "red") == approx(0.8)


def test_a_binary_cannot_list_its_ngrams_or_be_compressed(binary):
    assert "don't reveal" in cli("export", "a.bin", "out.arpa", code=1)
    assert "don't reveal" in cli("import", "s.db", "a.bin", code=1)
    assert "can't be compressed" in cli("export", "a.arpa", "o.gz", "--format", "kenlm", code=1)
    packed = write("a.gz", gzip.compress(binary.read_bytes()))
    assert "unpack it" in cli("score", packed, "a", code=1)
    cli("export", "a.bin", "out.vocab")
    assert Path("out.vocab").read_text() == "</s>\n<unk>\nfox\nred\n"


def test_a_marker_with_a_damaged_key_is_refused(binary):
    key = word_key(b"<s>").to_bytes(8, "little")
    with pytest.raises(ngramdb.InputError, match="damaged"):
        ngramdb.load(write("bad.bin", binary.read_bytes().replace(key, key[::-1])))


def test_every_truncation_is_refused(binary):
    data = binary.read_bytes()
    for size in range(len(data)):
        with pytest.raises(ngramdb.InputError):
            ngramdb.load(write(f"{size}.bin", data[:size]))


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("filling", [b"\x01", b"\xff"], ids=["a full table", "not numbers"])
def test_damaged_tables_give_an_error(binary, filling, compiled, monkeypatch):
    use_loops(monkeypatch, compiled)
    data = bytearray(binary.read_bytes())
    tables = ProbingFormat().open_tables("a.bin")
    part = tables.orders[1 if filling == b"\x01" else 0].tobytes()
    start = data.index(part)
    data[start : start + len(part)] = filling * len(part)
    path = write("bad.bin", bytes(data))
    for query in (
        lambda: ngramdb.load(path).score("fox red"),
        lambda: ngramdb.load(path).prob("fox", "red"),
        lambda: stand_in.Model(path).score("fox red"),
    ):
        with pytest.raises(ngramdb.NgramDBError, match="damaged"):
            query()


def test_a_binary_in_use_is_replaced_or_the_error_says_why(binary, store):
    lm = ngramdb.load("a.bin")
    if os.name == "nt":
        with pytest.raises(ngramdb.StoreError, match="a program has open"):
            store.model().export(binary, "kenlm")
    else:
        store.model().export(binary, "kenlm")
    assert lm.prob("fox", "red") == approx(0.8)
