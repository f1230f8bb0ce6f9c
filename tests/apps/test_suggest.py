"""Suggestions, judged by applying them to text as an editor would."""

import tarfile
import unicodedata
from collections import Counter

import pytest
import regex
from helpers import arpa_of, build, cli, cli_json, write
from pytest import approx

import ngramdb

NEWS = [
    "It was Tony Blair who spoke.", "I don't know, said Mr. Blair.", "A well-known fact.",
    "He came 4th today.", "中国很大。", "सरकार ने कहा।", "She said \"no thanks\" to the BBC.",
] * 3  # fmt: skip
SCRIPTS = (
    "eng rus ell_monotonic arb heb hin ben tam kan mal guj pan lao tha khm mya kat hye amh kor jpn "
    "cmn_hans vie"
)


def applied(text, suggestion):
    return text[: suggestion.start] + suggestion.new + text[suggestion.end :]


@pytest.fixture(scope="module", params=[False, True], ids=["cased", "lower-cased"])
def lm(request, tmp_path_factory):
    with ngramdb.create(tmp_path_factory.mktemp("s") / "s.db", lowercase=request.param) as store:
        store.add(NEWS)
        yield store.model()


@pytest.mark.parametrize(
    ("typed", "result", "kind"),
    [
        ("It was Tony Bl|", "It was Tony Blair", "completion"),
        ("It was |", "It was Tony", "next"),
        ("It was Tony|", "It was Tony Blair", "next"),
        ("It was Tony Bliar|", "It was Tony Blair", "mend"),
        ("IT WAS TO|", "IT WAS TONY", "completion"),
        ("I don't|", "I don't know", "next"),
        ("I don'|", "I don't", "completion"),
        ("I don’t kn|", "I don’t know", "completion"),
        ("I don't know|", "I don't know,", "next"),
        ("said Mr. |", "said Mr. Blair", "next"),
        ("A well-|", "A well-known", "next"),
        ("He came 4th|", "He came 4th today", "next"),
        ("中|", "中国", "next"),
        ("सरकार|", "सरकार ने", "next"),
        ("Done. sh|", "Done. She", "completion"),
        ("Done\n(sh|", "Done\n(She", "completion"),
        ('She said "|', 'She said "no', "next"),
        ("to the b|", "to the BBC", "completion"),
        ("It was |Blair", "It was Tony Blair", "next"),
        ("It was Tony Bl|air", "It was Tony Blair", "completion"),
        ("She said “|", "She said “no", "next"),
        ("IT WAS |", "IT WAS TONY", "next"),
        ("“Who?” sa|", "“Who?” said", "completion"),
        ("It was To|mmy, then", "It was Tony, then", "completion"),
    ],
)
def test_the_first_suggestion_gives_the_text_that_was_meant(lm, typed, result, kind):
    text = typed.replace("|", "")
    first, *others = lm.suggest(text, typed.index("|"))
    assert (applied(text, first), first.kind) == (result, kind)
    assert all(each.prob <= first.prob for each in others)


def test_an_empty_box_and_a_finished_sentence_get_the_same_first_words(lm):
    firsts = [(each.new, each.prob) for each in lm.suggest("", k=4)]
    assert [new for new, _ in firsts] == ["A", "He", "I", "It"]
    assert firsts[0][1] == approx(lm.prob("A", "<s>"))
    assert [(each.new, each.prob) for each in lm.suggest("Who spoke? ", k=4)] == firsts
    assert lm.suggest("A fact.")[0].new == " A"


@pytest.mark.parametrize(
    "tokenizer",
    [
        "whitespace",
        "chars",
        "hf:openai-community/gpt2",
        "hf:sentence-transformers/all-MiniLM-L6-v2",
    ],
)
def test_other_tokenizers_offer_whole_words_and_no_markers(tokenizer):
    lm = build(
        ["we saw the unbelievable zeppelins today"] * 5, tokenizer=tokenizer, order=7
    ).model()
    for text, result in [
        ("", "We"),
        ("we saw the ", "unbelievable"),
        ("we saw the unb", "unbelievable"),
        ("we saw the unbelievable", "zeppelins"),
    ]:
        assert applied(text, lm.suggest(text)[0]).split()[-1] == result
    for text in "we saw the unbelievable zeppelins today", "qq ":
        assert all(regex.fullmatch(r" ?\w+", each.new) for each in lm.suggest(text, k=20))


@pytest.fixture(scope="module")
def udhr(corpora):
    """Return three sentences of the Universal Declaration in each of many scripts."""
    with tarfile.open(corpora / "udhr.tar.xz") as archive:
        texts = [
            archive.extractfile(f"udhr_langid/{name}.txt").read().decode()
            for name in SCRIPTS.split()
        ]
    texts = [unicodedata.normalize("NFC", text) for text in texts]
    return [
        [line.strip() for line in text.splitlines() if 30 < len(line.strip()) < 110][:3]
        for text in texts
    ]


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
def test_no_suggestion_splits_a_cluster_or_touches_other_words(udhr, tokenizer):
    lm = build([line for lines in udhr for line in lines], tokenizer=tokenizer).model(preload=True)
    offered = 0
    for first, *_ in udhr:
        text = f"👩‍💻🇩🇪 {first[:12]}👍🏽 {first[:12]}"
        bounds = {0} | {cluster.end() for cluster in regex.finditer(r"\X", text)}
        for caret in range(len(text) + 1):
            for each in lm.suggest(text, caret, 2):
                offered += 1
                new_bounds = {0} | {c.end() for c in regex.finditer(r"\X", applied(text, each))}
                assert {each.start, each.end} <= bounds
                assert {each.start, each.start + len(each.new)} <= new_bounds
                assert not regex.search(r"[\s\p{Emoji_Presentation}]", text[each.start : each.end])
    assert offered > 1000


@pytest.mark.parametrize("lowercase", [False, True])
def test_a_stored_sentence_comes_back_through_its_own_suggestions(udhr, lowercase):
    keys = Counter()
    for sentence in [lines[0] for lines in udhr] + NEWS[:7]:
        lm, text = build([sentence], lowercase=lowercase, order=5).model(), ""
        while text != sentence:
            results = (applied(text, each) for each in lm.suggest(text))
            fitting = [
                each for each in results if sentence.startswith(each) and len(each) > len(text)
            ]
            text = fitting[0] if fitting else sentence[: len(text) + 1]
            keys[sentence] += not fitting
    assert not any(keys[sentence] for sentence in NEWS[:6])
    assert sum(keys.values()) < 0.04 * sum(map(len, keys)), keys


def test_a_personal_model_may_be_missing_and_its_typos_are_not_trusted():
    store = build(["we left because the ten boats came"] * 20)
    with pytest.raises(ngramdb.ModelError, match="no model 'me'"):
        store.model(mix={"default": 0.7, "me": 0.3})
    lm = store.model(mix={"default": 0.7, "me": 0.3}, skip_missing=True)
    assert lm.prob("left", "we") == store.model("default").prob("left", "we")
    store.add("we left becuase teh Priyanka came", model="me")
    for model in lm, store.model(mix={"default": 0.7, "me": 0.3}, preload=True):
        assert (
            model.correct("we left becuase teh Priyanka came").corrected
            == "we left because the Priyanka came"
        )
        assert model.suggest("ask Pr")[0].new == "Priyanka"
        assert not {"teh", "becuase"} & {each.new for each in model.suggest("we left ", k=20)}
        assert model.suggest("we left becuase")[0].new == "because"
    store.add(["teh end", "teh end"], model="me")
    assert "teh" in [each.new for each in lm.suggest("left te")]


def test_usual_capitals_follow_additions_and_removals():
    store = build(["i met bill today"], lowercase=True)
    lm = store.model()
    assert lm.suggest("I met bi")[0].new == "bill"
    store.add(["we met Bill", "we saw Bill"], name="more")
    assert lm.suggest("I met bi")[0].new == "Bill"
    store.remove("more")
    assert lm.suggest("I met bi")[0].new == "bill"


def test_the_command_takes_a_model_file_and_refuses_a_caret_outside_the_text():
    path = arpa_of(["see the horse"])
    found, *_ = cli_json("suggest", path, "see the ho now", "--caret", 10)
    assert found | {"prob": 0} == {
        "start": 8,
        "end": 10,
        "new": "horse",
        "kind": "completion",
        "prob": 0,
    }
    assert "--caret" in cli("suggest", path, "see", "--caret", 4, code=1)


def test_addresses_numbers_and_the_following_word_are_left_alone(lm):
    for text in "mail bob@to", "see https://a.org/fa", "ask @to":
        assert lm.suggest(text) == []
    assert {each.kind for each in lm.suggest("He came 5th")} == {"next"}
    assert "Tony " not in [each.new for each in lm.suggest("It was Tony", 7)]


def test_an_initial_does_not_end_a_sentence():
    lm = build(
        ["We met George W. Bush today.", "But he left.", "Keep going.", "So did I."] * 5
    ).model()
    assert lm.suggest("We met George W. Bu")[0].new == "Bush"
    assert lm.suggest("We met Ann Q. Bu")[0].prob < lm.suggest("So did I. Bu")[0].prob


def test_a_change_of_capitals_alone_is_noticed():
    store = ngramdb.open_or_create("s.db", lowercase=True)
    store.ingest(write("in.txt", "we saw paris"))
    assert store.model().suggest("we saw pa")[0].new == "paris"
    store.ingest(write("in.txt", "we saw Paris"), update=True)
    assert store.model().suggest("we saw pa")[0].new == "Paris"


def test_usual_capitals_follow_another_writer_after_own_additions():
    store = ngramdb.open_or_create("s.db", lowercase=True)
    store.add(["i met bill"])
    lm = store.model()
    for name, text in ("b", "we met Bill"), ("c", "we saw Bill"):
        lm.suggest("I met bi")
        store.add([text], name=name)
    assert lm.suggest("I met bi")[0].new == "Bill"
    with ngramdb.open("s.db") as other:
        other.remove("b")
        other.remove("c")
    store.add(["we met nobody"], name="d")
    assert lm.suggest("I met bi")[0].new == "bill"


@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize(
    "sentence",
    [
        "他生于1990|年。",
        "他生于 1990| 年。",
        "他生于|1990年。",
        "他用|vim工作。",
        "Москва —| в центре.",
        "It ended—|at last.",
        "It ended| - at last.",
        "Vous venez|\u202f? Oui.",
        "Il dit «|\xa0oui\xa0».",
        "Es sind 5| % mehr.",
        "It is 5|% more.",
        "Er sagte „ja“| und ging.",
    ],
)
def test_spaces_follow_the_wording(sentence, lowercase):
    typed, rest = sentence.split("|")
    first = build([typed + rest] * 3, lowercase=lowercase).model().suggest(typed)[0]
    assert first.kind == "next" and first.new.strip() and rest.startswith(first.new)


def test_each_script_of_a_store_keeps_its_own_spaces_also_between_new_pairs():
    lm = build(["It ended—at last", "Москва — в центре", "于1990年"], order=1).model()
    for typed, word, new in [
        ("Rome—", "last", "last"),
        ("Рим —", "центре", " центре"),
        ("Рим", "—", " —"),
        ("Rome", "—", "—"),
        ("在 2001", "于", "于"),
    ]:
        assert {each.new.strip(): each.new for each in lm.suggest(typed, k=20)}[word] == new


@pytest.mark.parametrize("kind", ["tokens only", "model file", "tokenised"])
@pytest.mark.parametrize(
    "sentence",
    ["他生于1990|年。", "Москва —| в центре.", "A well-|known fact.", "We met|, then left."],
)
def test_without_a_writers_wording_spaces_follow_general_rules(sentence, kind):
    typed, rest = sentence.split("|")
    texts = [typed + rest] * 3
    if kind == "model file":
        lm = ngramdb.load(arpa_of(texts, tokenizer="words"), tokenizer="words")
    elif kind == "tokenised":
        lm = build([" ".join(regex.findall(r"\p{Han}|\d+|\w+|\S", texts[0]))] * 3).model()
    else:
        lm = build(texts, tokens_only=True).model()
    first = lm.suggest(typed)[0]
    assert first.new.strip() and rest.startswith(first.new)


def test_spaces_follow_additions_and_removals():
    store = build(["Es sind 5% mehr."])
    lm = store.model()
    assert lm.suggest("Es sind 5")[0].new == "%"
    store.add(["Es sind 5 % weniger.", "Es sind 5 % wert."], name="more")
    assert lm.suggest("Es sind 5")[0].new == " %"
    store.remove("more")
    assert lm.suggest("Es sind 5")[0].new == "%"


@pytest.mark.parametrize("mark", ['"', "“"])
@pytest.mark.parametrize(("tokens_only", "first"), [(False, "Hello"), (True, "It")])
def test_an_opening_quotation_mark_is_followed_by_an_opening(mark, tokens_only, first):
    texts = ['"It is over," said he.'] * 9 + ['She said, "Hello there."']
    lm = build(texts, tokens_only=tokens_only).model()
    assert lm.suggest(f"She said, {mark}")[0].new == first
    assert lm.suggest('"It is over,"')[0].new == " said"


def test_a_quotation_in_the_news_opens_as_a_sentence_does(bbc):
    lm = build([text for _, topic, text in bbc if topic == "politics"]).model()
    assert {each.new for each in lm.suggest('She said, "')} <= {"I", "We", "The", "It"}


@pytest.mark.parametrize("settings", [{"tokenizer": "chars", "order": 6}, {}])
def test_no_suggestion_shouts_or_only_changes_case(corpora, settings):
    with ngramdb.create("s.db", **settings) as store:
        store.ingest(corpora / "raw/pg11.txt")
        for text in "I don't", "I don", "It was ve", "I saw the rabbit", "I Don":
            results = [applied(text, each) for each in store.model().suggest(text, k=4)]
            assert len({text.lower(), *map(str.lower, results)}) == 5
            assert not any(regex.search(r"\p{Lu}{2}", each) for each in results)
        assert store.model().suggest("I SAY I DON")[0].new == "DON'T"
