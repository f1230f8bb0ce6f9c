"""Searching the text that a store keeps, compared with scanning plain lists."""

import csv
from collections import Counter

import pytest
from helpers import ARPA, build, cli, cli_json, format_1_store, new_path, write
from hypothesis import given
from hypothesis import strategies as st

import ngramdb
from ngramdb.text.tokenizer import Words

_word = st.sampled_from(["a", "a", "b", "ab", "abc", "*"])
bodies = st.lists(st.lists(_word, min_size=1, max_size=9), min_size=1, max_size=12)
patterns = (
    st.tuples(
        st.sampled_from([[], [], ["<s>"]]),
        st.lists(st.sampled_from(["a", "a", "b", "ab*", "*", "\\*", "zz"]), min_size=1, max_size=4),
        st.sampled_from([[], [], ["</s>"]]),
    )
    .map(lambda parts: [item for part in parts for item in part])
    .filter(lambda items: set(items) != {"*"})
)
edits = st.lists(
    st.tuples(
        st.sampled_from("xyz"), st.sampled_from("mn"), st.none() | bodies | st.just([["a", "b"]])
    ),
    min_size=1,
    max_size=5,
)


def apply_edits(edits, block_chars):
    """Apply each edit to one new store, and after each yield the store and the texts it holds.

    An edit is (name, model, sentences), and removes the source if `sentences` is None. The texts
    have the same form, are sorted, and leave out duplicates within a model.
    """
    store = ngramdb.create(new_path(), tokenizer="whitespace")
    held = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ngramdb.limits.BLOCK_CHARS", block_chars)  # so that chunks end anywhere
        for name, model, body in edits:
            if body:
                path = write(new_path("t"), "\n".join(map(" ".join, body)))
                store.ingest(path, name=name, model=model, update=True)
                held[name, model] = body
            elif held.pop((name, model), None):
                store.remove(name, model=model)
            firsts = {(key[1], str(body)): key for key, body in sorted(held.items(), reverse=True)}
            yield store, [(*key, held[key]) for key in sorted(firsts.values())]


def item_matches(item, word):
    """Return whether one item of a search pattern, which may be a wildcard, matches a word."""
    if word in ("<s>", "</s>") or not item.endswith("*") or item == "\\*":
        return word == item.replace("\\", "")
    return word.startswith(item[:-1])


@given(edits, patterns, st.sampled_from([4, 15, 1000]), st.integers(0, 3))
def test_search_finds_what_a_plain_scan_finds(edits, pattern, block_chars, width):
    for store, texts in apply_edits(edits, block_chars):
        lines, ngrams = [], Counter()
        for name, model, body in texts:
            for number, words in enumerate(body, 1):
                padded = ["<s>", *words, "</s>"]
                for start in range(len(padded) - len(pattern) + 1):
                    if all(map(item_matches, pattern, padded[start:])):
                        ngrams[" ".join(padded[start : start + len(pattern)])] += 1
                        first = max(start - 1, 0)
                        end = min(start - 1 + len(pattern), len(words))
                        parts = (
                            words[max(first - width, 0) : first],
                            words[first:end],
                            words[end : end + width],
                        )
                        texts_shown = map(" ".join, parts)
                        lines.append(
                            ngramdb.Match(model, name, number, *texts_shown, 1, number, {})
                        )
        text = " ".join(pattern)
        assert (
            store.search(text, 1000, width=width)
            == store.search(pattern, 1000, width=width)
            == lines
        )
        assert store.search(text, 2, width=width, memory="1K") == lines[:2]
        assert store.search(text, count=True) == len(lines)
        best = sorted(ngrams.items(), key=lambda item: (-item[1], item[0]))[:3]
        assert store.search(text, 3, top=True) == [ngramdb.NgramCount(*item) for item in best]
        for model in {model for _, model, _ in texts}:
            if len(pattern) <= 3 and "*" not in text:
                assert store.search(text, count=True, model=model) == store.model(model).count(text)


@given(
    edits,
    st.lists(bodies | st.just([]), min_size=1, max_size=5),
    st.sampled_from([4, 15, 1000]),
    st.integers(1, 5),
    st.sampled_from([0, 10**6]),
)
def test_overlap_finds_what_a_plain_scan_finds(edits, documents, block_chars, n, hits_at_once):
    *_, (store, texts) = apply_edits(edits, block_chars)
    flat = [
        (name, model, [(word, number) for number, words in enumerate(body, 1) for word in words])
        for name, model, body in texts
    ]

    def first_place(run):
        """Return the (model, source, sentence) where a run of words first occurs, or None."""
        for name, model, tokens in flat:
            for start in range(len(tokens) - len(run) + 1):
                if [word for word, _ in tokens[start : start + len(run)]] == run:
                    return model, name, tokens[start][1]
        return None

    documents += [body[::-1] + body for _, _, body in texts[:1]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ngramdb.apps.search.overlap._HITS_AT_ONCE", hits_at_once)
        results = list(store.overlap(["\n".join(map(" ".join, body)) for body in documents], n))
    for body, result in zip(documents, results, strict=True):
        words = [word for sentence in body for word in sentence]
        covered, longest = set(), 0
        for start in range(len(words)):
            for end in range(start + min(n, len(words)), len(words) + 1):
                if not first_place(words[start:end]):
                    break
                covered |= set(range(start, end))
                longest = max(longest, end - start)
        assert (result.tokens, result.covered, result.longest) == (
            len(words),
            len(covered),
            longest,
        )
        if longest:
            assert result.share == len(covered) / len(words)
            assert len(result.match.split()) == longest
            assert (result.model, result.source, result.sentence) == first_place(
                result.match.split()
            )


def test_overlap_copes_with_one_word_repeated_a_million_times():
    store = build("go " * 700_000, order=1)
    (result,) = store.overlap("go " * 1_000_000)
    assert (result.covered, result.longest, result.sentence) == (1_000_000, 700_000, 1)


def test_patterns_follow_the_stores_tokenizer_case_and_vocabulary():
    chars = build(["the cat\nsat"], tokenizer="chars")
    assert [(each.left, each.match, each.right) for each in chars.search("e c")] == [
        ("th", "e c", "at")
    ]
    assert next(chars.overlap("he\ncat sa")).longest == 9
    words = build(
        ["Winter, (said) the winner."], lowercase=True, vocab=["winter", "winner", "the", ","]
    )
    assert [each.match for each in words.search("WIN*")] == ["winter", "winner"]


@pytest.mark.parametrize(
    ("tokenizer", "text", "vocab", "unknown"),
    [("words", "the red fox ran", ["the", "red"], "zebra"), ("chars", "abcd", ["a", "b"], "z")],
)
def test_unknown_words_match_nothing_but_unk_finds_them(tokenizer, text, vocab, unknown, caplog):
    store = build(text, tokenizer=tokenizer, vocab=vocab)
    lm, gap = store.model(), " " * (tokenizer == "words")
    for word, found in ("<unk>", 1), (unknown, 0):
        phrase = vocab[1] + gap + word
        assert store.search(phrase, count=True) == lm.count(phrase) == found
        assert len(store.search([word, "</s>"])) == len(lm.top(before=[word, "</s>"])) == found
        assert len(lm.top(after=phrase)) == found
        assert len(store.collocations(word, min_count=1)) == 2 * found
        assert caplog.text.count(f"match nothing: {word}") == 6 * (1 - found)
    caplog.clear()
    results = store.overlap([gap.join([*vocab, unknown, unknown]), [*vocab, "<unk>", "<unk>"]], 2)
    assert [(each.share, each.longest) for each in results] == [(0.5, 2)] * 2
    assert f"match nothing: <unk>, {unknown}" in caplog.text


def test_joining_a_long_match_reads_each_token_a_few_times():
    class Counting(list):
        reads = 0

        def __getitem__(self, place):
            self.reads += 1
            return super().__getitem__(place)

    tokens = Counting(['"', "dogs", "'", "bowl", '"', "”", "so"] * 200)
    assert Words().join(tokens).startswith('"dogs\' bowl" ”so "dogs\' bowl"” so')
    assert tokens.reads < 5 * len(tokens)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("", "empty"),
        (" ", "empty"),
        ("* *", "only wildcards"),
        ("a " * 101, "limit"),
        ("a" * 10**6, "limit"),
        ("a </s> b", "only end"),
    ],
    ids=range(6),
)
def test_a_bad_pattern_is_refused(store, pattern, message):
    assert message in cli("search", "s.db", pattern, code=1)


def test_sources_without_text_are_skipped_with_a_warning(store, caplog):
    store.model().export("a.counts")
    store.ingest("a.counts", model="counts")
    store.import_arpa(write("a.arpa", ARPA), model="arpa")
    assert store.search("cat", count=True) == 2
    assert "a.arpa, " in caplog.text
    assert "a.counts" in caplog.text


def test_a_format_1_store_can_be_searched():
    store = format_1_store()
    store.add("red fox", name="a")
    assert store.search("fox") == [ngramdb.Match("default", "a", 1, "red", "fox", "", 1, 1, {})]


def test_the_search_and_overlap_commands_print_their_matches(store):
    assert cli("search", "s.db", "<s> the *", "--count") == "3\n"
    assert (
        cli("search", "s.db", "dog ran").split("\n")[1] == "default\tpets\t4\ta\tdog ran\thome\t4\t"
    )
    store.add("the cat sat\nthe cat ran\nthe dog sat", name="pets", update=True)
    write("t.csv", "id,text\n7,the cat ran the dog\n")
    (row,) = cli_json("overlap", "s.db", "-i", "t.csv", "--keep", "id", "-n", 4)
    assert (row["id"], row["share"], row["source"], row["sentence"]) == ("7", 1, "pets", 2)
    assert "pets" in cli("overlap", "s.db", "the dog")
    assert cli("count", "s.db", "the * sat") == "0\n"


def test_csv_escapes_formulas(store):
    store.add('= " zebra')
    _, row = csv.reader(cli("search", "s.db", "zebra", "--csv").splitlines())
    assert row[3].startswith("'=") and '"' in row[3] and row[4] == "zebra"
    assert store.search("s*ng") == []
