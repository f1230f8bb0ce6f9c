"""Correcting text, and predicting from a mistyped prefix."""

import random
import re
from collections import Counter
from unittest.mock import ANY

import pytest
from helpers import arpa_of, build, cli, cli_json, ingested, write
from hypothesis import given
from hypothesis import strategies as st

import ngramdb
from ngramdb.lm.counted import CountedModel

TRAINING = [
    "The dog ran 2 miles !", "the dog ran to the house", "I went to the house", "see the horse",
    "Tony Blair went to the house", "a letter from home", "fill in the form", "he can't see it",
    "a photograph from home", "without the black dog",
] * 200  # fmt: skip


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    with ngramdb.create(tmp_path_factory.mktemp("spelling") / "s.db") as store:
        store.add(TRAINING)
        yield store.model()


@pytest.mark.parametrize(
    ("typed", "corrected"),
    [
        (
            "Teh  dog, (see www.exmaple.org) ran 2 miels!",
            "The  dog, (see www.exmaple.org) ran 2 miles!",
        ),
        ("I WENT TO THE HOSUE", "I WENT TO THE HOUSE"),
        ("a letter form home", "a letter from home"),
        ("fill in the form", "fill in the form"),
        ("a fotograf from home", "a photograph from home"),
        ("I went tothe house", "I went to the house"),
        ("with out the black dog", "without the black dog"),
        ("he cna’t see it\r\n\nsee the hosre", "he can’t see it\r\n\nsee the horse"),
        ("dgo@hosue.org /teh/dgo #dgo dgo_teh dgo2 iDgo <s>", None),
        ("", None),
    ],
)
def test_typos_are_corrected_and_all_else_is_left_alone(lm, typed, corrected):
    assert lm.correct(typed).corrected == (typed if corrected is None else corrected)


@given(
    st.lists(
        st.sampled_from(
            ["teh", "dgo", "Hosue", " ", "  ", ",", "\n", "😀", "İ", "ß", "</s>", "\0", "\u200b"]
        )
    )
)
def test_applying_the_edits_gives_the_corrected_text(lm, pieces):
    result = lm.correct(text := "".join(pieces))
    for edit in reversed(result.edits):
        assert text[edit.start : edit.end] == edit.old != edit.new
        text = text[: edit.start] + edit.new + text[edit.end :]
    assert text == result.corrected
    assert list(lm.correct_many(["teh dog", result.text]))[1] == result


@pytest.mark.parametrize(
    "settings", [{"order": 1}, {"lowercase": True}, {"tokenizer": "whitespace"}]
)
def test_correction_works_with_any_order_case_or_word_tokenizer(settings):
    lm = build(TRAINING, **settings).model()
    assert lm.correct("Teh dog, ran 2 miels!").corrected == "The dog, ran 2 miles!"


def test_the_command_takes_a_model_file_and_tables():
    path = arpa_of(TRAINING)
    assert cli("correct", path, "see teh horse") == "see the horse\n"
    (found,) = cli_json(
        "correct", path, "-i", write("t.csv", "id,text\n7,see teh horse\n"), "--keep", "id"
    )
    assert found == {
        "id": "7",
        "text": "see teh horse",
        "corrected": "see the horse",
        "edits": [{"start": 4, "end": 7, "old": "teh", "new": "the", "alternatives": ANY}],
    }


def test_a_character_model_is_refused_and_a_wordless_one_corrects_nothing():
    with pytest.raises(ngramdb.ModelError, match="characters or subwords"):
        build(["abc"], tokenizer="chars").model().correct("abd")
    assert build(["1 2 3"]).model().correct("one two").edits == []


def test_a_fuzzy_prefix_forgives_typos_and_letter_case(lm):
    assert lm.predict("went to the", prefix="hosue") == []
    assert lm.predict("went to the", prefix="hosue", fuzzy=True)[0].token == "house"
    assert [each.token for each in lm.predict("Tony", prefix="bl", fuzzy=True)] == [
        "Blair",
        "black",
    ]


@pytest.mark.parametrize(
    "prefix", ["zebr", "xebra", "ezbra", "zbra", "zeebra", "ZEBR", "zebta", "ebra"]
)
def test_a_fuzzy_prefix_finds_a_word_that_was_just_added(store, prefix):
    lm = store.model()
    assert lm.predict("a", prefix=prefix, fuzzy=True) == []
    store.add("a zebra")
    assert lm.predict("a", prefix=prefix, fuzzy=True) == [
        ngramdb.Prediction("zebra", lm.prob("zebra", "a"))
    ]
    assert store.model(preload=True).predict("a", prefix=prefix, fuzzy=True)[0].token == "zebra"


def test_words_only_leaves_out_punctuation_and_the_sentence_end(lm):
    everything = [each.token for each in lm.predict("2 miles", 100)]
    words = [each.token for each in lm.predict("2 miles", 5, words_only=True)]
    assert everything[0] == "!"
    assert words == [token for token in everything if token not in ("!", "</s>")][:5]


def test_known_tokens_that_hold_punctuation_are_not_corrected():
    lm = build(
        ["we sat on the mat.", "we don’t sat on the cat ."] * 9, tokenizer="verbatim"
    ).model()
    assert lm.correct("we sat on the mat.\nwe don’t").edits == []


def test_a_long_line_is_corrected_in_few_calls_to_the_model(lm, monkeypatch):
    # It has 13 tokens, so that each in turn lies at the edge of a stretch.
    typed = "I went tothe hosue with out the black dog see teh horse ! "
    meant = "I went to the house without the black dog see the horse ! "
    assert lm.correct(typed * 110).corrected == meant * 110
    calls, ask = [], CountedModel.probabilities
    monkeypatch.setattr(CountedModel, "probabilities", lambda *a: calls.append(1) or ask(*a))
    lm.correct(" ".join(random.Random(0).choices(lm.vocabulary(), k=600)))
    assert 0 < len(calls) < 200


@pytest.mark.parametrize(
    ("trained", "typed", "corrected"),
    [
        ("he went to the office once", "he went to the oﬃce", None),
        ("ask pry about the oak", "ask Priya about the OAK and the UK", None),
        ("the dog saw the dog's bone", "the bone's dog saw the bones", None),
        ("a cafe", "a café", None),
        ("İstanbul güzel", "İstanbl güzel", "İstanbul güzel"),
        ("l'école et une école", "d'école", None),
        ("we met in london on monday", "Teh end. We met in Lodnon", "Teh end. We met in London"),
    ],
)
def test_names_and_forms_of_known_words_are_respected(trained, typed, corrected):
    lm = build([trained] * 50, lowercase=True).model()
    assert lm.correct(typed).corrected == (corrected or typed)


def test_a_dictionary_that_lacks_few_words_mends_more(bbc):
    words = Counter(word for _, _, text in bbc[:400] for word in re.findall("[a-z]+", text.lower()))
    mended = []
    for boost in 1, 1000:  # which leaves the rarest words a far smaller share
        rows = (f"{word} {count * boost if count > 1 else 1}\n" for word, count in words.items())
        lm = ingested("".join(rows), "words.counts", {"order": 1}).model()
        mended.append(lm.correct("definately suprise\nfinantial\nmarkit\nspendinged").corrected)
    assert mended[0] != mended[1] == "definitely surprise\nfinancial\nmarket\nspending"


def test_an_edit_lists_other_readings_best_first():
    lm = build(["the cat sat"] * 30 + ["the car sat"] * 9 + ["a cap fell", "a cab fell"]).model()
    (edit,) = lm.correct("the caq sat").edits
    assert (edit.new, edit.alternatives[0], len(edit.alternatives)) == ("cat", "car", 3)


@pytest.fixture(scope="module")
def politics(bbc, tmp_path_factory):
    with ngramdb.create(tmp_path_factory.mktemp("politics") / "s.db") as store:
        store.add([text for _, topic, text in bbc if topic == "politics"], split="sentences")
        yield store.model()


FIRST_NAMES = (
    "Tara Aiko Amara Anil Arjun Asma Ayla Bela Bram Carme Dario Dima Eero Efua Elif Emeka Enzo Esi "
    "Farah Freya Gita Goran Hamid Hedda Ilse Imani Inga Ivar Jana Joao Juma Kaito Kira Lars Lale "
    "Luca Maja Malia Mateo Mina Nadia Neha Nils Oona Pavel Pita Rafa Rana Remy Rui Sami Seda Tane "
    "Tomas Una Vera Wanjiru Yara Zofia Zuri"
)


@pytest.mark.parametrize(
    "sentence",
    [
        "{} said teh plan was good.",
        "{} Okafor said the plan was good.",
        "It was late. {} went home.",
        "{}'s plan was good.",
    ],
)
def test_a_first_name_that_starts_a_sentence_stays(politics, sentence):
    texts = [sentence.format(name) for name in FIRST_NAMES.split()]
    results = [each.corrected for each in politics.correct_many(texts)]
    assert results == [text.replace("teh", "the") for text in texts]


@pytest.mark.parametrize(
    ("typed", "corrected"),
    [
        ("Thier plan was good.", "Their plan was good."),
        ("Becuase Tony Blair said so.", "Because Tony Blair said so."),
        ("It was late. Thier car was gone.", "It was late. Their car was gone."),
        ("Goverment plans were good.", "Government plans were good."),
        ("Im sure he wont come.", "I'm sure he won't come."),
        ("He did'nt say thats true.", "He didn't say that's true."),
        ("They lookt at it last nite.", "They looked at it last night."),
        ("It went thrue the Commons.", "It went through the Commons."),
    ],
)
def test_first_words_apostrophes_and_sounds_are_mended(politics, typed, corrected):
    assert politics.correct(typed).corrected == corrected


def test_a_known_word_is_changed_more_readily_among_misspellings():
    lm = build(["the black dog went to the house by the sea"] * 200 + ["we see"], order=1).model()
    clean, careless = "the black dog went to the house", "teh blakc dgo wnet to teh hosue"
    assert lm.correct(f"{clean} see").edits == []
    assert lm.correct(f"{careless} see").corrected == f"{clean} sea"
