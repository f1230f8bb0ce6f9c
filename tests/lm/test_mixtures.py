"""Mixtures that are saved in a store."""

import pytest
from helpers import cli, cli_json, plain_sql, write

import ngramdb
from ngramdb.compat import kenlm


@pytest.fixture
def weights(store):
    """Save the mixture `both`, and return its weights."""
    store.add(["a cat went home"], model="other", name="o")
    heldout = write("h.txt", "the cat sat\na cat went")
    (tuning,) = cli_json("tune", "s.db", heldout, "--mix", "default,other", "--save", "both")
    return tuning["parameters"]["weights"]


def test_its_name_works_wherever_its_weights_do(store, weights):
    mix = ",".join(f"{name}={weight!r}" for name, weight in weights.items())
    for command, *rest in ["score", "a cat"], ["predict"], ["sql", "SELECT score('a')"]:
        named, spelled = (
            cli(command, "s.db", *rest, *how) for how in (["-m", "both"], ["--mix", mix])
        )
        assert named == spelled
    assert kenlm.Model("s.db", name="both").score("a") == kenlm.Model("s.db", mix=weights).score(
        "a"
    )
    nested = store.model(mix={"both": 0.5, "other": 0.5}).prob("cat")
    flat = {"default": weights["default"] / 2, "other": weights["other"] / 2 + 0.5}
    assert nested == pytest.approx(store.model(mix=flat).prob("cat"))
    info = store.info()
    assert info.mixtures == {"both": weights} and len(info.models) == 2
    assert "both" in cli("info", "s.db", "-m", "both") and store.check().ok
    assert cli("search", "s.db", "cat", "-m", "both") == cli(
        "search", "s.db", "cat", "-m", "default", "-m", "other"
    )


def test_a_live_model_follows_a_new_tuning(store, weights):
    lm = store.model("both")
    before = lm.prob("went")
    lm.tune(["a cat went home"], save="both")
    assert lm.prob("went") > before


def test_its_models_and_its_name_are_protected(store, weights):
    for command in ["remove", "-m", "other", "--all"], ["remove", "o", "--dry-run"]:
        assert "part of the mixture" in cli(command[0], "s.db", *command[1:], code=1)
    assert "saved mixture" in cli("ingest", "s.db", "h.txt", "-m", "both", code=1)
    assert "already" in cli("tune", "s.db", "h.txt", "-m", "both", "--save", "other", code=1)
    assert "--mix" in cli("tune", "s.db", "h.txt", "--save", "one", code=1)
    cli("remove", "s.db", "-m", "both", "--all")
    assert not store.info().mixtures and len(store.info().models) == 2
    store.remove("o")


def test_restoring_brings_back_the_backups_mixtures(store, weights):
    store.backup("backup.db")
    store.add("x", model="third")
    store.model(mix=["third", "other"]).tune(["x"], save="later")
    store.remove(model="both", all=True)
    store.add("now a model", model="both")
    store.restore("backup.db")
    assert store.info().mixtures == {"both": weights} and store.check().ok
    plain_sql("s.db", "UPDATE _mixtures SET weights = '{}'")
    assert not ngramdb.open("s.db").check().ok


def test_skip_missing_never_skips_the_heaviest_model_and_names_no_other(store):
    store.add(["a hen sat"], model="me")
    store.add(["a secret"], model="ann")
    for mix in {"me": 0.2, "defualt": 0.8}, ["defualt", "me"], {"nobody": 0.3, "defualt": 0.7}:
        with pytest.raises(ngramdb.ModelError, match="'defualt'") as caught:
            store.model(mix=mix, skip_missing=True)
        assert "ann" not in str(caught.value)
    for mix in {"new": 0.2, "default": 0.8}, ["default", "new"]:
        assert store.model(mix=mix, skip_missing=True).prob("cat") == store.model().prob("cat")
