"""The options of search, collocations and keywords, compared with scanning plain lists."""

import csv
import math
import re
from collections import Counter
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from helpers import build, cli, cli_json, new_path, write
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import ngramdb
from ngramdb.apps.search.collocations import contingency_table
from ngramdb.files.json_lines import JsonLinesWriter

WORDS = ["a", "a", "A", "ab", "Ab", "bab", "b", "É", "é"]
sentences = st.lists(st.sampled_from(WORDS), min_size=1, max_size=7)
documents = st.tuples(
    st.lists(sentences, min_size=1, max_size=3), st.sampled_from([1, 2, 15, None])
)
corpora = st.dictionaries(
    st.sampled_from("xyz"), st.lists(documents, min_size=1, max_size=4), min_size=1
)
STARRED = ["a", "a", "A", "*", "*b", "A*", "*a*", "é"]
EXPRESSIONS = ["a", ".+", "[ab]+", "a|b", r"\w\w", "É"]


@st.composite
def queries(draw):
    """Draw the arguments that say what matches."""
    regex = draw(st.booleans())
    items = st.sampled_from(EXPRESSIONS if regex else STARRED)
    words = draw(st.lists(items, min_size=1, max_size=2).filter(lambda each: set(each) != {"*"}))
    start, stop = (draw(st.sampled_from([[], [], [], [marker]])) for marker in ("<s>", "</s>"))
    return {
        "pattern": " ".join(start + words + stop),
        "regex": regex,
        "ignore_case": draw(st.booleans()),
        "where": draw(st.sampled_from([None, None, "year > 1", "year IS NOT 2"])),
    }


def stored(corpus, block_chars):
    """Return a store of the corpus, with a model for each source so that none is a duplicate."""
    store = ngramdb.create(new_path(), tokenizer="whitespace")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ngramdb.limits.BLOCK_CHARS", block_chars)  # so that chunks end anywhere
        for name, docs in corpus.items():
            texts = ["\n".join("  ".join(words) for words in body) for body, _ in docs]
            store.add(texts, name=name, model=name, fields=[{"year": year} for _, year in docs])
    return store


def chosen(corpus, where):
    """Yield the source, number, sentences and year of each document that meets a condition."""
    tests = {None: lambda _: True, "year > 1": lambda y: (y or 0) > 1}
    for name in sorted(corpus):
        for number, (body, year) in enumerate(corpus[name], 1):
            if tests.get(where, lambda y: y != 2)(year):
                yield name, number, body, year


def plain_matches(corpus, pattern, regex, ignore_case, where, near=None, window=4):
    """Yield each match's source, document, year, and its tokens: before, in and after it."""

    def fits(item, word):
        expression = item if regex else item.replace("*", ".*")
        return re.fullmatch(expression, word, re.IGNORECASE if ignore_case else 0)

    items = [item for item in pattern.split() if item not in ("<s>", "</s>")]
    for name, number, body, year in chosen(corpus, where):
        for words in body:
            for start in range(len(words) - len(items) + 1):
                left, match, right = (
                    words[:start],
                    words[start:][: len(items)],
                    words[start + len(items) :],
                )
                is_adrift = ("<s>" in pattern and left) or ("</s>" in pattern and right)
                is_near = not near or any(fits(near, w) for w in left[-window:] + right[:window])
                if all(map(fits, items, match)) and is_near and not is_adrift:
                    yield name, number, year, (left, match, right)


@settings(max_examples=150)
@given(corpora, queries(), st.sampled_from([4, 15, 1000]), st.data())
def test_matches_their_order_and_their_groups_equal_a_plain_scan(corpus, query, block_chars, data):
    store, width = stored(corpus, block_chars), data.draw(st.integers(1, 3))
    query |= {
        "near": data.draw(st.sampled_from([None, "b"])),
        "window": data.draw(st.integers(1, 3)),
    }
    plain = list(plain_matches(corpus, **query))
    sort = data.draw(st.sampled_from([None, "left", "right", "match"]))

    def key(match):
        left, middle, right = match[3]
        words = {"left": left[::-1][:width], "right": right[:width], "match": middle}.get(sort, [])
        return [word.lower() for word in words]

    expected = [
        (name, number, {"year": year}, *map(" ".join, parts), "  ".join(chain(*parts)))
        for name, number, year, (left, middle, right) in sorted(plain, key=key)
        for parts in [(left[-width:], middle, right[:width])]
    ]
    shape = {"width": width, "sort": sort, "memory": data.draw(st.sampled_from(["1K", "1G"]))}
    whole = list(store.search(all=True, **query, **shape))
    assert [
        (m.source, m.document, m.fields, m.left, m.match, m.right, "".join(m.original))
        for m in whole
    ] == expected
    pages = [store.search(k=3, skip=n, **query, **shape) for n in range(0, len(plain) + 1, 3)]
    assert list(chain(*pages)) == whole
    assert store.search(count=True, **query) == len(plain)

    words = Counter()
    for _, _, body, year in chosen(corpus, query["where"]):
        words[year and year // 10 * 10] += sum(map(len, body))
    groups = []
    for group in sorted(words, key=lambda each: -1 if each is None else each):
        own = [match[:2] for match in plain if (match[2] and match[2] // 10 * 10) == group]
        rate = approx(1e6 * len(own) / words[group])
        groups.append(ngramdb.Frequency(group, len(own), len(set(own)), words[group], rate))
    assert store.search(by="year / 10 * 10", **query) == groups


@settings(max_examples=40)
@given(corpora, queries(), st.sampled_from([4, 1000]), st.sampled_from(["left", "right", "both"]))
def test_collocates_equal_a_plain_count_of_positions(corpus, query, block_chars, side):
    spelled = str.lower if query["ignore_case"] else str
    inside, outside, matches = Counter(), Counter(), 0
    for _, _, body, year in chosen(corpus, query["where"]):
        for words in body:
            near = set()
            for *_, (left, match, _) in plain_matches({"": [([words], year)]}, **query):
                start, stop, matches = len(left), len(left + match), matches + 1
                near |= set(range(start - 2, start) if side != "right" else ())
                near |= set(range(stop, stop + 2) if side != "left" else ())
            for place, word in enumerate(words):
                (inside if place in near else outside)[spelled(word)] += 1
    rows = inside.total(), outside.total()
    expected = {"logdice": {}, "pmi": {}, "log-likelihood": {}}
    for word, count in inside.items():
        frequency = count + outside[word]
        table = [[each[word], each.total() - each[word]] for each in (inside, outside)]
        columns = frequency, sum(rows) - frequency
        made = contingency_table(np.array([count]), rows[0], np.array([frequency]), sum(rows))
        assert made[..., 0].tolist() == table
        expected["logdice"][word] = 14 + math.log2(2 * count / (matches + frequency))
        expected["pmi"][word] = math.log2(count * sum(rows) / (rows[0] * frequency))
        if count * sum(rows) > rows[0] * frequency:
            expected["log-likelihood"][word] = 2 * sum(
                cell * math.log(cell * sum(rows) / (row * column))
                for cells, row in zip(table, rows, strict=True)
                for cell, column in zip(cells, columns, strict=True)
                if cell
            )
    store, pattern = stored(corpus, block_chars), query.pop("pattern")
    for measure, scores in expected.items():
        found = store.collocations(
            pattern, window=2, side=side, min_count=1, measure=measure, **query
        )
        assert {each.ngram: each.score for each in found} == approx(scores)
        assert all(each.count == inside[each.ngram] for each in found)


@given(corpora, st.sampled_from([4, 1000]), st.integers(1, 2), st.booleans())
def test_keywords_count_the_documents_that_hold_them(corpus, block_chars, order, ignore_case):
    store = stored(corpus, block_chars)
    store.add("z z", model="other")
    found = store.keywords(list(corpus), 99, order=order, ignore_case=ignore_case)
    spelled = str.lower if ignore_case else str
    holders = Counter(
        ngram
        for _, _, body, _ in chosen(corpus, None)
        for ngram in {
            spelled(" ".join(s[i : i + order])) for s in body for i in range(len(s) - order + 1)
        }
    )
    assert {each.ngram: each.documents for each in found} == holders


def test_a_long_sentence_has_its_whole_context_across_chunks(monkeypatch):
    monkeypatch.setattr("ngramdb.limits.BLOCK_CHARS", 150)
    words = [f"w{n}" for n in range(700)]
    store = build(" ".join(words))
    found = list(store.search("w*", all=True, width=100))
    assert ["".join(each.original) for each in found] == [
        " ".join(words[max(n - 100, 0) : n + 101]) for n in range(700)
    ]
    assert store.search("w*", near="w350", window=100, count=True) == 200
    near = store.collocations("*0", 999, window=100, min_count=1)
    assert {each.ngram: each.count for each in near} == dict.fromkeys(words, 1)


def test_a_random_order_is_a_repeatable_shuffle():
    store = build([f"a w{n}" for n in range(50)])
    first, again, other = (store.search("a", 50, sort="random", seed=n) for n in (1, 1, 2))
    assert first == again != other
    assert sorted(first, key=lambda each: each.sentence) == store.search("a", 50)
    assert store.search("a", 5, skip=10, sort="random", seed=1) == first[10:15]


def test_keywords_against_a_count_list_match_figures_worked_by_hand():
    store = build("the sea the boat the sea", order=1)
    store.ingest(write("l.counts", "the 6000\nof 3985\nsea 10\nboat 5\n"), model="list")
    sea = store.keywords("default", against="list")[0]
    assert (sea.ngram, sea.other_count, sea.log_likelihood) == ("sea", 10, approx(18.88, abs=0.005))
    other = build("The sea the boat the sea", lowercase=True).path
    row, *_ = cli_json("keywords", other, "-m", "default", "--against", "l.counts")
    assert row["log_likelihood"] == sea.log_likelihood
    assert "no n-grams of --order 2" in cli(
        "keywords", store.path, "-m", "default", "--against", "list", "--order", 2, code=1
    )


def test_a_duplicate_counts_in_the_group_of_each_of_its_sources():
    store = build([], order=1)
    for name, year in ("a", 1990), ("b", 2000):
        store.ingest(write(f"{name}.csv", f"text,pub year\nthe sea,{year}\n"), keep="pub year")
    store.ingest(write("l.counts", "sea 10\n"))
    assert store.search("sea", by="pub year") == [
        ngramdb.Frequency(year, 1, 1, 2, 500_000) for year in (1990, 2000)
    ]
    assert store.search("sea", by="model") == [ngramdb.Frequency("default", 1, 1, 2, 500_000)]


def test_case_is_ignored_in_every_script_and_markers_are_no_words(caplog):
    store = build(["STRASSE Straße ΟΔΟΣ οδος İYİ iyi Ёж ёж <unk>"])
    for word in "straße", "Οδος", "iyi", "ЁЖ":
        assert store.search(word, count=True, ignore_case=True) == 2
    assert store.search("*n*", count=True) == store.search("<.*", regex=True, count=True) == 0
    assert not caplog.messages
    assert store.search("ЁЖ") == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["(a", "--regex"], "is wrong: missing )"),
        (["*ness", "--regex"], "is wrong: nothing to repeat"),
        (["(a|aa)+(?<!a)", "--regex"], "takes too long"),
        (["((a{999}){999}){999}", "--regex"], "repeats more than"),
        (["a", "--by", "yaer"], "no such column: yaer"),
        (["a", "--by", "count(*)"], "a value for each document"),
        (["a", "--by", "number", "--count"], "not both"),
        (["a", "--plot", "p.png"], "give --by"),
        (["a", "--seed", "1"], "--sort random"),
        (["a", "--near", "<s>"], "takes no <s>"),
        (["a", "-o", "lines.xyz"], "must end in"),
    ],
)
def test_a_wrong_search_is_refused(options, cause):
    assert cause in cli("search", build(["a" * 60, "a"]).path, *options, code=1)


@pytest.mark.parametrize(
    "pattern",
    [
        "x{20000000}",
        r"\p{L}{20000000,}",
        "N{0000000000020000000}",
        "(?:x{20000000}){0}",
        "(" * 30 + "a" + ")+" * 30,
        "(" * 13 + "a" + "){2}" * 13,
        "(a{999}[(]){999}",
        r"(a{999}\(){999}",
        "(a{999}[[:sc=grek:](]){999}",
        "(?V1)(a{999}[[a](]){999}",
        "(a{999})(?#note)(?i){999}",
        "(a{999}){e<=0}{999}",
        r"(?fi)[\x00-\uffff]{9999}",
        " ".join(f"a{{{n}}}" for n in range(9900, 9999)),
        ["(?x)x{20 000 000}"],
    ],
    ids=lambda pattern: str(pattern)[:30],
)
def test_an_expression_that_would_fill_the_memory_is_refused(store, pattern):
    with pytest.raises(ngramdb.ParameterError, match=r"repeats more than|the flag x"):
        store.search(pattern, regex=True)


@pytest.mark.parametrize(
    "pattern",
    [
        r"\d{4}\d{2}\d{2}\d{12}\d{12}\d{8}",
        r"(\d{20}){2}|a{500}|[a-f]{500}",
        r"[{20000000}]{1,20000000}",
        r"\{20000000}|\p{N}{40}",
        r"[[:digit:]]{10}[[:digit:]]{10}[[:digit:]]{10}[[:digit:]]{10}",
    ],
)
def test_repeats_that_do_not_multiply_are_searched(pattern):
    assert build("20" * 20).search(pattern, regex=True, count=True) == 1


def test_every_match_goes_into_a_table_with_its_fields():
    store = build([])
    fields = [{"year": 1990, "left": "=x"}, {"author": "Ann"}]
    store.add(["=A  Cat sat"] * 15 + ["no cat"] * 15, fields=[fields[0]] * 15 + [fields[1]] * 15)
    for name in "o.csv", "o.parquet":
        (summary,) = cli_json("search", store.path, "cat", "--ignore-case", "-o", name)
        assert summary["kept"] == 30
    row = next(csv.DictReader(Path("o.csv").read_text().splitlines()))
    assert (row["original_left"], row["year"], row["kept_left"]) == ("'=A  ", "1990", "'=x")
    table = pyarrow.parquet.read_table("o.parquet")
    assert table["author"].to_pylist() == [None] * 15 + ["Ann"] * 15
    assert build("a\tb").search("a", out="o.tsv").kept == 1
    assert store.search("dog", out="none.csv").kept == 0
    assert Path("none.csv").read_text().startswith("model,source,sentence,left,match,right,")


@pytest.mark.parametrize(("by", "label"), [("year", "1991"), ("'$_' || year || '$'", "$_1990$")])
def test_frequencies_are_drawn(by, label):
    store = build([])
    store.add(["a b", "b"], fields=[{"year": 1990}, {"year": 1991}])
    rows = cli_json("search", store.path, "a", "--by", by, "--plot", "chart.svg")
    assert [row["per_million"] for row in rows] == [500_000, 0]
    assert f">{label}<" in Path("chart.svg").read_text()


def test_a_series_shows_the_documents_that_have_no_value():
    store = build([])
    store.add(["a b", "b", "a"], fields=[{"year": 1990}, {"year": 1991}, {}])
    store.search("a", by="year", plot="chart.svg")
    assert ">(none)<" in Path("chart.svg").read_text()


def test_scores_come_as_csv_with_places_and_bits():
    path, text = build(["the cat", "the dog"], lowercase=True).path, " The  CAT"
    options = "-s", "mle", "--csv"
    (row,) = csv.DictReader(cli("score", path, text, *options).splitlines())
    assert (row["text"], row["tokens"]) == (text, "3")
    rows = csv.DictReader(cli("score", path, text, "--per-token", *options).splitlines())
    assert [(r["wording"], r["token"], r["start"], r["end"], float(r["bits"])) for r in rows] == [
        ("The", "the", "1", "4", 0),
        ("CAT", "cat", "6", "9", approx(1)),
        ("", "</s>", "9", "9", 0),
    ]


def test_a_sample_can_be_written_and_a_star_may_precede_a_hyphen():
    store = build(["a drawing-room", "the sitting-room", "STRASSE straße"])
    assert [each.match for each in store.search("*-room")] == ["drawing-room", "sitting-room"]
    assert store.search("*-room", 1, sort="random", out="sample.csv").kept == 1
    assert store.search("stra*", top=True, ignore_case=True) == [ngramdb.NgramCount("strasse", 2)]


def test_sorted_matches_of_many_sources_are_written_in_few_batches(store, monkeypatch):
    for name in "ab":
        store.add([f"w{n} cat {name}" for n in range(100)], name=name)
    sizes, write = [], JsonLinesWriter.write

    def noting(writer, rows, columns):
        sizes.append(len(rows))
        write(writer, rows, columns)

    monkeypatch.setattr(JsonLinesWriter, "write", noting)
    assert store.search("cat", sort="left", out="lines.jsonl").kept == 202
    assert sizes == [202]  # a writer keeps something for each, so one for each row fills the memory
