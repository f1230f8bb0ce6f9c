"""Rescoring an n-best list, compared with figures worked by hand."""

import math

import pytest
from helpers import cli, cli_json, write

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
