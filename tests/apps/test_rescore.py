"""Rescoring an n-best list, compared with figures worked by hand."""

import json
import math
import random
from pathlib import Path

import jiwer
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import build, cli, cli_json, write

import ngramdb

# In any context, P(a) = 0.1, P(b) = 0.01 and P(</s>) = 0.1, except that P(</s> | <s>) = 0.001.
MODEL = """\\data\\
ngram 1=5
ngram 2=1

\\1-grams:
-3\t<unk>
-99\t<s>\t0
-1\t</s>
-1\ta
-2\tb

\\2-grams:
-3\t<s> </s>

\\end\\
"""
NBEST = "id,am,text\nu1,-1,b\nu2,-4,a b\nu1,-3,a\nu3,0,\nu2,-4,b a\nu3,-9,a\n"
LN10 = math.log(10)


def best_rows(*options, table=NBEST):
    """Run `rescore` on a table, and return the values of each group's winning row."""
    arguments = "-i", write("n.csv", table), "--group", "id", *options
    return [tuple(row.values()) for row in cli_json("rescore", write("lm.arpa", MODEL), *arguments)]


def test_the_best_is_found_despite_scattered_groups_ties_and_empty_text():
    assert best_rows("--score-column", "am") == [
        ("u1", "a", pytest.approx(-3 - 2 * LN10), -2, 4),
        ("u2", "a b", pytest.approx(-4 - 4 * LN10), -4, 3),
        ("u3", "", pytest.approx(-3 * LN10), pytest.approx(-3), 5),
    ]


def test_the_lm_weight_and_word_bonus_change_the_winner():
    found = best_rows("--score-column", "am", "--lm-weight", 0.5, "--word-bonus", 10)
    assert [row[1] for row in found] == ["b", "a b", "a"]
    assert found[0][2] == pytest.approx(-1 - 1.5 * LN10 + 10)
    assert [row[1] for row in best_rows("--word-bonus", -3)] == ["a", "a b", ""]


@pytest.mark.parametrize("score", ["high", "", "nan"])
def test_a_score_that_is_not_a_number_is_refused(score):
    table = write("n.csv", f"id,am,text\nu1,-1,b\nu1,{score},a\n")
    options = "--group", "id", "--score-column", "am"
    message = cli("rescore", write("lm.arpa", MODEL), "-i", table, *options, code=1)
    assert "line 3" in message and "not a number" in message


def test_a_list_in_another_letter_case_gets_a_warning(caplog):
    best_rows(table="id,text\nu1,A B\n")
    assert "letter case" in caplog.text


def rescore(*arguments, code=0):
    command = "rescore", write("lm.arpa", MODEL), *arguments
    return cli(*command, code=code) if code else cli_json(*command)


HYPOTHESES = [[("b", -1), ("a", -3), ("", -9)], [("a b", -4), ("a", -9), ("b b", 0)]]


@pytest.fixture(params=["nemo", "kaldi", "objects", "lists", "parquet"])
def layout(request):
    """Write the hypotheses and references in one layout, and return the options to read them."""
    flat = [
        (n, rank, *each) for n, row in enumerate(HYPOTHESES) for rank, each in enumerate(row, 1)
    ]
    nested = [{"hyps": [{"text": text, "am": am} for text, am in row]} for row in HYPOTHESES]
    write("ref", "a\r\na b\r\n\r\n")
    if request.param == "nemo":
        write("n.tsv", "".join(f"{text}\t{am}\n" for _, _, text, am in flat))
        return [
            "-i",
            "n.tsv",
            "--no-header",
            "--text-column",
            "1",
            "--score-column",
            "2",
            "--group-size",
            "3",
        ]
    if request.param == "kaldi":
        write("text", "".join(f"sp-{n}-{rank} {text}\n" for n, rank, text, _ in flat))
        write("costs", "".join(f"sp-{n}-{rank} {-am} \n" for n, rank, _, am in reversed(flat)))
        write("ref", "sp-1 a b\nsp-0 a\n")
        return ["-i", "text", "--format", "kaldi", "--costs", "costs"]
    if request.param == "parquet":
        pq.write_table(pa.Table.from_pylist(nested), "n.parquet")
        return ["-i", "n.parquet", "--text-column", "hyps.text", "--score-column", "hyps.am"]
    if request.param == "lists":
        nested = [
            dict(zip(["text", "am"], zip(*row, strict=True), strict=True)) for row in HYPOTHESES
        ]
    write("n.jsonl", "".join(json.dumps(row) + "\n" for row in nested))
    inside = "hyps." * (request.param == "objects")
    return f"-i n.jsonl --text-column {inside}text --score-column {inside}am".split()


def test_every_layout_gives_the_same_winners_and_error_rates(layout):
    found = [(row["text"], row["total"]) for row in rescore(*layout)]
    assert found == [("a", pytest.approx(-3 - 2 * LN10)), ("b b", pytest.approx(-5 * LN10))]
    assert rescore(*layout, "--references", "ref") == [
        {
            "first": 1 / 3,
            "rescored": 1 / 3,
            "oracle": 0,
            "words": 3,
            "lm_weight": 1,
            "word_bonus": 0,
        }
    ]
    (tuned,) = rescore(*layout, "--references", "ref", "--tune")
    weights = "--lm-weight", tuned["lm_weight"], "--word-bonus", tuned["word_bonus"]
    assert tuned["rescored"] == 0
    rescore(*layout, *weights, "-o", "best.jsonl", "--add-column", "best=text")
    assert [each.text for each in ngramdb.read("best.jsonl", text_column="best")] == ["a", "a b"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("r.csv", "id,text\nu1,a\nu2,a\n", "no reference: u3"),
        ("r.csv", "id,text\nu1,a\nu2,a\nu3,\nu4,a\n", "no group: u4"),
        ("r.csv", "id,text\nu1,a\nu1,a\n", "line 3: the group u1"),
        ("r.txt", "a\na\na\na\n", "reference 4 has no group"),
        ("r.txt", "\n\n\n", "no words"),
        ("r.txt", "U1 a\nU2 a\nU3 a\n", "has an id, such as U1"),
        ("r.trn", "a (x1)\na (x2)\na (x3)\n", "has an id, such as (x1)"),
        ("r.trn", "a (u1)\n(u2)\n", "no reference: u3"),
        ("r.jsonl", '{"id": null, "text": "a"}', "has no 'id'"),
        ("r.csv", "utt,text\nu1,a\n", "Give a name"),
    ],
)
def test_references_must_pair_with_the_groups(name, content, cause):
    options = "-i", write("n.csv", NBEST), "--group", "id", "--references", write(name, content)
    assert cause in rescore(*options, code=1)


def test_a_list_that_does_not_fit_its_options_is_refused():
    table = "-i", write("n.csv", NBEST)
    assert "--group-size" in rescore(*table, code=1)
    assert "no multiple" in rescore(*table, "--group-size", 4, code=1)
    assert "--references" in rescore(*table, "--group", "id", "--tune", code=1)
    assert "cost for 'u2'" in rescore(
        *table, "--group", "id", "--costs", write("c", "u1 2"), code=1
    )
    write("n.jsonl", '{"h": [{"text": "a", "am": 1}, {"text": "b"}]}')
    nested = "-i", "n.jsonl", "--text-column", "h.text", "--score-column", "h.am"
    assert "2 texts, but 1" in rescore(*nested, code=1)


@pytest.mark.parametrize("scale", [1, 3000])
def test_rates_equal_jiwers_and_tuning_beats_a_fine_grid(treebank, scale):
    lm, chance = build(treebank["valid"]).model(), random.Random(scale)
    truths, words = treebank["test"][:150], " ".join(treebank["valid"][:300]).split()

    def corrupted(truth):
        slips = [
            [[w], [], [chance.choice(words)], [w, chance.choice(words)]] for w in truth.split()
        ]
        chosen = [chance.choices(each, [30, 1, 2, 1])[0] for each in slips]
        text = " ".join(word for each in chosen for word in each)
        wrong = sum(a != b[0] for a, b in zip(chosen, slips, strict=True))
        return text, scale * (chance.gauss(-wrong, 2) - 90)

    groups = [[corrupted(truth) for _ in range(8)] for truth in truths]
    records = [ngramdb.Record(t, "", 1, kept={"am": am}) for group in groups for t, am in group]
    options = {"group_size": 8, "score_column": "am"}
    tuned = lm.rescore(records, **options, references=truths, tune=True)
    best = lm.rescore(records, **options, lm_weight=tuned.lm_weight, word_bonus=tuned.word_bonus)
    assert tuned.rescored == jiwer.wer(truths, [each.text for each in best])
    assert tuned.first == jiwer.wer(truths, [group[0][0] for group in groups])

    def figures(truth, text, am):
        errors = round(jiwer.wer(truth, text) * len(truth.split()))
        return am, lm.score(text or "</s>").log10_prob or 0, len(text.split()), errors

    table = [[figures(truth, *each) for each in g] for truth, g in zip(truths, groups, strict=True)]
    am, log10_prob, length, errors = np.moveaxis(table, 2, 0)
    on_grid = min(
        errors[range(len(truths)), (am + w * LN10 * log10_prob + b * length).argmax(axis=1)].sum()
        for w in np.linspace(0, 2 * scale, 101)
        for b in np.linspace(-6 * scale, 6 * scale, 101)
    )
    assert tuned.oracle == errors.min(axis=1).sum() / tuned.words
    assert tuned.rescored <= on_grid / tuned.words < tuned.first


@pytest.mark.parametrize(
    ("rows", "prefix"),
    [
        ('{"h": []}\n{"h": [{"text": "a", "am": 1}]}', "h."),
        ('{"text": [], "am": []}\n{"text": ["a"], "am": [1]}', ""),
    ],
)
def test_an_utterance_without_hypotheses_has_all_its_words_wrong(rows, prefix):
    nbest = ngramdb.read(write("n.jsonl", rows), text_column=f"{prefix}text")
    rates = build(["a"]).model().rescore(nbest, score_column=f"{prefix}am", references=["b c", "a"])
    assert rates.rescored == 2 / 3


def test_an_empty_list_never_beats_another_row_of_its_group():
    rows = [("u", [], []), ("u", ["a b", "a"], [-50, -90]), ("v", [], [])]
    lines = (json.dumps(dict(zip(["id", "text", "am"], row, strict=True))) for row in rows)
    nbest, lm = write("n.jsonl", "\n".join(lines)), build(["a b"]).model()
    assert [each.text for each in lm.rescore(nbest, "id", score_column="am")] == ["a b", ""]
    rates = lm.rescore(nbest, "id", score_column="am", references=["a b", "c"], tune=True)
    assert rates.rescored == 1 / 3


def test_a_group_is_one_as_a_number_and_as_text():
    nbest = write("n.jsonl", '{"id": 7, "text": "b"}\n{"id": "7", "text": "a"}')
    lm = ngramdb.load(write("lm.arpa", MODEL))
    assert [each.text for each in lm.rescore(nbest, "id")] == ["a"]


@pytest.fixture
def kaldi():
    """Write a list whose winners differ under each file of costs and under their sum."""
    write("text", "u-1 a\nu-2 b\nu-3 a  b\nv-1 a\nv-2\n")
    write("ac", "u-1 0\nu-2 9\nu-3 4\nv-1 1\nv-2 0\n")
    write("lm", "v-2 0\nv-1 1\nu-3 4\nu-2 0\nu-1 10\n")
    return "-i", "text", "--format", "kaldi", "--costs", "ac", "--costs", "lm"


def test_several_files_of_costs_are_added_up(kaldi):
    found = rescore(*kaldi, "--lm-weight", 0)
    assert [(row["text"], row["total"]) for row in found] == [("a  b", -8), ("", 0)]
    lm, nbest = ngramdb.load("lm.arpa"), ngramdb.read("text", format="kaldi")
    for costs, best in ("ac", "a"), ([Path("lm")], "b"), (("ac", "lm"), "a  b"):
        assert lm.rescore(nbest, costs=costs, lm_weight=0)[0].text == best
    write("lm", "u-1 0\n")
    assert "lm has no cost for 'u-2'" in rescore(*kaldi, code=1)


def test_a_txt_output_has_kaldis_lines(kaldi):
    (written,) = rescore(*kaldi, "--lm-weight", 0, "-o", "best.txt")
    assert (written["records"], written["kept"]) == (5, 2)
    assert Path("best.txt").read_bytes() == b"u a b\nv\n"
    (rates,) = rescore(*kaldi, "--lm-weight", 0, "--references", "best.txt")
    assert rates["rescored"] == 0


@pytest.mark.parametrize("out", ["best.txt", "best.csv"])
def test_an_output_with_references_has_the_winners_that_were_rated(kaldi, out):
    options = *kaldi, "--references", write("ref", "u a b\nv\n")
    for tune, rate, texts in ([], 1, ["a", "a"]), (["--tune"], 0, ["a b", ""]):
        (rates,) = rescore(*options, *tune, "-o", out)
        assert [rates] == rescore(*options, *tune) and rates["rescored"] == rate
        rows = ngramdb.read(out, format="kaldi" if out == "best.txt" else "csv")
        assert [" ".join(row.text.split()) for row in rows] == texts


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--costs", "old.txt", "--costs", "ac"], "an input of this command"),
        (["--references", "old.txt"], "an input of this command"),
        (["--references", "short"], "no reference"),
        (["--tune"], "needs --references"),
        (["--add-column", "sum"], "no columns"),
    ],
)
def test_a_refused_output_leaves_the_old_file(kaldi, options, cause):
    write("old.txt", "u 1\nv 2\n")
    write("short", "a\n")
    assert cause in rescore(*kaldi[:4], *options, "-o", "old.txt", code=1)
    assert Path("old.txt").read_text() == "u 1\nv 2\n"


def test_a_group_with_a_space_is_no_kaldi_id():
    table = "-i", write("n.csv", "id,text\ncall 1,a\n"), "--group", "id"
    assert "white space" in rescore(*table, "-o", "best.txt", code=1)
    assert not Path("best.txt").exists()


@pytest.mark.parametrize(
    ("heard", "truth", "rate"),
    [("a b", "A B", 0), ("A <unk>", "A b", 1 / 2), ("A B", "a b", 0), ("a b", "A b", 1 / 2)],
)
def test_case_counts_unless_one_side_is_all_in_capitals(heard, truth, rate):
    nbest = [ngramdb.Record(heard, "", 1)]
    assert build(["a"]).model().rescore(nbest, group_size=1, references=[truth]).first == rate
