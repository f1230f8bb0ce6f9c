"""Subword tokenizers, compared with the libraries that they come from."""

import multiprocessing
import os
import pickle
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import tokenizers
from distributed import LocalCluster
from helpers import ROOT, build, cli, cli_json, counts, ingested, new_path, run, write
from pytest import approx
from reference import ngram_counts

import ngramdb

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
