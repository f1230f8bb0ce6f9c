"""Commands that are given a model file, and KenLM binaries that are damaged."""

import gzip
import pickle
from pathlib import Path

import pytest
from helpers import ARPA, build, cli, cli_json, use_loops, write
from pytest import approx

import ngramdb
from ngramdb.compat import kenlm as stand_in
from ngramdb.finished.formats.probing import ProbingFormat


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


def test_a_binary_cannot_list_its_ngrams_or_be_compressed(binary):
    assert "don't reveal" in cli("export", "a.bin", "out.arpa", code=1)
    assert "don't reveal" in cli("import", "s.db", "a.bin", code=1)
    assert "can't be compressed" in cli("export", "a.arpa", "o.gz", "--format", "kenlm", code=1)
    packed = write("a.gz", gzip.compress(binary.read_bytes()))
    assert "unpack it" in cli("score", packed, "a", code=1)
    cli("export", "a.bin", "out.vocab")
    assert Path("out.vocab").read_text() == "</s>\n<unk>\nfox\nred\n"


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
        with pytest.raises(ngramdb.InputError, match="damaged"):
            query()
