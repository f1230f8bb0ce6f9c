"""The commonest n-grams, keywords and groups, compared with plain counts of lists of words."""

import math
from collections import Counter

import pytest
from helpers import build, cli, cli_json, new_path, write
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import ngramdb

_sentence = st.lists(
    st.sampled_from(["a", "a", "A", "b", "c", ",", "<unk>"]), min_size=1, max_size=6
)
_sentences = st.lists(_sentence, min_size=1, max_size=6)
_years = st.lists(st.integers(1, 3), min_size=6, max_size=6)
_cuts = st.lists(st.booleans(), min_size=6, max_size=6)
CONDITIONS = {
    "1": lambda year: True,
    "year = 1": lambda year: year == 1,
    "year > 1": lambda year: year > 1,
    "year % 2": lambda year: year % 2,
}
conditions = st.sampled_from(list(CONDITIONS))
block_sizes = st.sampled_from([4, 15, 1000])
memories = st.sampled_from(["1K", "1G"])


@st.composite
def corpora(draw):
    """Draw the documents of some sources, each as its year and its sentences by a unique key.

    Sources may have the same sentences, divided into other documents with other years.
    """
    texts, sources = draw(st.lists(_sentences, min_size=1, max_size=3)), []
    for text in draw(st.lists(st.sampled_from(texts), min_size=1, max_size=4)):
        sources.append(documents := [])
        for number, (words, cut, year) in enumerate(
            zip(text, draw(_cuts), draw(_years), strict=False)
        ):
            if cut or not documents:
                documents.append((year, {}))
            documents[-1][1][str(text), number] = words
    return sources


def stored(corpus, block_chars):
    store = ngramdb.create(new_path(), tokenizer="whitespace", order=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ngramdb.limits.BLOCK_CHARS", block_chars)  # so that chunks end anywhere
        for name, documents in enumerate(corpus):
            rows = ("\n".join(map(" ".join, body.values())) for _, body in documents)
            table = "".join(
                f'{year},"{text}"\n' for (year, _), text in zip(documents, rows, strict=True)
            )
            store.ingest(
                write(new_path("t.csv"), f"year,text\n{table}"), name=str(name), keep="year"
            )
    return store


def chosen(corpus, test):
    """Return the sentences of each document whose year passes a test, but a duplicate only once."""
    seen, documents = set(), []
    for year, body in (document for source in corpus for document in source):
        if test(year):
            documents.append([words for key, words in body.items() if key not in seen])
            seen |= body.keys()
    return documents


def plain_counts(documents, n, with_markers):
    """Return how often each n-gram occurs, and how many documents hold it."""
    counts, holders = Counter(), Counter()
    for body in documents:
        padded = [["<s>", *words, "</s>"] for words in body] if with_markers else body
        own = [tuple(s[i : i + n]) for s in padded for i in range(len(s) - n + 1)]
        counts.update(ngram for ngram in own if ngram != ("<s>",))
        holders.update(set(own))
    return counts, holders


def is_listed(ngram, words_only, stopwords):
    has_stopword = {ngram[0].lower(), ngram[-1].lower()} & {word.lower() for word in stopwords}
    return not has_stopword and (all(map(str.isalpha, ngram)) or not words_only)


@settings(max_examples=40)
@given(corpora(), block_sizes, st.data())
def test_top_equals_a_plain_count(corpus, block_chars, data):
    lm = stored(corpus, block_chars).model()
    for _ in range(4):
        where, n = data.draw(st.none() | conditions), data.draw(st.integers(1, 5))
        words_only, stopwords = data.draw(st.booleans()), data.draw(st.sampled_from([[], ["A"]]))
        after = data.draw(st.sampled_from([[], [], ["a"], ["<s>"]]))[: n - 1]
        before = data.draw(st.sampled_from([[], [], ["b"], ["</s>"]]))[: n - 1 - len(after)]
        counts, holders = plain_counts(chosen(corpus, CONDITIONS[where or "1"]), n, True)
        expected = [
            (" ".join(ngram), count, holders[ngram] if where or n > 2 else None)
            for ngram, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
            if is_listed(ngram, words_only, stopwords)
            and [*ngram[: len(after)], *ngram[n - len(before) :]] == after + before
        ]
        k, memory = data.draw(st.sampled_from([1, 3, 999])), data.draw(memories)
        options = {"words_only": words_only, "stopwords": stopwords, "memory": memory}
        found = lm.top(k, order=n, after=after, before=before, where=where, **options)
        assert [(each.ngram, each.count, each.documents) for each in found] == expected[:k]


@given(corpora(), block_sizes, conditions, memories)
def test_the_commonest_matches_equal_a_plain_count(corpus, block_chars, where, memory):
    store = stored(corpus, block_chars)
    counts, holders = plain_counts(chosen(corpus, CONDITIONS[where]), 2, False)
    expected = [
        (" ".join(ngram), count, holders[ngram])
        for ngram, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        if all(map(str.isalpha, ngram))
    ]
    for page, part in ({"all": True}, expected), ({"k": 2, "skip": 1}, expected[1:3]):
        found = store.search(r"\w+ \w+", regex=True, top=True, where=where, memory=memory, **page)
        assert [(each.ngram, each.count, each.documents) for each in found] == part


@settings(max_examples=40)
@given(corpora(), block_sizes, conditions, st.none() | conditions, st.integers(1, 3), memories)
def test_keywords_equal_rayson_and_garsides(corpus, block_chars, where, rival, n, memory):
    test = CONDITIONS[where]
    sides = chosen(corpus, test), chosen(corpus, CONDITIONS.get(rival, lambda y: not test(y)))
    (ours, holders), (theirs, _) = (plain_counts(each, n, False) for each in sides)
    c, d, expected = ours.total(), theirs.total(), {}
    for ngram, a in ours.items():
        if a * d > (b := theirs[ngram]) * c and is_listed(ngram, True, ["c"]):
            e1, e2 = c * (a + b) / (c + d), d * (a + b) / (c + d)
            likelihood = 2 * (a * math.log(a / e1) + (b and b * math.log(b / e2)))
            ratio = math.log2(a / c / ((b or 0.5) / d))
            expected[" ".join(ngram)] = a, b, holders[ngram], approx(likelihood), approx(ratio)
    store = stored(corpus, block_chars)
    options = {"where": where, "against_where": rival, "stopwords": ["c"], "memory": memory}
    if not all(sides):
        with pytest.raises(ngramdb.ModelError, match=r"meets|no others"):
            store.keywords(**options)
        return
    found = store.keywords(k=999, order=n, **options)
    assert {
        each.ngram: (
            each.count,
            each.other_count,
            each.documents,
            each.log_likelihood,
            each.log_ratio,
        )
        for each in found
    } == expected
    assert found == sorted(found, key=lambda each: (-each.log_likelihood, each.ngram))


@settings(max_examples=40)
@given(corpora(), block_sizes, conditions)
def test_a_group_is_counted_as_its_condition_would_be(corpus, block_chars, where):
    store, expected = stored(corpus, block_chars), []
    for year in filter(CONDITIONS[where], [1, 2, 3]):
        documents = chosen(corpus, year.__eq__)
        (counts, holders), key = plain_counts(documents, 1, False), ("a",)
        assert store.search("a", count=True, where=f"year = {year}") == counts[key]
        if words := counts.total():
            expected.append((year, counts[key], holders[key], words))
    found = store.search("a", by="year", where=None if where == "1" else where)
    assert [(each.group, each.count, each.documents, each.words) for each in found] == expected


def test_two_copies_of_a_text_have_no_keywords_however_their_lines_are_broken(treebank):
    words = " ".join(treebank["train"][:5000]).split()[:100_000]
    store = build([], order=1, tokenizer="whitespace")
    for width in 25, 4:
        lines = (" ".join(words[start : start + width]) for start in range(0, len(words), width))
        store.add("\n".join(lines), model=f"by {width}")
    assert store.keywords("by 25") == store.keywords("by 4") == []


def test_a_text_has_no_keywords_against_its_own_list_without_case():
    store = build('The sea, the boat. "The sea!" I said.')
    listed = "the 3\nsea 2\nboat 1\nI 1\nsaid 1\n"
    for spelled in listed, listed.lower(), listed.upper():
        assert store.keywords("default", against=write("l.counts", spelled)) == []
    cased = write("l.counts", listed + "The 1\n")
    assert store.keywords("default", against=cased)[0].ngram == "The"
    counts = write("l.counts", "the 3\nsea 2\nboat 1\ni 1\nsaid 1\nof 8\n")
    first = store.keywords("default", against=counts)[0]
    assert (first.ngram, first.count, first.log_ratio) == ("the", 3, approx(1))
    with pytest.raises(ngramdb.ParameterError, match="no documents"):
        store.keywords("default", against=counts, against_where="1")


def test_the_commands_take_two_selections_and_a_file_of_stopwords():
    store = build([])
    texts = ["The ship’s cat, the ship’s cat", "Don't feed the ship's cat", "the dog"]
    store.add(texts, fields=[{"year": year} for year in (1, 1, 2)])
    stop = "--stopwords", write("stop.txt", "# a cat is no stopword\nthe | article\nDON’T\n")
    top = "top", store.path, "-k", 1, "--words-only"
    assert cli(*top, *stop, "--order", 2) == "ngram\tcount\nship's cat\t3\n"
    assert cli(*top, "--where", "year = 1", "--order", 2) == (
        "ngram\tcount\tdocuments\nship's cat\t3\t2\n"
    )
    assert cli_json(*top, *stop, "--order", 4) == [
        {"ngram": "feed the ship's cat", "count": 1, "documents": 1}
    ]
    assert "at most 10" in cli(*top, "--order", 11, code=1)
    assert "nowhere.txt" in cli(*top, "--stopwords", "nowhere.txt", code=1)
    near = cli_json("collocations", store.path, "feed", "--min-count", 1, "--words-only", *stop)
    assert [each["ngram"] for each in near] == ["cat", "ship's"]
    sides = "--where", "year = 1", "--against-where", "year = 2"
    typical = cli_json("keywords", store.path, *sides, "--words-only", *stop)
    assert [each["ngram"] for each in typical] == ["cat", "ship's", "feed"]
    named = {"where": "year = :a", "against_where": "year = :b", "parameters": {"a": 2, "b": 1}}
    assert store.keywords(**named)[0].ngram == "dog"


def test_a_count_list_is_filtered_but_has_no_text_to_count():
    store = build("the sea", order=1)
    store.ingest(write("l.counts", ", 9\nboat 5\n"))
    assert store.model().top(1, words_only=True) == [ngramdb.NgramCount("boat", 5)]
    assert "a count list has none" in cli("top", store.path, "--order", 2, code=1)
    (found,) = store.model().top(order=2, words_only=True, where="source NOT LIKE '%.counts'")
    assert found.ngram == "the sea"


@pytest.fixture
def large(treebank):
    """Return a store so large that `top` goes by contexts, and the sentences that it holds.

    One common phrase has contexts with a single follower.
    """
    lines = [*treebank["train"][:12_000], *["odd old phrase"] * 900]
    return build("\n".join(lines), tokenizer="whitespace"), [line.split() for line in lines]


def test_top_of_a_large_model_equals_a_plain_count(large):
    store, sentences = large
    for n in 1, 2, 3:
        counts, _ = plain_counts([sentences], n, True)
        ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        for k, stopwords in (1, []), (6, []), (30, []), (1, ["the", "n", "OF"]):
            expected = [
                ngramdb.NgramCount(" ".join(ngram), count)
                for ngram, count in ranked[:2000]
                if is_listed(ngram, False, stopwords)
            ]
            assert store.model().top(k, order=n, stopwords=stopwords) == expected[:k]
    assert store.model().top(1, words_only=True) == [ngramdb.NgramCount("odd old phrase", 900)]
    store.ingest(write("l.counts", "never 1\nnever seen 1\nnever seen before 99999\n"))
    assert store.model().top(1) == [ngramdb.NgramCount("never seen before", 99999)]


def test_adjacent_pairs_are_the_same_from_the_counts_as_from_the_text(large):
    store, _ = large
    for measure in "logdice", "pmi", "log-likelihood":
        options = {"k": 500, "measure": measure, "min_count": 3, "stopwords": ["the"]}
        expected = store.collocations(where="true", **options)
        assert len(expected) == 500 and store.collocations(**options) == expected
    store.ingest(write("l.counts", "never seen before 99999\n"))
    assert store.collocations(**options) == expected
