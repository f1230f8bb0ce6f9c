"""Matches and scored tokens in their own wording, compared with the files that they came from."""

import re
import unicodedata

import pytest
import sentencepiece
from helpers import build, new_path, write
from hypothesis import given
from hypothesis import strategies as st

import ngramdb

BUILT_IN = ["words", "whitespace", "verbatim", "chars"]
FILES = ["raw/pg11.txt", *(f"languages/{code}.txt" for code in ("de", "hi", "ru", "zh"))]


def letters(text):
    """Return a text without the differences that a tokenizer may drop."""
    text = unicodedata.normalize("NFKD", text.replace("’", "'").replace("İ", "i").lower())
    return re.sub("[\\s\0\xad\u200b\u200e\ufeff]", "", text.lower()).replace("ς", "σ")


@pytest.mark.parametrize("split", ["lines", "sentences"])
@pytest.mark.parametrize("tokenizer", [*BUILT_IN, "hf:openai-community/gpt2", "spm:t.model"])
def test_every_match_stands_in_its_file_as_shown(corpora, tokenizer, split, monkeypatch):
    monkeypatch.setattr("ngramdb.limits.BLOCK_CHARS", 1500)
    texts = {
        f"{n}.txt": (corpora / f).read_bytes().decode("utf-8-sig")[:4000]
        for n, f in enumerate(FILES)
    }
    paths = [write(name, text.encode()) for name, text in texts.items()]
    if tokenizer.startswith("spm"):
        sentencepiece.SentencePieceTrainer.train(
            input=paths, model_prefix="t", vocab_size=1800, byte_fallback=True, minloglevel=2
        )
    store = ngramdb.create(new_path(), tokenizer=tokenizer, lowercase=True)
    store.ingest(paths, split=split)
    matches = list(store.search(".+", regex=True, all=True, width=2))
    assert len(matches) > 1500
    for match in matches:
        text, (left, middle, right) = texts[match.source[-5:]], match.original
        assert left + middle + right in text
        if "\ufffd" not in match.match:  # which is a part of a character
            assert letters(middle) == letters(match.match)
        assert middle.strip() in text.split("\n")[match.line - 1]


ODD = [
    "a",
    "İ",
    "ΟΣ",
    "e\u0301",
    "ﬁ",
    "한",
    "’",
    "\xad",
    "\ufeff",
    " ",
    "\xa0",
    "\r\n",
    "\n",
    "😀",
    ",",
    "\0",
]


@given(
    st.lists(st.lists(st.sampled_from(ODD)).map("".join), min_size=1),
    st.sampled_from(BUILT_IN),
    st.booleans(),
)
def test_scored_tokens_know_their_places(texts, tokenizer, lowercase):
    lm = build(["a b"], tokenizer=tokenizer, lowercase=lowercase).model()
    for text, score in zip(texts, lm.score_many(texts, per_token=True), strict=True):
        tokens = score.per_token or []
        assert all(0 <= each.start <= each.end <= len(text) for each in tokens)
        for each in tokens:
            expected = "" if each.token in ("</s>", "<sp>") else each.token
            found = text[each.start : each.end]
            assert letters(found).replace("\u0307", "") == letters(expected).replace("\u0307", "")


def test_what_a_tokenizer_drops_or_cannot_spell_keeps_its_place():
    lm = build(["a"], tokenizer="hf:sentence-transformers/all-MiniLM-L6-v2").model()
    text = "Unbelievably ☃☃ nai\u0308ve café\u0301 a " + "x☃" * 900 + " end"
    found = [text[each.start : each.end] for each in lm.score(text, per_token=True).per_token]
    assert "".join(found[:-7]) == "Unbelievably"
    assert found[-7:] == ["☃☃", "nai\u0308ve", "café\u0301", "a", "x☃" * 900, "end", ""]
    assert lm.score(["a"], per_token=True).per_token[0].start is None


def test_typed_markers_and_removed_documents_shift_nothing():
    store = build([])
    store.add(
        ["gone for good", "<s> Cats </s> so  Fast </s>", "Next one"],
        fields=[{"n": n} for n in range(3)],
    )
    store.remove(where="n = 0")
    assert store.search("so")[0].original == ("", "so", "  Fast")
    assert store.search("Cats")[0].original == ("", "Cats", "")
    assert store.search("Fast", around=99)[0].original == ("<s> Cats </s> so  ", "Fast", " </s>")
    assert (store.search("one")[0].original, store.search("one")[0].line) == (
        ("Next ", "one", ""),
        3,
    )


def test_a_store_without_wording_has_none_to_show():
    assert build(["a b"], tokens_only=True).search("a")[0].original is None


def test_a_list_of_tokens_has_no_wording_and_takes_no_neighbours():
    store = build([["the", "cat", "sat", "down"], "The cat  sat", ["cat"], "A cat"])
    assert [each.original for each in store.search("cat")] == [
        None,
        ("The ", "cat", "  sat"),
        None,
        ("A ", "cat", ""),
    ]
