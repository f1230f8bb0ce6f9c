"""Filters don't prefer text that their model can't read."""

import json
from pathlib import Path

import pytest
import sentencepiece
from helpers import build, cli, cli_json, write
from hypothesis import given
from hypothesis import strategies as st

import ngramdb

KNOWN, UNKNOWN = ["a", "cat", "don't", "é", ",", "42"], ["zz", "zebras", "हिंदी", "猫", "7", "?"]


def share(words):
    """Return the share of a text's letters in unknown words, or else that of its characters."""
    letters = {"don't": 4, ",": 0, "42": 0, "7": 0, "?": 0}
    sizes = [letters.get(word, len(word)) for word in words]
    sizes = sizes if any(sizes) else list(map(len, words))
    return sum(n for n, word in zip(sizes, words, strict=True) if word in UNKNOWN) / sum(sizes)


@given(
    st.lists(st.lists(st.sampled_from(KNOWN + UNKNOWN), min_size=1, max_size=5), min_size=20),
    st.sampled_from([0, 0.25, 0.4, 0.5, 1]),
)
def test_the_share_is_that_of_the_letters(rows, most):
    lm = build([" ".join(KNOWN)], tokenizer="verbatim").model()
    lm.export("m.bin", "kenlm")
    expected = [row for row in rows if share(row) <= most]
    for each in lm, ngramdb.load("m.bin"):
        assert list(each.filter(rows, max_unknown=most)) == expected
        assert list(each.filter(map(" ".join, rows), 1e99, max_unknown=most)) == list(
            map(" ".join, expected)
        )


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        (["--max-perplexity", 1e9], ["cat zzz", "the cat"]),
        (["--best", "100%"], ["cat zzz", "the cat"]),
        (["--best", 9, "--against", "other"], ["cat zzz", "the cat"]),
        (["--best", 9, "--min-perplexity", 0], ["cat zzz", "the cat"]),
        (["--min-perplexity", 1e9], ["zz zz", "<unk>", "cat zzzz"]),
        (["--max-unknown", 0], ["the cat"]),
        (["--max-perplexity", 1e9, "--adapt"], ["cat zzz", "the cat"]),
        (["--best", 2, "--max-unknown", 1], ["zz zz", "<unk>"]),
    ],
    ids=str,
)
def test_every_way_of_filtering_agrees(limits, expected):
    store = build(["<unk> <unk>", "<unk>"] * 9 + ["the cat"])
    store.add("cat the", model="other")
    write("in/a.txt", "zz zz\n<unk>\ncat zzz\ncat zzzz\nthe cat\n")
    score = "score", store.path, "-i", "in", *limits
    assert cli(*score).splitlines() == expected
    assert [row["text"] for row in cli_json(*score)] == expected
    unreadable = {0: 4, 1: 0}[limits[-1]] if "--max-unknown" in limits else 3
    for out in "a.jsonl", "out/", "out/":  # which is then finished already
        (summary,) = cli_json(*score, "-o", out)
        assert summary.get("unreadable", 0) == unreadable
    for path in "a.jsonl", "out/a.jsonl":
        assert [json.loads(x)["text"] for x in Path(path).read_text().splitlines()] == expected


def test_another_share_redoes_a_folder_and_a_percentage_is_refused(store):
    write("in/a.txt", "cat zz\n")
    score = "score", "s.db", "-i", "in", "-o", "out/", "--best", 1, "--max-unknown"
    assert [cli_json(*score, most)[0]["kept"] for most in (0.4, 0.3)] == [1, 0]
    assert "from 0 to 1" in cli(*score, 50, code=1)


def tokenizer_for(kind, lines):
    if kind.startswith("spm"):
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_prefix="t",
            model_type="bpe",
            vocab_size=1000,
            byte_fallback=kind == "spm with bytes",
            minloglevel=2,
        )
        return "spm:t.model"
    if kind == "bytes":  # in GPT-2's notation
        alphabet = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])
        model = {"type": "BPE", "vocab": {byte: n for n, byte in enumerate(alphabet)}, "merges": []}
        step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    elif kind == "one unknown piece":
        words = dict.fromkeys(["[UNK]", *" ".join(lines[::2]).split()])
        vocab = {word: n for n, word in enumerate(words)}
        model = {"type": "WordLevel", "vocab": vocab, "unk_token": "[UNK]"}
        step = {"type": "WhitespaceSplit"}
    else:
        return kind
    write("t.json", json.dumps({"version": "1.0", "model": model, "pre_tokenizer": step}))
    return "hf:t.json"


@pytest.mark.parametrize("kind", ["words", "spm", "spm with bytes", "bytes", "one unknown piece"])
def test_a_model_of_english_news_passes_no_hindi_russian_or_chinese(corpora, bbc, kind):
    def lines_of(articles):
        return [line for _, _, text in articles for line in text.splitlines() if line.strip()]

    training, english = lines_of(bbc[::10]), lines_of(bbc[1::10])[:1000]
    files = (corpora / f"languages/{name}.txt" for name in ("hi", "ru", "zh"))
    foreign = [line for path in files for line in path.read_text("utf-8").splitlines()[::3]]
    lm = build(training, tokenizer=tokenizer_for(kind, training)).model()
    lm.export("m.bin", "kenlm")
    for each in lm, ngramdb.load("m.bin"):
        best = list(each.filter(foreign + english, best="30%"))
        assert len(best) == (len(foreign) + 1000) * 3 // 10 and set(best) <= set(english)
        limit = sorted(score.perplexity for score in each.score_many(english))[300]
        assert not list(each.filter(foreign, limit))
