"""The warning for text in another letter case than the model's, or split otherwise."""

import pytest
from helpers import arpa_of, build, run, write

import ngramdb


@pytest.mark.parametrize(
    ("trained", "text", "advice"),
    [
        ("the cat sat", "The Cat Sat", "lowercase=True;"),
        ("THE CAT SAT", "the cat sat", 'case="lower"'),
        ("yes , no .", "yes, no.", 'under tokenizer="words"'),
        ("yes , no .", "Yes, No.", 'lowercase=True and tokenizer="words"'),
        ("c a t <sp> a", "cat act", 'tokenizer="chars"'),
        ("the cat sat a t", "der at ta", None),
        ("the cat sat", "The cat sat", None),
    ],
)
def test_the_option_that_would_help_is_named_once(trained, text, advice, caplog):
    lm = ngramdb.load(arpa_of([trained]))
    lm.score(text), lm.score(text)
    assert [advice in each for each in caplog.messages] == ([True] if advice else [])


@pytest.mark.parametrize(
    "command", [["score", "-i"], ["perplexity"], ["tune"], ["tune", "--adapt"]]
)
def test_each_command_says_so(command):
    store, text = build(["the cat sat"]), write("t.txt", "THE CAT SAT\n" * 900)
    assert run(command[0], store.path, *command[1:], text).stderr.count(b"--lowercase") == 1


def test_unknown_punctuation_is_no_mismatch(caplog):
    build(["THE CAT"]).model().score('"THE"')
    assert not caplog.messages


def test_tuning_a_mixture_notices_one_model_in_another_case():
    store = build(["the cat sat"])
    run("import", store.path, arpa_of(["THE CAT SAT"]), "-m", "given")
    tuned = run("tune", store.path, write("t.txt", "the cat sat"), "--mix", "default,given")
    assert tuned.stderr.count(b"an imported model lacks most") == 1
