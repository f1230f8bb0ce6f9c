"""Adapting to a document, compared with sums over plain lists."""

import math
from pathlib import Path

import pytest
from helpers import arpa_of, build, cli, cli_json, write
from hypothesis import given
from hypothesis import strategies as st

import ngramdb

TRAINING = ["a b c", "b c d a", "a a b", "d c"]
documents = st.lists(
    st.lists(st.sampled_from("abcdz"), min_size=1, max_size=6), min_size=1, max_size=5
)


def reference_probs(plain, sentences, half_life=100, alphas=(1400, 40, 9)):
    """Return each token's probability as the model `plain` adapts to one document's sentences."""
    read, found = [], []
    for sentence in sentences:
        words = ["<s>", *("<unk>" if word == "z" else word for word in sentence), "</s>"]
        for end in range(2, len(words) + 1):
            so_far = words[:end]
            p = plain.prob(so_far[-1], so_far[:-1])
            for n, alpha in enumerate(alphas[:end], 1):
                weights = [
                    (0.5 ** (age / half_life), earlier[-1] == so_far[-1])
                    for age, earlier in enumerate(reversed(read), 1)
                    if earlier[-n:-1] == so_far[-n:-1]
                ]
                p = (sum(w for w, same in weights if same) + alpha * p) / (
                    sum(w for w, _ in weights) + alpha
                )
            found.append(p)
            read.append(so_far)
    return found


def text_of(sentences):
    return "\n".join(map(" ".join, sentences))


@given(st.lists(documents, min_size=1, max_size=3), st.integers(1, 4), st.booleans())
def test_scores_equal_the_definition(texts, order, preload):
    store = build(TRAINING, order=order)
    lm = store.model(adapt=True, preload=preload)
    expected = [reference_probs(store.model(), text) for text in texts]
    strings = list(map(text_of, texts))
    for score, probs in zip(lm.score_many(strings, per_token=True), expected, strict=True):
        assert [token.prob for token in score.per_token] == pytest.approx(probs)
    total = sum(math.log10(p) for probs in expected for p in probs)
    assert lm.perplexity(strings).log10_prob == pytest.approx(total, rel=1e-6)


@given(documents)
def test_adapted_probabilities_sum_to_one_and_predict_agrees(sentences):
    store = build(TRAINING)
    lm = store.model(adapt=True)
    context = "<s> " + text_of(sentences)
    probs = {word: lm.prob(word, context) for word in lm.vocabulary()}
    assert sum(probs.values()) == pytest.approx(1)
    assert probs["</s>"] == pytest.approx(reference_probs(store.model(), sentences)[-1])
    del probs["<unk>"]
    assert {each.token: each.prob for each in lm.predict(context, 9)} == pytest.approx(probs)


def test_each_text_file_and_each_table_row_is_its_own_document(store):
    lines = ["the dog ran home", "", "a cat sat"] * 700  # several batches
    lm = store.model(adapt=True)
    whole = lm.score("\n".join(lines), per_token=True)
    by_line = cli_json("score", "s.db", "-i", write("one.txt", "\n".join(lines)), "--adapt")
    assert sum(each["log10_prob"] or 0 for each in by_line) == pytest.approx(whole.log10_prob)
    assert by_line[-1]["log10_prob"] > by_line[2]["log10_prob"]
    write("two.txt", "\n\n" + "\n".join(lines))
    (both,) = cli_json("perplexity", "s.db", "one.txt", "two.txt", "--adapt")
    assert both["log10_prob"] == pytest.approx(2 * whole.log10_prob, rel=1e-12)
    rows = cli_json("score", "s.db", "-i", write("t.csv", "text\na cat\na cat\n"), "--adapt")
    assert rows[0] == rows[1]
    limit = by_line[1002]["perplexity"]
    kept = cli_json("score", "s.db", "-i", "one.txt", "--adapt", "--min-perplexity", limit)
    assert kept == [each for each in by_line if (each["perplexity"] or 0) >= limit]
    cli("score", "s.db", "-i", "one.txt", "--adapt", "-o", "out.jsonl")
    written = [row.kept["perplexity"] for row in ngramdb.read("out.jsonl", keep="perplexity")]
    assert written[-1] == pytest.approx(by_line[-1]["perplexity"])


def test_an_adapting_model_refuses_to_explain(store):
    with pytest.raises(ngramdb.ParameterError, match="adapt"):
        store.model(adapt=True).explain("cat")


def test_a_long_document_does_not_overflow(store):
    lm = store.model(adapt=True)
    tail = lm.score("the dog ran\n" * 60_000, per_token=True).per_token[-4:]
    settled = lm.score("the dog ran\n" * 3_000, per_token=True).per_token[-4:]
    assert [each.prob for each in tail] == pytest.approx([each.prob for each in settled])


def test_files_imports_and_mixtures_adapt(store):
    path = arpa_of(TRAINING)
    text = [["a", "b"], ["a", "b", "z"]]
    store.import_arpa(path, model="theirs")
    pairs = [
        (ngramdb.load(path), ngramdb.load(path, adapt=True)),
        *(
            (store.model(mix=mix), store.model(mix=mix, adapt=True))
            for mix in (["theirs"], ["theirs", "default"])
        ),
    ]
    for plain, adapted in pairs:
        found = adapted.score(text_of(text), per_token=True).per_token
        assert [each.prob for each in found] == pytest.approx(
            reference_probs(plain, text), rel=1e-5
        )


def test_tuning_is_saved_used_and_dropped():
    store = ngramdb.create("s.db")
    text = [["d", "d", "a"]] * 12
    store.add(TRAINING)
    lm = store.model(adapt=True)
    tuning = lm.tune(text_of(text))
    assert tuning.perplexity < tuning.perplexity_before
    found = lm.score(text_of(text), per_token=True)
    expected = reference_probs(store.model(), text, **tuning.parameters)
    assert [each.prob for each in found.per_token] == pytest.approx(expected)
    assert store.check().ok
    assert "kneser-ney+adapt" in cli("info", store.path)
    lm.reset_tuning()
    assert lm.score(text_of(text)).perplexity == pytest.approx(tuning.perplexity_before)


def test_adapting_reaches_the_known_penn_treebank_perplexity(corpora):
    with ngramdb.open_or_create("ptb.db", order=5, tokenizer="whitespace") as store:
        store.ingest(corpora / "ptb/ptb.train.txt")
        lm = store.model(adapt=True)
        test = Path(corpora / "ptb/ptb.test.txt")
        assert lm.perplexity(test).perplexity == pytest.approx(117.76, abs=0.005)
        lm.tune(corpora / "ptb/ptb.valid.txt")
        assert lm.perplexity(test).perplexity <= 118


def test_the_prob_command_adapts(store):
    context = "a dog sat\na dog"
    (adapted,) = cli_json("prob", "s.db", "sat", "--context", context, "--adapt")
    assert adapted["prob"] == store.model(adapt=True).prob("sat", context)
    assert adapted["prob"] > store.model().prob("sat", "a dog")
