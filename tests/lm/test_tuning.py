"""Tuning parameters on held-out text, and comparing estimators."""

from pathlib import Path

import pytest
from helpers import build, cli, cli_json, sentences, write
from hypothesis import given
from pytest import approx

HELDOUT = ["the cat ran home", "a cat sat", "the bird sat"]


@given(sentences, sentences)
def test_tuning_never_raises_perplexity_and_reports_it_correctly(train, heldout):
    store = build(train)
    for smoothing in "add-delta", "interpolated", "kneser-ney":
        lm = store.model(smoothing=smoothing)
        before = lm.perplexity(heldout).perplexity
        result = lm.tune(heldout)
        assert result.perplexity_before == approx(before)
        assert result.perplexity == approx(lm.perplexity(heldout).perplexity)
        assert result.perplexity <= before * (1 + 1e-5)


def test_the_tuned_delta_beats_a_grid(store):
    best = store.model(smoothing="add-delta").tune(HELDOUT).perplexity
    grid = [store.model(smoothing="add-delta", delta=1.3**n) for n in range(-30, 20)]
    assert best <= min(lm.perplexity(HELDOUT).perplexity for lm in grid) + 1e-9


def test_mixture_weights_beat_a_grid(store):
    store.add(["a bird sat", "the bird ran home"], model="birds")
    heldout = write("heldout.txt", "\n".join(HELDOUT))
    (result,) = cli_json("tune", "s.db", heldout, "--mix", "default,birds")
    mixes = [f"default={n / 10},birds={1 - n / 10}" for n in range(11)]
    grid = [cli_json("perplexity", "s.db", heldout, "--mix", mix)[0]["perplexity"] for mix in mixes]
    assert result["perplexity"] <= min(grid) + 1e-4
    assert sum(result["parameters"]["weights"].values()) == approx(1)


def test_saved_parameters_go_stale_and_can_be_dropped(store):
    lm = store.model(smoothing="add-delta")
    lower = store.model(smoothing="add-delta", order=2)
    untuned = lm.prob("cat"), lower.prob("cat")
    lm.tune(HELDOUT)
    assert lm.prob("cat") != untuned[0] and lower.prob("cat") == untuned[1]
    store.add("elsewhere", model="other")
    assert "add-delta, order 3\n" in cli("info", "s.db")
    store.add("more", name="more")
    assert "have changed since" in cli("info", "s.db")
    store.remove("more")
    cli("tune", "s.db", "-s", "add-delta", "--reset")
    assert lm.prob("cat") == untuned[0]


@pytest.mark.parametrize(
    ("text", "smoothing", "message"),
    [("a", "mle", "nothing to tune"), ("\n", "add-delta", "no text")],
)
def test_tuning_without_parameters_or_without_text_is_refused(store, text, smoothing, message):
    assert message in cli("tune", "s.db", write("h.txt", text), "-s", smoothing, code=1)


def test_compare_equals_separate_runs(store):
    store.model(smoothing="count-interpolated", order=2).tune(HELDOUT)
    rows = store.model().compare(iter(HELDOUT), plot="chart.png")
    assert len(rows) == 9 * 3 + 1
    figures = [row.perplexity_without_oovs for row in rows]
    assert figures == sorted(figures)
    for row in rows:
        alone = store.model(smoothing=row.smoothing, order=row.order).perplexity(HELDOUT)
        assert row.perplexity == approx(alone.perplexity)
        assert row.tuned == (row.smoothing == "count-interpolated")
    assert Path("chart.png").read_bytes().startswith(b"\x89PNG")


def test_resetting_a_mixture_drops_only_its_own_parameters(store, caplog):
    store.add("a hen sat", model="farm")
    mix = {"mix": ["default", "farm"], "smoothing": "add-delta"}
    store.model("default", smoothing="add-delta").tune(["the cat ran home"])
    store.model(**mix, adapt=True).tune(["the cat ran home"])

    def saved():
        return [each.smoothing for each in store.info("default").models[0].tuned]

    store.model(**mix).reset_tuning()
    assert saved() == ["add-delta", "add-delta+adapt with farm"]
    assert "nothing was dropped" in caplog.text
    store.model(**mix, adapt=True).reset_tuning()
    assert saved() == ["add-delta"]
