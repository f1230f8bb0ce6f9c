"""Figures from textbooks, KenLM and SRILM, on real corpora."""

import math
import tarfile

import pytest
from helpers import SMOOTHED, cli, cli_json, peak_megabytes, write
from pytest import approx

import ngramdb

# Test perplexities at orders 2, 3 and 5. None means that the order isn't checked.
PENN_TREEBANK = [
    ({"smoothing": "laplace"}, 824.0316, 3307.9177, 6580.1347),
    ({"smoothing": "add-delta", "delta": 0.01}, 274.2710, 1039.6616, 4360.3859),
    ({"smoothing": "interpolated", "lambdas": [0.2, 0.5, 0.3]}, None, 177.8974, None),
    ({"smoothing": "witten-bell"}, 199.8363, 186.3114, 209.1973),
    ({"smoothing": "absolute"}, 195.2747, 166.4915, 165.8574),
    ({"smoothing": "good-turing"}, 194.4972, 166.5769, 173.6680),
    ({"smoothing": "original-kneser-ney"}, 186.7958, 150.6023, 143.5117),
    ({"smoothing": "kneser-ney"}, 185.7047, 148.2813, 141.1861),
]
TUNED_AT_MOST = {
    "add-delta": (273.5, 952, None),
    "interpolated": (206.6, 174.2, 165.6),
    "count-interpolated": (195.5, 158.0, 150.5),
    "kneser-ney": (None, 147.8, 140.7),
}


def test_an_unseen_ngram_has_zero_probability_only_without_smoothing(corpora):
    cli("ingest", "jack.db", corpora / "tiny/jack.txt", "--lowercase")
    assert cli_json("prob", "jack.db", "house", "--context", "the", "-s", "mle")[0]["prob"] == 0.4
    dog = corpora / "tiny/jack-dog.txt"
    (result,) = cli_json("perplexity", "jack.db", dog, "-s", "mle")
    assert result["perplexity"] is None and result["zero_probs"] > 0
    for smoothing in SMOOTHED:
        assert cli_json("perplexity", "jack.db", dog, "-s", smoothing)[0]["perplexity"] < math.inf


def test_unigram_counts_give_the_textbook_mle_and_laplace_figures(corpora):
    store = ngramdb.open_or_create("pets.db")
    store.ingest(corpora / "tiny/pets.counts")
    assert store.info().order == 1
    assert [store.model(smoothing="mle").prob(pet) for pet in ("cat", "mouse")] == [1 / 3, 0]
    assert store.model(smoothing="laplace", vocab_size=3).prob("mouse") == approx(1 / 33)
    assert store.model(smoothing="laplace").prob("mouse") == approx(1 / 35)


def test_penn_treebank_perplexities_match_the_known_figures(corpora):
    train, valid, test = (corpora / f"ptb/ptb.{part}.txt" for part in ("train", "valid", "test"))
    store = ngramdb.open_or_create("ptb.db", order=5, tokenizer="whitespace")
    store.ingest(train)
    assert store.info().models[0].ngrams == [10_000, 264_990, 586_558, 717_733, 737_952]
    for options, *figures in PENN_TREEBANK:
        for order, expected in zip((2, 3, 5), figures, strict=True):
            if expected:
                result = store.model(order=order, **options).perplexity(test)
                assert (result.perplexity, result.tokens) == (approx(expected, abs=1e-3), 82_430)
    for smoothing, limits in TUNED_AT_MOST.items():
        for order, limit in zip((2, 3, 5), limits, strict=True):
            if limit:
                lm = store.model(order=order, smoothing=smoothing)
                lm.tune(valid)
                assert lm.perplexity(test).perplexity <= limit


def test_books_match_kenlm_within_the_memory_budget(corpora):
    part, heldout = corpora / "books/part-0.txt.xz", corpora / "books/heldout.txt.xz"
    assert peak_megabytes("ingest", "b.db", part, "--order", 5, "--tokenizer", "whitespace") < 512
    for order, figures in (3, [205.4945, 157.4066]), (5, [200.8400, 153.7681]):
        (result,) = cli_json("perplexity", "b.db", heldout, "--order", order)
        assert [result["perplexity"], result["perplexity_without_oovs"]] == approx(
            figures, abs=1e-3
        )
        assert (result["tokens"], result["oovs"]) == (1_632_711, 40_023)


def unpack(archive):
    """Return the bytes of each file in a tar archive, by name."""
    with tarfile.open(archive) as tar:
        return {m.name: tar.extractfile(m).read() for m in tar if m.isfile()}


@pytest.fixture
def bbc_folders(corpora):
    """Write each distinct BBC article to `train/TOPIC/` or, if 5 divides its number, `test/`."""
    seen = set()
    for name, data in sorted(unpack(corpora / "bbc.tar.xz").items()):
        *_, label, file = ["", *name.split("/")]
        if file[:3].isdigit() and data not in seen:
            seen.add(data)
            write(f"{'train' if int(file[:3]) % 5 else 'test'}/{label}/{file}", data)


@pytest.mark.usefixtures("bbc_folders")
def test_bbc_articles_are_classified_by_topic():
    labels = ["--label-from", "folder", "--errors", "replace"]
    (changes,) = cli_json("ingest", "bbc.db", "train", "--order", 2, "--lowercase", *labels)
    assert sum(changes["documents"].values()) + changes["duplicates"] == 1701
    for order, least in (2, 0.975), (1, 0.983):
        (result,) = cli_json("classify", "bbc.db", "-i", "test", "--order", order, *labels)
        assert result["total"] == 426 and result["accuracy"] >= least
    texts = ["economic growth slows down", "prime minister has gone to the US on an official trip"]
    assert [row["label"] for row in cli_json("classify", "bbc.db", *texts)] == [
        "business",
        "politics",
    ]


@pytest.mark.usefixtures("bbc_folders")
def test_a_tuned_mixture_beats_its_parts_and_pooling(corpora, tmp_path):
    articles = sorted(tmp_path.glob("train/business/*"))
    store = ngramdb.open_or_create("mix.db", lowercase=True)
    store.ingest(corpora / "books/part-0.txt.xz", model="books")
    store.ingest(articles[:100], model="news")
    weights = store.model(mix=["books", "news"]).tune(ngramdb.read(articles[100:200])).parameters
    test = ngramdb.read("test/business")
    # Weights of 1 and 0 give each part alone, over the same vocabulary.
    mixes = [weights["weights"], {"books": 1, "news": 0}, {"books": 0, "news": 1}]
    mixed, *rivals = [store.model(mix=mix).perplexity(test).perplexity for mix in mixes]
    store.ingest(articles[:100], model="books")
    assert mixed < min(*rivals, store.model("books").perplexity(test).perplexity)


def test_the_raw_bbc_folders_are_ingested_by_following_the_errors_advice(corpora):
    for name, data in unpack(corpora / "bbc.tar.xz").items():
        write(name, data)
    message = cli("ingest", "bbc.db", "bbc", "--label-from", "folder", code=1)
    assert "199.txt, line" in message and "--errors replace" in message
    (changes,) = cli_json(
        "ingest", "bbc.db", "bbc", "--label-from", "folder", "--errors", "replace"
    )
    assert changes["added"] + changes["duplicates"] == 2225


def test_languages_are_told_apart(corpora):
    texts = {name.split("/")[-1]: data for name, data in unpack(corpora / "udhr.tar.xz").items()}
    for name, data in texts.items():
        write(f"all/{name}", data)
    snippets = []
    for name in sorted(name for name in texts if len(texts[name]) > 8000)[::8]:
        lines = texts[name].decode().splitlines()
        write(f"train/{name}", "\n".join(line for n, line in enumerate(lines) if n % 5))
        rest = " ".join(lines[::5])
        snippets += [(rest[i : i + 60], name[:-4]) for i in range(0, len(rest) - 60, 60)]
    store = ngramdb.open_or_create("some.db", tokenizer="chars", lowercase=True)
    assert store.ingest("train", label_from="file").added >= 25
    assert store.accuracy(snippets).accuracy >= 0.95
    cli(
        "ingest",
        "all.db",
        "all",
        "--label-from",
        "file",
        "--tokenizer",
        "chars",
        "--include",
        "*.txt",
    )
    assert len(cli_json("info", "all.db")[0]["models"]) == 388
    assert peak_megabytes("classify", "all.db", "Alle Menschen sind frei") < 512


def test_dinosaur_names_are_new_and_look_right(corpora):
    store = ngramdb.open_or_create("dinos.db", tokenizer="chars")
    store.ingest(corpora / "dinos.txt")
    names = [sample.text for sample in store.model().generate(200, seed=1, novel=True)]
    assert not set(names) & set((corpora / "dinos.txt").read_text().split())
    assert sum(name.endswith("us") for name in names) > 60


def test_raw_books_and_other_scripts_give_clean_tokens(corpora):
    store = ngramdb.open_or_create("raw.db", order=2)
    assert store.ingest([corpora / "raw", corpora / "languages"], split="sentences").added == 7
    lm = store.model()
    assert lm.count("said Alice") > 100
    assert lm.count("के लिए") > 0
    assert not [token for token in lm.vocabulary() if {"\r", "\ufeff"} & set(token)]
    assert store.tokenize("हिन्दी भाषा") == ["हिन्दी", "भाषा"]
