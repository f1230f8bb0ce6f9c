"""Wrapped prose is told from true lines, and a store keeps how it read each source."""

import json
import lzma
import tarfile
import textwrap
import unicodedata
from pathlib import Path

import pytest
from helpers import ROOT, build, cli, counts, ingested, plain_sql, write

import ngramdb
from ngramdb.text.prose import is_wrapped

PROSE = (ROOT / "examples/harbour.txt").read_text()
ACROSS_LINES = "the town is still asleep"
CHINESE = "".join(
    f"{who}有权享有生命和自由，也有权得到{'很' * n}多保护。" for who in "你我他她" for n in range(9)
)


def test_wrapped_prose_is_read_as_sentences_and_the_summary_says_so():
    assert "1 file(s) as wrapped prose" in cli("ingest", "s.db", write("a.txt", PROSE))
    store = ngramdb.open("s.db")
    assert counts(store) == counts(ingested(PROSE, split="sentences"))
    assert store.model().count("town is still") == 1 and store.sources()[0].sentences == 11
    assert [match.line for match in store.search(ACROSS_LINES)] == [3]
    assert ingested(PROSE, split="lines").model().count("town is still") == 0


@pytest.mark.parametrize("width", [25, 38, 70])
def test_wrapped_chinese_is_read_as_sentences(width):
    wrapped = "\n".join(textwrap.wrap(CHINESE, width))
    assert counts(ingested(wrapped)) == counts(ingested(CHINESE.replace("。", "。\n")))


@pytest.mark.parametrize(
    "line",
    [
        "the cat number {n} sat on the mat by the door of the old house",
        "w{n} one two three four five six seven eight nine ten eleven twelve",
        "user {n} logged in. session opened for the user on the second port",
        "2020-01-{n} the job is done. it took a little longer than expected",
        "w{n} is a sentence of just the same length as all of the others are .",
        "w{n} said mr. hale of acme corp. would go to the u.s. in the spring",
        "白日依山尽黄河入海流，欲穷千里目更上一层楼{n}。明月几时有把酒问青天，",
    ],
)
def test_true_lines_of_one_length_are_not_joined(line):
    assert not is_wrapped("\n".join(line.format(n=n) for n in range(10, 60)))


def test_the_spelling_of_accents_and_line_ends_changes_nothing():
    text = PROSE.replace("old", "ôld").replace("clouds in the west", "çlôüds ïñ thé wést")
    assert is_wrapped(
        unicodedata.normalize("NFD", text.replace("rain", "râïñ").replace("\n", "\r"))
    )


def test_italics_are_words_between_punctuation():
    text = "It was _very_ late, very late. _Not\nat all_, said my_name to _x."
    lm = ingested(text, split="sentences").model()
    words = "very", "Not", "all", "_", "my_name", "_x"
    assert [lm.count(word) for word in words] == [2, 1, 1, 4, 1, 1]


def test_every_way_in_reads_wrapped_prose_alike():
    store, path = ingested(PROSE), write("a.txt", PROSE)
    table = ingested(json.dumps({"text": PROSE}), "a.jsonl")
    for other in build(PROSE), build(path), table:
        assert counts(other) == counts(store)
    lm = store.model()
    assert lm.perplexity(path).oovs == 0 and lm.perplexity(path) == lm.perplexity(PROSE)
    assert lm.adapting().perplexity(path).tokens == lm.perplexity(path).tokens
    assert [each.share for texts in (path, PROSE) for each in store.overlap(texts)] == [1, 1]
    assert len(list(lm.score_many(path))) == len(PROSE.splitlines())


def test_a_rebuild_reads_each_document_as_it_was_read():
    lines = [line for line in PROSE.splitlines() if line]
    rows = "\n".join(json.dumps({"text": text}) for text in (PROSE, "One. Two.", lines))
    store = ingested(rows, "a.jsonl")
    assert store.sources()[0].sentences == 11 + 1 + len(lines)
    rebuilt = ngramdb.open_or_create("new.db", lowercase=True)
    rebuilt.merge(store.path)
    assert counts(rebuilt) == counts(ingested(rows, "a.jsonl", {"lowercase": True}))


def as_released(path):
    """Take out of a store's records what earlier versions didn't write."""
    options = "json_remove(options, '$.split', '$.format')"
    plain_sql(path, f"UPDATE _sources SET options = {options}")


def test_a_source_from_before_keeps_its_split():
    path = write("in/a.txt", f"<p>\n{PROSE}")
    cli("ingest", "s.db", "in", "--split", "lines", "--format", "text")
    as_released("s.db")
    for options in [], ["--sync"]:
        assert cli("ingest", "s.db", "in", *options) == "Sources: 1 unchanged.\n"
    for more in "More.\n", "Again.\n":
        write(path, path.read_text() + more)
        assert "1 updated" in cli("ingest", "s.db", "in", "--sync")
    store = ngramdb.open("s.db")
    assert counts(store) == counts(ingested(path.read_text(), split="lines"))
    write("in/new.txt", PROSE)
    assert store.ingest("in", sync=True).wrapped == 1


@pytest.mark.parametrize(
    ("name", "form"), [("chat.jsonl.1", '{"text": "%s"}'), ("a.html", "<p>%s"), ("a.tex", "%s")]
)
def test_markup_that_was_read_as_text_stays_so_until_it_changes(name, form):
    cli("ingest", "s.db", write(name, form % "a"), "--split", "lines", "--format", "text")
    as_released("s.db")
    plain_sql("s.db", "UPDATE _sources SET is_whole = 0")
    for options in [], ["--sync"]:
        assert cli("ingest", "s.db", name, *options) == "Sources: 1 unchanged.\n"
    said = cli("ingest", "s.db", write(name, form % "b"), "--update", code=int(name == "a.tex"))
    assert ("is markup" if name == "a.tex" else "Counted 1 word") in said


def test_a_given_split_wins_and_is_remembered(store):
    write("in/a.txt", PROSE)
    assert store.ingest("in").wrapped == 1
    assert store.ingest("in", split="lines", update=True).updated == 1
    write("in/b.txt", PROSE + "More.")
    assert store.ingest("in", sync=True).wrapped == 0
    assert store.ingest("in", split="auto", sync=True).updated == 2
    write("in/c.txt", "One. Two.\nthree\n")
    assert store.ingest("in", sync=True).sentences == 2
    store.add(PROSE, name="n", split="lines")
    assert store.add(PROSE, name="n").unchanged == 1


def test_a_removed_text_stays_out_when_a_copy_is_read_as_prose():
    store = ingested(PROSE, split="lines")
    store.remove(where="true")
    assert store.ingest(write("copy.txt", PROSE)).withheld == 1


def test_the_real_corpora_are_told_apart(corpora):
    def text_of(path):
        with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8") as file:
            return file.read(200_000)

    assert all(is_wrapped(text_of(path)) for path in (corpora / "raw").iterdir())
    for folder in "ptb", "books", "languages", "tiny":
        assert not any(is_wrapped(text_of(path)) for path in (corpora / folder).iterdir())
    with tarfile.open(corpora / "bbc.tar.xz") as tar:
        articles = (tar.extractfile(each).read() for each in tar if each.isfile())
        assert not any(is_wrapped(each.decode("latin-1")) for each in articles)
    cli("ingest", "s.db", Path(corpora, "raw/pg1342.txt"), "--order", "1")
    found = ngramdb.open("s.db").search("a single man in possession of a good fortune")
    assert len(list(found)) == 1


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
def test_prose_with_italics_overlaps_itself_and_is_quoted_as_written(tokenizer):
    path = write("a.txt", PROSE.replace("still", "_still_"))
    store = ngramdb.open_or_create("s.db", tokenizer=tokenizer)
    assert store.ingest(path).wrapped == 1
    assert next(store.overlap(Path(path))).share == 1
    left, match, right = store.search("still")[0].original
    assert (left[-1], match, right[0]) == ("_", "still", "_")
