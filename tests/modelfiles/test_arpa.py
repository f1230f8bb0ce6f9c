"""ARPA files as other tools and people write them."""

import gzip
import lzma
import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import ARPA, arpa_of, new_path, sentences, use_loops, write
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from reference import Arpa

import ngramdb
from ngramdb.modelfiles.arpa import decimals

LINES = ["red fox", "fox red zebra", "red red fox fox"]
DIALECTS = {
    "SRILM": "\n" + ARPA.replace("\t0\n", "\n"),
    "IRSTLM": ARPA.replace("ngram 1=", "ngram  1=      ")
    .replace("=4", "=5")
    .replace("\\2-grams:\n", "\\2-grams:\n-2\t<s> <s>\t0\n"),
    "CMU": "# Made by hand. The \\data\\ line follows\nsome prose.\n\n" + ARPA.replace("\t", " "),
    "Windows": "\ufeff" + ARPA.replace("\n", "\r\n"),
    "cramped": ARPA.replace("\n\n", "\n").rstrip(),
    "indented": ARPA.replace("\n", " \n  "),
    "capital unk": ARPA.replace("<unk>", "<UNK>"),
    "highest back-off": ARPA.replace("<s> red fox", "<s> red fox\t-3"),
    "exponents": ARPA.replace("-0.30103", "-3.0103E-1").replace("-99", "-inf"),
    "empty highest order": ARPA.replace("3=1\n", "3=1\nngram 4=0\n").replace(
        "\\end", "\\4-grams:\n\\end"
    ),
    "gzip": gzip.compress(ARPA.encode()),
    "xz": lzma.compress(ARPA.encode()),
}


def loaded_and_imported(content):
    """Return three models of one ARPA text: loaded, imported, and imported then preloaded."""
    path = write(new_path("model"), content)
    store = ngramdb.open_or_create(new_path())
    store.import_arpa(path)
    assert store.check().ok
    return ngramdb.load(path), store.model(), store.model(preload=True)


def test_every_context_of_the_sample_file_sums_to_one():
    assert Arpa(ARPA).totals() == approx([1] * len(Arpa(ARPA).totals()))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dialect_gives_the_figures_worked_by_hand(dialect, caplog):
    for lm in loaded_and_imported(DIALECTS[dialect]):
        assert lm.score("red fox").log10_prob == approx(math.log10(0.64 * 0.9 * 0.5))
        assert lm.prob("zebra", "<s> red") == approx(0.5 * (0.2 / 0.7) * 0.1)
        assert [(t.matched, t.oov) for t in lm.trace(["red", "fox", "zz"], ["<s>"])] == [
            (2, 0),
            (3, 0),
            (1, 1),
        ]
        assert [each.token for each in lm.predict("<s> red", 3)] == ["fox", "red", "</s>"]
        assert lm.generate(temperature=0)[0].text == "red fox"
    assert not caplog.text


@pytest.mark.parametrize(
    ("content", "warning", "word", "log10_prob"),
    [
        (ARPA.replace("-1\t<unk>\t0\n", "").replace("1=5", "1=4"), "no <unk>", "zebra", -100),
        (ARPA.replace("-0.52287875", "0.001"), "positive", "fox", 0),
        (ARPA.replace("2=4", "2=7"), "declares 7 2-grams, but holds 4", "red", -0.39794),
    ],
)
def test_a_file_with_a_small_flaw_is_read_with_a_warning(
    content, warning, word, log10_prob, caplog
):
    for lm in loaded_and_imported(content):
        assert lm.score(word, bos=False, eos=False).log10_prob == approx(log10_prob)
    assert caplog.text.count(warning) == 2


def test_numeric_words_and_positive_back_offs_are_read():
    content = ARPA.replace("fox", "-1.5").replace("red", "7").replace("-0.54406804", "0.25")
    for lm in loaded_and_imported(content.replace("\t", " ")):
        assert lm.prob("7", "7") == approx(Arpa(content).prob("7", ["7"]))
        assert lm.prob("-1.5", "<s> 7") == approx(0.9)


def test_a_repeated_ngram_keeps_its_first_entry(caplog):
    for lm in loaded_and_imported(
        ARPA.replace("\n\n\\3", "\n-5\tred fox\n\n\\3").replace("2=4", "2=5")
    ):
        assert lm.prob("fox", "red") == approx(0.8)
    assert "left out 1 n-gram" in caplog.text


def test_a_file_of_only_unigrams_is_read():
    for lm in loaded_and_imported(
        "\\data\\\nngram 1=3\n\\1-grams:\n-1 <unk>\n-0.5 a\n-0.25 </s>\n\\end\\"
    ):
        assert (lm.order, lm.score("a b").log10_prob) == (1, approx(-1.75))


@given(sentences, sentences, st.randoms())
def test_ngrams_without_their_prefix_or_suffix_follow_the_back_off_rule(train, test, chance):
    lines = arpa_of(train, order=4).read_text().split("\n")
    content = "\n".join(
        line
        for line in lines
        if line.count(" ") not in (1, 2) or "=" in line or chance.random() < 0.6
    )
    reference = Arpa(content)
    models = loaded_and_imported(content)
    models[0].export("again.arpa")
    models[0].export("again.bin", "kenlm")
    for lm in *models, ngramdb.load("again.arpa"), ngramdb.load("again.bin"):
        for words in train[:3] + test[:3]:
            padded = ["<s>", *words, "</s>"]
            probs = [reference.prob(padded[i], padded[:i]) for i in range(1, len(padded))]
            assert lm.score(words).log10_prob == approx(math.log10(math.prod(probs)), abs=1e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARPA[: ARPA.index("\\end")], "line 20: the file stops before"),
        (ARPA[:-22], "stops before"),
        (ARPA.replace("-0.09691001", "nan"), "line 15: 'nan' is not"),
        (ARPA.replace("-0.09691001", "-0,09"), "line 15: .* write a point"),
        (ARPA.replace("red fox\t0", "red fox\tinf"), "line 15"),
        (ARPA.replace("red fox\t0", "red"), "line 15: expected a log10"),
        (ARPA.replace("fox </s>", "hen </s>"), "line 16: the word 'hen'"),
        (ARPA.replace("\\2-grams", "\\3-grams"), "line 13: expected the heading"),
        (ARPA[: ARPA.index("\\3-")] + "\\end\\\n", "without its 3-grams"),
        (ARPA.replace("</s>", "end"), "no unigram </s>"),
        (ARPA.replace("red", "r\xe9d").encode("latin-1"), "line 10: not valid UTF-8"),
        ("iARPA\n\n" + ARPA, "iARPA"),
        ("qARPA 3 256 256 256\n\n" + ARPA, "qARPA"),
        ("some text\n", "not an ARPA file"),
        (gzip.compress(ARPA.encode())[:-9], "truncated"),
        (ARPA[:-8] + "x" * 3_000_000, "limit"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_bad_file_is_refused_and_changes_nothing(store, content, message):
    path = write("bad.arpa", content)
    before = (store.info(), store.sources())
    for read in (
        ngramdb.load,
        partial(store.import_arpa, model="x"),
        ngramdb.open_or_create("new.db").import_arpa,
    ):
        with pytest.raises(ngramdb.InputError, match=message):
            read(path)
    assert (store.info(), store.sources()) == before
    assert not Path("new.db").exists()
    assert store.check().ok


def read_numbers(texts, compiled):
    lengths = np.array(list(map(len, texts)))
    with pytest.MonkeyPatch.context() as patch:
        use_loops(patch, compiled)
        return decimals(" ".join(texts).encode(), np.cumsum(lengths + 1) - lengths - 1, lengths)


@pytest.mark.parametrize("compiled", [False, True])
@given(
    st.lists(st.floats(-1000, 1000) | st.floats(-9, 0), min_size=1),
    st.sampled_from(["", ".0f", ".4f", ".8g", ".16f", ".30f"]),
)
def test_numbers_are_read_as_float_reads_them(compiled, values, style):
    texts = [format(value, style) for value in values]
    assert read_numbers(texts, compiled) == approx(list(map(float, texts)), rel=1e-15, abs=0)


@pytest.mark.parametrize("compiled", [False, True])
def test_what_is_no_number_is_not_read_as_one(compiled):
    assert np.isnan(read_numbers(["-", ".", "-.", "1.2.3", "1-2", "--1", "1_0"], compiled)).all()


@pytest.mark.parametrize("compiled", [False, True])
def test_numbers_are_written_in_eight_digits(compiled, monkeypatch):
    use_loops(monkeypatch, compiled)
    lines = "-1 <unk>", "-99 <s> -12.34567876", "-0.00000012 </s>", "-9.99999996 é 0.25"
    arpa = "\\data\\\nngram 1=4\nngram 2=1\n\\1-grams:\n{}\n\\2-grams:\n0 é </s>\n\\end\\\n"
    store = ngramdb.open_or_create("s.db")
    store.import_arpa(write("a.arpa", arpa.format("\n".join(lines))))
    store.model().export("b.arpa")
    assert [line for line in Path("b.arpa").read_text("utf-8").split("\n") if "\t" in line] == [
        "-1.0000000\t<unk>\t0",
        "-99.000000\t<s>\t-12.345679",
        "-0.0000001\t</s>\t0",
        "-10.000000\té\t0.2500000",
        "0\té </s>",
    ]
