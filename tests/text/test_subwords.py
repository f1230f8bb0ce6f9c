"""Subword tokenizers, compared with the libraries that they come from."""

import json
import multiprocessing
import os
import pickle
import sqlite3
import subprocess
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import tokenizers
from distributed import LocalCluster
from helpers import (
    ROOT,
    build,
    cli,
    cli_json,
    counts,
    ingested,
    needs_a_cluster,
    new_path,
    run,
    write,
)
from pytest import approx
from reference import ngram_counts

import ngramdb
from ngramdb.db.database import Database
from ngramdb.db.requested import RequestedSettings
from ngramdb.text import tokenizer_class
from ngramdb.text.subwords import HuggingFace

LINES = [*(ROOT / "examples/heldout.txt").read_text().splitlines(), " Naïve  café\tbill 天気 "]


@pytest.fixture(scope="module")
def gpt2():
    """Return GPT-2's tokenizer, or skip the test if it can't be fetched."""
    try:
        return tokenizers.Tokenizer.from_pretrained("openai-community/gpt2")
    except Exception as error:
        pytest.skip(f"cannot fetch GPT-2's tokenizer: {error}")


@pytest.fixture(params=["hf", "spm"])
def subwords(request):
    """Save a tokenizer as `t.model`, and return its name for ngramdb and two functions.

    The functions give a line's pieces and its ids, straight from the tokenizer's own library.
    """
    if request.param == "hf":
        tokenizer = request.getfixturevalue("gpt2")
        tokenizer.save("t.model")
        encoder = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

        def ids(line):
            return encoder.encode(line, add_special_tokens=False).ids

        return "hf:t.model", lambda line: list(map(encoder.id_to_token, ids(line))), ids
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES),
        model_prefix="t",
        vocab_size=52,
        character_coverage=1,
        minloglevel=2,
    )
    processor = sentencepiece.SentencePieceProcessor("t.model")
    return "spm:t.model", processor.encode_as_pieces, processor.encode_as_ids


def test_a_store_counts_the_librarys_pieces_and_keeps_its_tokenizer(subwords):
    name, pieces, ids = subwords
    store = ingested("\r\n\r\n".join(LINES), settings={"tokenizer": name})
    expected = {("default", *key): n for key, n in ngram_counts(map(pieces, LINES), 3).items()}
    assert counts(store) == counts(build(map(ids, LINES), tokenizer=name)) == expected
    scores = list(store.model().score_many(LINES))
    os.unlink("t.model")
    lm = pickle.loads(pickle.dumps(ngramdb.open_or_create(store.path, tokenizer=name).model()))
    assert list(lm.score_many(LINES)) == scores
    assert (
        lm.score(np.array(ids(LINES[0]))).log10_prob
        == lm.score(pieces(LINES[0])).log10_prob
        == approx(scores[0].log10_prob)
    )
    assert store.tokenize(LINES[0]) == pieces(LINES[0])
    cli("merge", "merged.db", store.path)
    assert cli_json("score", "merged.db", LINES[0])[0]["log10_prob"] == approx(scores[0].log10_prob)
    assert store.check().ok


def test_generated_text_is_readable(subwords):
    lm = build(LINES[0], tokenizer=subwords[0], order=8).model(smoothing="mle")
    assert lm.generate()[0].text == LINES[0]


def test_no_line_is_cut_between_blocks(subwords):
    name, pieces, _ = subwords
    store = ingested("\n".join(LINES * 4000), settings={"tokenizer": name, "order": 1})
    expected = ngram_counts(map(pieces, LINES), 1)
    assert counts(store) == {("default", *key): 4000 * n for key, n in expected.items()}


@needs_a_cluster
def test_worker_processes_tokenize_without_the_tokenizers_file(subwords):
    for number, line in enumerate(LINES):
        write(f"in/{number}.txt", line)
    expected = counts(build(LINES, tokenizer=subwords[0]))
    stores = [ngramdb.open_or_create(new_path(), tokenizer=subwords[0]) for _ in range(2)]
    os.unlink("t.model")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        stores[0].ingest("in", executor=processes, jobs=2)
    with LocalCluster(host="127.0.0.1", n_workers=1, dashboard_address="127.0.0.1:0") as cluster:
        stores[1].ingest("in", dask=cluster.scheduler_address)
    assert counts(stores[0]) == counts(stores[1]) == expected


def test_binaries_of_subwords_score_as_in_kenlm(subwords, kenlm):
    name, pieces, _ = subwords
    lm = build(LINES[:5], tokenizer=name).model()
    lm.export("a.bin", "kenlm")
    lm.export("a.arpa")
    subprocess.run(["build_binary", "a.arpa", "en.arpa.bin"], check=True, capture_output=True)
    expected = [kenlm.Model("en.arpa.bin").score(" ".join(pieces(line))) for line in LINES]
    rows = cli_json("score", "en.arpa.bin", "--tokenizer", name, *LINES)
    os.unlink("t.model")
    for scores in (
        rows,
        cli_json("score", "a.bin", *LINES),
        cli_json("score", lm.info().path, *LINES),
    ):
        assert [row["log10_prob"] for row in scores] == approx(expected, abs=1e-3)


def test_a_tokenizer_from_the_hub_works_offline_once_stored(gpt2):
    store = build("Hello world", tokenizer="hf:openai-community/gpt2")
    offline = os.environ | {"HF_HOME": str(new_path("empty")), "HF_HUB_OFFLINE": "1"}
    assert (
        run("tokenize", store.path, "Hello world", env=offline).stdout == "Hello Ġworld\n".encode()
    )
    run(
        "ingest",
        store.path,
        write("a.txt", "again"),
        "--tokenizer",
        "hf:openai-community/gpt2",
        env=offline,
    )
    assert [each.token for each in store.model().predict("Hello", prefix=" wo")] == ["Ġworld"]
    result = run(
        "ingest",
        "new.db",
        "a.txt",
        "--tokenizer",
        "hf:openai-community/gpt2",
        env=offline | {"HF_HUB_CACHE": "none"},
        code=1,
    )
    assert b"cannot load the tokenizer" in result.stderr
    assert not Path("new.db").exists()


@pytest.mark.parametrize("name", ["hf:a.txt", "hf:no.json", "spm:a.txt", "spm:none"])
def test_a_missing_or_invalid_tokenizer_file_is_refused(name):
    error = cli("ingest", "s.db", write("a.txt", "text"), "--tokenizer", name, code=1)
    assert "tokenizer" in error
    assert error.count("\n") == 1
    assert os.listdir() == ["a.txt"]


WORDS = ["a", "here", "there"]


def small_tokenizer(kind):
    """Save a tokenizer that has no piece for a snowman, and return its name for ngramdb."""
    if kind == "spm":
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(WORDS),
            model_prefix="t",
            model_type="char",
            unk_piece="[UNK]",
            minloglevel=2,
        )
        return "spm:t.model"
    if kind == "wordpiece":
        vocab = {word: id for id, word in enumerate(["[UNK]", *WORDS])}
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocab, unk_token="[UNK]"))
    else:
        vocab = [(word, -1.0) for word in ["<unk>", *WORDS]]
        tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram(vocab, 0, False))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save("t.json")
    return "hf:t.json"


@pytest.mark.parametrize("kind", ["wordpiece", "unigram", "spm"])
def test_the_unknown_piece_is_an_unknown_word(kind, caplog):
    store = build("a ☃ here", tokenizer=small_tokenizer(kind))
    lm = store.model()
    assert lm.score("a ☂ here").oovs == lm.score("a ☃ here").oovs == lm.score([0]).oovs == 1
    assert lm.count("<unk>") == store.search("<unk> here", count=True) == 1
    assert store.search("<unk>")[0].match == "<unk>"
    assert not caplog.text
    assert store.search("☂") == store.search("☂*") == [] and lm.count("☂") == 0
    assert caplog.text.count("match nothing") == 3
    assert next(store.overlap("a ☂ here")).share == 0
    assert not {"☃", "[UNK]", "<UNK>"} & {*lm.vocabulary()}
    assert store.check().ok


def test_a_fixed_vocabulary_leaves_out_the_unknown_piece():
    lm = build("a ☃", tokenizer=small_tokenizer("wordpiece"), vocab=["[UNK]", "a"]).model()
    assert (lm.vocabulary(), lm.score("a ☂").oovs) == (["</s>", "<unk>", "a"], 1)


@pytest.mark.parametrize(("kind", "piece"), [("wordpiece", "[UNK]"), ("unigram", "<unk>")])
def test_an_older_store_goes_on_counting_the_unknown_piece_as_it_did(kind, piece, caplog):
    name = small_tokenizer(kind)
    old = ngramdb.Store(Database(new_path(), RequestedSettings(tokenizer=name, token_rules=2)))
    old.add("a ☃ here", name="first")
    old.add("a ☂ there", name="second", model="other")
    assert counts(old)["default", "a", piece] == old.model().count(f"a {piece}") == 1
    assert old.search("a <unk>", count=True) == old.search(["a", piece], count=True) == 2
    assert old.search("☂", count=True) == old.search("☂*", count=True) == 0
    assert old.model().count("☂") == next(old.overlap("a ☂ here")).share == 0
    assert [each.ngram for each in old.collocations("a", min_count=1)] == ["here", "there"]
    is_refused = piece == "[UNK]"
    said = cli("merge", build("a", tokenizer=name).path, old.path, code=int(is_refused))
    assert ("older rules" in said) == is_refused
    old.remove("first")
    assert old.check().ok and ("default", "a") not in counts(old)


def test_unk_in_a_pattern_keeps_the_space_after_it(gpt2):
    store = build("the fox ran", tokenizer="hf:openai-community/gpt2", vocab=["the", "Ġran"])
    assert [each.match for each in store.search("the <unk> ran")] == ["the <unk> ran"]


@pytest.mark.parametrize("block_chars", [60, 10**6])
def test_overlap_takes_a_line_break_for_a_space(subwords, block_chars, monkeypatch):
    monkeypatch.setattr("ngramdb.limits.BLOCK_CHARS", block_chars)
    words = " ".join(LINES[:-1]).split()
    layouts = [
        gap.join(" ".join(words[start : start + width]) for start in range(0, len(words), width))
        for width, gap in [(1000, ""), (4, "\n"), (1, "\r\n\r\n"), (5, " \n    ")]
    ]
    documents = [*layouts, "", " ".join(words[4:7]), " ".join(words[5:8]), " ".join(words[::-1])]
    for stored in layouts:
        results = list(build(stored, tokenizer=subwords[0]).overlap(documents, 20))
        assert [each.share for each in results] == [1, 1, 1, 1, 0, 1, 1, 0]
        assert {each.match for each in results[:4]} == {layouts[0]}


def test_overlap_finds_a_document_that_follows_no_space_in_the_store(gpt2):
    store = build(["first", 'he said "sailing is fun"'], tokenizer="hf:openai-community/gpt2")
    (found,) = store.overlap("sailing is fun")
    assert (found.share, found.sentence) == (1, 2)


def test_examples_show_when_a_tokenizer_splits_differently(subwords):
    name, pieces, _ = subwords
    kind = tokenizer_class(name)
    tokenizer = kind(data=kind.fetch("t.model"))
    first = "The quick fox didn't jump; IT'S 3.14159, or 1,000,000!"
    assert json.loads(tokenizer.examples().pieces)[0] == pieces(first)
    assert replace(tokenizer, lowercase=True, rules=1).examples() == tokenizer.examples()
    assert tokenizer_class("words")().examples() is None


def test_a_store_refuses_text_that_another_version_splits_differently(subwords):
    name, _, _ = subwords
    for path in "old.db", "new.db":
        with ngramdb.create(path, tokenizer=name) as store:
            store.add(LINES[:2], name=path)
    with closing(sqlite3.connect("old.db", isolation_level=None)) as outsider:
        outsider.execute("UPDATE _tokenizer SET examples = '[]', library = 'splitter 0.1'")
    cli("merge", "copy.db", "old.db")
    for path in "old.db", "copy.db":
        assert "install splitter 0.1" in cli("ingest", path, write("a.txt", "more"), code=1)
        assert "install splitter 0.1" in cli("merge", path, "new.db", code=1)
        assert [source["name"] for source in cli_json("sources", path)] == ["old.db"]
    cli("remove", "old.db", "old.db")
    cli("ingest", "new.db", "a.txt")


def test_a_tokenizer_that_the_library_cannot_load_names_the_version():
    with pytest.raises(ngramdb.InputError, match=f"tokenizers {tokenizers.__version__} can't load"):
        HuggingFace(data=b'{"model": {"type": "FromTheFuture"}}').examples()


def test_text_that_a_tokenizer_refuses_is_a_clear_error():
    tokenizers.Tokenizer(tokenizers.models.Unigram([("x", -1.0)], None, False)).save("t.json")
    store = build("xx", tokenizer="hf:t.json")
    with pytest.raises(ngramdb.InputError, match="can't split this text"):
        store.add("y")
    assert next(store.overlap("xx")).share == 1
    assert json.loads(HuggingFace(data=HuggingFace.fetch("t.json")).examples().pieces)[0] is None
