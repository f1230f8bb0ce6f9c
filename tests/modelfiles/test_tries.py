"""Reading and writing KenLM's tries, with the real KenLM as the judge."""

import os
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import ARPA, build, cli, use_loops, write
from judging import build_with_kenlm, flat_scores, scores_word_by_word
from pytest import approx

import ngramdb
from ngramdb.compat import kenlm as stand_in

OPTIONS = [[], ["-a", 64], ["-q", 8, "-b", 5], ["-q", 3, "-b", 2, "-a", 2], ["-q", 17, "-a", 255]]


def build_trie(*options, arpa="k.arpa"):
    command = ["build_binary", "-S", "20M", *map(str, options), "trie", arpa, "k.trie"]
    subprocess.run(command, check=True, capture_output=True)


def assert_scores_as_kenlm(kenlm, path, lines, judge=None):
    """Assert that every way of scoring a file gives what KenLM gives for it, or for `judge`."""
    real, lm = kenlm.Model(judge or path), ngramdb.load(path)
    expected = flat_scores(real, lines)
    assert flat_scores(stand_in.Model(path), lines) == approx(expected, abs=1e-4)
    scores = [t for score in lm.score_many(lines, per_token=True) for t in score.per_token]
    figures = [(t.log10_prob, t.matched, t.oov) for t in scores]
    assert np.array(figures) == approx(expected, abs=1e-4)
    for markers in True, False:
        totals = [score.log10_prob for score in lm.score_many(lines, bos=markers, eos=markers)]
        assert totals == approx([real.score(line, markers, markers) for line in lines], abs=1e-3)


@pytest.mark.parametrize("pruning", [[], ["--prune", 0, 1]], ids=["whole", "pruned"])
@pytest.mark.parametrize("order", [2, 3, 4, 5, 6])
def test_kenlms_tries_give_kenlms_scores(kenlm, treebank, order, pruning, monkeypatch):
    build_with_kenlm(treebank["valid"][:700], "-o", order, "--discount_fallback", *pruning)
    lines = [*treebank["valid"][680:720], "zzz é a\xa0b"]
    for number, options in enumerate(OPTIONS):
        use_loops(monkeypatch, (number + order) % 2)
        build_trie(*options)
        assert_scores_as_kenlm(kenlm, "k.trie", lines)
    cli("export", "k.trie", "back.arpa")
    assert_scores_as_kenlm(kenlm, "k.trie", lines, judge="back.arpa")
    cli("import", "s.db", "k.trie")
    imported = ngramdb.open("s.db").model().perplexity(lines).perplexity
    assert imported == approx(ngramdb.load("k.trie").perplexity(lines).perplexity)


@pytest.mark.parametrize(
    "arpa",
    [
        ARPA.replace("ngram 2=4", "ngram 2=3").replace("-0.09691001\tred fox\t0\n", ""),
        ARPA.replace("ngram 1=5", "ngram 1=4").replace("-1\t<unk>\t0\n", ""),
        ARPA.replace("ngram 1=5", "ngram 1=6").replace("-1\t<unk>", "-2\t<UNK>\n-1\t<unk>"),
    ],
    ids=["a missing suffix", "no <unk>", "two of it"],
)
def test_unusual_models(kenlm, arpa):
    lines = ["red fox", "fox red fox owl", "owl"]
    build_trie(arpa=write("k.arpa", arpa))
    assert_scores_as_kenlm(kenlm, "k.trie", lines)
    cli("export", "k.trie", "ours.trie", "--format", "kenlm-trie")
    assert_scores_as_kenlm(kenlm, "ours.trie", ["fox red fox", "red fox"], judge="k.trie")
    build_trie("-v")
    assert "without its words" in cli("export", "k.trie", "o.arpa", code=1)


@pytest.mark.parametrize(
    ("order", "options"),
    [
        (1, {}),
        (2, {}),
        (3, {"memory": "1M"}),
        (6, {}),
        (4, {"max_ngrams": 5000}),
        (3, {"prune": 1}),
    ],
)
def test_kenlm_reads_our_trie_as_it_reads_our_arpa_file(kenlm, treebank, order, options):
    lm = build(treebank["valid"][:700], order=order, tokenizer="verbatim").model()
    lm.export("o.arpa", **options)
    lm.export("o.trie", "kenlm-trie", **options)
    lines = treebank["valid"][680:720]
    real, expected = kenlm.Model("o.trie"), flat_scores(kenlm.Model("o.arpa"), lines)
    assert flat_scores(real, lines) == approx(expected, abs=1e-4)
    assert scores_word_by_word(kenlm, real, lines) == approx(expected[:, 0], abs=1e-4)
    output = subprocess.check_output(["query", "o.trie"], input=lines[0].encode() + b"\n")
    assert float(output.split(b"Total: ")[1].split()[0]) == approx(real.score(lines[0]), abs=1e-3)
    lm.export("q.trie", "kenlm-trie", quantize=12, **options)
    assert flat_scores(kenlm.Model("q.trie"), lines) == approx(expected, abs=0.01)
    assert_scores_as_kenlm(kenlm, "q.trie", lines)


@pytest.mark.parametrize("bits", [4, 8])
def test_our_quantising_is_closer_than_kenlms_and_no_larger(kenlm, treebank, bits):
    build_with_kenlm(treebank["valid"], "-o", 3)
    build_trie("-q", bits, "-b", bits, "-a", 22)
    cli("export", "k.arpa", "o.trie", "--format", "kenlm-trie", "--quantize", bits)
    exact, theirs, ours = (
        flat_scores(kenlm.Model(path), treebank["test"][:500])[:, 0]
        for path in ("k.arpa", "k.trie", "o.trie")
    )
    assert np.square(ours - exact).sum() < np.square(theirs - exact).sum()
    assert os.path.getsize("o.trie") <= os.path.getsize("k.trie")


@pytest.mark.parametrize("quantize", [None, 8])
def test_a_trie_fills_its_budget(treebank, quantize):
    lm = build(treebank["valid"][:1500], order=4).model()
    for size in 180_000, 300_000:
        lm.export("o.trie", "kenlm-trie", max_size=size, quantize=quantize)
        assert 0.98 * size < os.path.getsize("o.trie") <= size


def test_a_coarse_trie_can_be_mixed_and_pruned(treebank):
    build(treebank["valid"], tokenizer="verbatim").model().export(
        "q.trie", "kenlm-trie", quantize=3
    )
    ngramdb.load("q.trie").export("p.arpa", max_ngrams=90_000)
    lm = ngramdb.load("p.arpa")
    scores = lm.score_many(treebank["test"][:500], per_token=True)
    assert min(token.log10_prob for score in scores for token in score.per_token) > -15


def test_pyctcdecode_decodes_with_our_trie(kenlm, store):
    decoding = pytest.importorskip("pyctcdecode")
    store.model().export("o.trie", "kenlm-trie", quantize=8)
    labels = ["", " ", *"acehkst"]
    logits = np.full((len("the cat sat"), len(labels)), -9.0)
    logits[range(len(logits)), list(map(labels.index, "the kat sat"))] = -0.6
    logits[4, labels.index("c")] = -0.8
    decoder = decoding.build_ctcdecoder(labels, "o.trie", ["the", "cat", "sat", "kat"])
    assert decoder.decode(logits) == "the cat sat"


def test_quantising_needs_a_trie_and_a_sensible_size(store):
    assert "kenlm-trie" in cli("export", "s.db", "o.arpa", "--quantize", 8, code=1)
    for bits in 1, 17:
        command = "export", "s.db", "o.trie", "--format", "kenlm-trie", "--quantize", bits
        assert "--quantize must be" in cli(*command, code=1)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("quantize", [None, 3])
def test_a_damaged_trie_answers_or_gives_a_clear_error(quantize, compiled, monkeypatch):
    use_loops(monkeypatch, compiled)
    chance = random.Random(0)
    lines = [" ".join(chance.choices("abcdefgh", k=9)) for _ in range(80)]
    build(lines, order=4).model().export("o.trie", "kenlm-trie", quantize=quantize)
    data, refused = Path("o.trie").read_bytes(), 0
    for size in range(0, len(data), 37):
        with pytest.raises(ngramdb.InputError):
            ngramdb.load(write(f"{size}.cut", data[:size]))
    rounds = 10 * int(os.environ.get("NGRAMDB_EXAMPLES", "15"))
    for number in range(rounds):
        start, size = chance.randrange(len(data)), chance.choice([1, 1, 8, 200])
        noise = chance.choice([chance.randbytes(size), bytes(size), b"\xff" * size])
        path = write(f"{number}.trie", (data[:start] + noise + data[start + size :])[: len(data)])
        try:
            lm = ngramdb.load(path)
            lm.perplexity(lines), lm.predict("a b c"), stand_in.Model(path).score(lines[0])
            lm.export("o.arpa")
        except ngramdb.InputError:
            refused += 1
    assert 0 < refused < rounds
