"""However a text file was saved, it gives the same counts as clean text, or a message."""

import bz2
import gzip
import lzma
import os
import unicodedata
import zipfile
from pathlib import Path

import pytest
from helpers import build, cli, cli_json, counts, ingested, posix_only, run, write
from reference import ngram_counts
from xopen import xopen

import ngramdb

CLEAN = "Café au lait, s'il vous plaît.\nनमस्ते दुनिया\nlast line\n"
VARIANTS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "joined files": CLEAN.replace("last", "\ufefflast") + "\x1a",
    "no final newline": CLEAN.rstrip(),
    "blank lines": "\n \n" + CLEAN.replace("\n", " \n\t\n\xa0\n"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "odd spaces": CLEAN.replace(" au ", "\xa0au\u3000\t").replace("last ", " last\x0b\u2028"),
    "invisible": CLEAN.replace("lait", "la\xadit\u200b").replace("last", "\u200elast"),
    "gz": gzip.compress(CLEAN.encode()),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("tokenizer", ["words", "whitespace", "chars"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_of_a_text_gives_the_clean_texts_counts_and_scores(variant, tokenizer):
    clean, other = (
        ingested(c, settings={"tokenizer": tokenizer}) for c in (CLEAN, VARIANTS[variant])
    )
    assert counts(other) == counts(clean)
    assert other.sources()[0].sha256 == clean.sources()[0].sha256
    scores = clean.model().score_many(write("form.txt", VARIANTS[variant]))
    expected = clean.model().score_many(CLEAN.splitlines())
    assert [s.log10_prob for s in scores if s.tokens] == [s.log10_prob for s in expected]


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-16", "utf-16-le", "utf-32"])
def test_another_encoding_is_refused_unless_it_is_named(encoding):
    text = "plain\nniño\n"
    with pytest.raises(ngramdb.InputError, match="encoding="):
        ingested(text.encode(encoding))
    assert counts(ingested(text.encode(encoding), encoding=encoding)) == counts(ingested(text))


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_the_error_for_bad_bytes_names_their_line(store, end):
    path = write("a.txt", b"one" + end + b"two" + end + b"caf\xe9")
    for command in ["ingest", "s.db"], ["score", "s.db", "-i"], ["perplexity", "s.db"]:
        message = cli(*command, path, code=1)
        assert "a.txt, line 3" in message and "--errors replace" in message
    store.ingest(path, errors="replace")
    assert store.model().count("\ufffd") == 1


@pytest.mark.parametrize(
    ("tokenizer", "text", "tokens"),
    [
        ("words", "Don’t pay 3.14, (ok)?!", "Don't pay 3.14 , ( ok ) ? !"),
        ("words", "a <unk> <s> b </s>", "a <unk> </s> b"),
        ("words", "👩‍👩‍👧 می‌روم", "👩‍👩‍👧 می‌روم"),
        ("whitespace", "Don’t (ok)", "Don’t (ok)"),
        ("chars", " a \t b<s> ", "a <sp> b < s >"),
    ],
)
def test_each_tokenizer_splits_text_by_its_rules(tokenizer, text, tokens):
    assert cli_json("tokenize", build("x", tokenizer=tokenizer).path, text) == [
        {"tokens": tokens.split()}
    ]


def test_hard_wrapped_prose_is_split_into_sentences():
    wrapped = "Dr. Watson came\r\nhome. He sat\r\ndown.\r\n\r\nA heading\r\n\r\nThe end.\r\n"
    clean = "Dr. Watson came home.\nHe sat down.\nA heading\nThe end.\n"
    assert counts(ingested(wrapped, split="sentences")) == counts(ingested(clean))


def test_a_long_paragraph_is_split_across_blocks():
    lines = [f"Sentence number {n} is right here." for n in range(70_000)]
    assert (
        ingested(" ".join(lines), split="sentences").sources()[0].sha256
        == ingested("\n".join(lines)).sources()[0].sha256
    )


@pytest.mark.parametrize("tokenizer", ["whitespace", "chars"])
def test_a_line_longer_than_a_block_stays_one_sentence(tokenizer):
    words = [f"w{n * n % 97}" for n in range(600_000)]
    store = ingested(" ".join(words), settings={"tokenizer": tokenizer, "order": 2})
    tokens = words if tokenizer == "whitespace" else [c.strip() or "<sp>" for c in " ".join(words)]
    assert {key[1:]: count for key, count in counts(store).items()} == ngram_counts([tokens], 2)
    lm = store.model()
    assert lm.perplexity(" ".join(words)).log10_prob == pytest.approx(
        lm.score(" ".join(words)).log10_prob
    )


@pytest.mark.parametrize("extension", ["gz", "bz2", "xz", "zst"])
def test_a_truncated_compressed_file_is_an_error(extension):
    with xopen(path := f"a.txt.{extension}", "w", threads=0) as file:
        file.writelines(f"line {n}\n" for n in range(50_000))
    assert cli_json("ingest", "whole.db", path)[0]["sentences"] == 50_000
    os.truncate(path, os.path.getsize(path) - 10)
    assert "truncated" in cli("ingest", "s.db", path, code=1)


@posix_only
def test_a_folder_gives_its_text_files_and_reports_the_rest(store):
    for name in "a.txt", "sub/b ñ'%.md", "sub/\udce9\n-x.txt", ".hidden", ".git/c":
        write(f"in/{name}", f"text {name!a}")
    write("in/logo.png", b"\x89PNG\r\n\x1a\n")
    write("in/paper.ps", "%!PS-Adobe-3.0\nwords")
    with zipfile.ZipFile("in/slides.pptx", "w") as archive:
        archive.writestr("a.txt", "zipped")
    store.backup("in/other.db")
    os.symlink("..", "in/sub/loop")
    os.symlink("nowhere", "in/broken")
    os.mkfifo("in/pipe")
    result = run("ingest", "in/own.db", "in")
    assert b"3 added, 4 skipped" in result.stdout
    for name in b"logo.png", b"paper.ps", b"slides.pptx", b"other.db", b"broken", b"pipe":
        assert name in result.stderr
    assert b"3 unchanged, 4 skipped" in run("ingest", "in/own.db", "in", "--sync").stdout
    assert "not plain text" in cli("ingest", "s.db", "in/paper.ps", code=1)


def test_files_are_chosen_by_pattern_and_labelled_by_folder_or_name(caplog):
    for name in (
        "in/x/a.txt",
        "in/x/deep/b.txt",
        "in/y/c.txt",
        "in/y/d.log",
        "in/old/e.txt",
        "in/loose.txt",
    ):
        write(name, name)
    store = ngramdb.open_or_create("s.db")
    changes = store.ingest("in", include="*.txt", exclude="old", label_from="folder")
    assert changes.documents == {"x": 2, "y": 1}
    assert "loose.txt" in caplog.text
    write("de.txt.gz", gzip.compress(b"hallo"))
    assert store.ingest("de.txt.gz", label_from="file").documents == {"de": 1}


def test_an_unreadable_file_is_named():
    if not Path("/proc/self/mem").exists():
        pytest.skip("needs a file that even root can't read")
    Path("in").mkdir()
    os.symlink("/proc/self/mem", "in/unreadable.txt")
    assert "unreadable.txt" in cli("ingest", "s.db", "in", code=1)


def test_a_vocabulary_file_is_cleaned_like_text_and_sets_the_vocabulary():
    write("v.txt", "\ufeffCat\r\n\r\ndog\r\n<s>\r\n")
    write("a.txt", "cat eats")
    for _ in range(2):
        cli("ingest", "s.db", "a.txt", "--vocab", "v.txt", "--lowercase")
    lm = ngramdb.open("s.db").model()
    assert lm.vocabulary() == ["</s>", "<unk>", "cat", "dog"]
    assert lm.count("cat <unk>") == 1
    assert "line 1" in cli("ingest", "t.db", "a.txt", "--vocab", write("v.txt", "cat\t9"), code=1)


@posix_only
@pytest.mark.parametrize("target", ["in/v2", "outside"])
def test_a_new_link_to_a_synced_folder_leaves_no_old_text(store, target):
    write(f"{target}/x.txt", "old words")
    if target == "outside":
        Path("in").mkdir()
        os.symlink(os.path.abspath(target), "in/v2")
    store.ingest("in")
    os.symlink("v2", "in/latest")
    write(f"{target}/x.txt", "new words")
    changes = store.ingest("in", sync=True)
    assert [store.model().count(word) for word in ("old", "new")] == [0, 1]
    assert changes.updated == (target == "in/v2")
