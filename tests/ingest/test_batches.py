"""Sources that are read many at a time or only in part, compared with reading each one whole."""

import json
import random

import pytest
from helpers import counts, new_path, write
from hypothesis import given
from hypothesis import strategies as st

import ngramdb
from ngramdb.text.tokenizer import Tokenizer

texts = st.lists(
    st.sampled_from(["a", "B", "é", "😀", " ", "\n", "\r\n", "\ufeff", '"%s', "<s>"])
).map("".join)
values = st.one_of(st.integers(), texts, st.none(), st.booleans(), st.floats(-1, 1), st.just([1]))


def documents(store):
    return [(d.text, d.sentences, d.words, d.fields) for d in store.documents(99)]


@given(st.lists(texts, min_size=2, max_size=6), st.sampled_from(["words", "chars"]))
def test_a_folder_equals_its_files_in_turn(contents, tokenizer):
    folder = new_path("in")
    paths = [write(folder / f"{n}.txt", text.encode()) for n, text in enumerate(contents)]
    together, apart = (ngramdb.create(new_path(), tokenizer=tokenizer) for _ in "ab")
    together.ingest(folder)
    for path in paths:
        apart.ingest(path)
    assert (documents(together), counts(together)) == (documents(apart), counts(apart))
    assert apart.ingest(folder, sync=True).unchanged == len(paths) and together.check().ok


@given(st.lists(st.tuples(texts, st.integers() | values, texts), min_size=1, max_size=6))
def test_a_table_equals_its_rows_as_strings(rows):
    fields = [{"n%": number, "s": text} for _, number, text in rows]
    lines = (
        json.dumps({"text": row[0]} | own) + "\n" for row, own in zip(rows, fields, strict=True)
    )
    table, strings = ngramdb.create(new_path()), ngramdb.create(new_path())
    table.ingest(write(new_path("t.jsonl"), "".join(lines)), keep=["n%", "s"])
    strings.add([row[0] for row in rows], fields=fields)
    assert (documents(table), counts(table)) == (documents(strings), counts(strings))


@given(st.lists(st.tuples(texts, st.sampled_from("xyz")), min_size=1, max_size=8))
def test_a_table_with_labels_equals_a_call_for_each(rows):
    lines = (json.dumps({"text": text, "label": label}) + "\n" for text, label in rows)
    table, strings = ngramdb.create(new_path()), ngramdb.create(new_path())
    table.ingest(write(new_path("t.jsonl"), "".join(lines)), label_column="label")
    for label in {label for _, label in rows}:
        strings.add([text for text, own in rows if own == label], model=label)
    assert (documents(table), counts(table)) == (documents(strings), counts(strings))


def test_a_list_that_the_caller_uses_again_is_read_each_time():
    def lists(tokens):
        for word in "abc":
            tokens[:] = [word]
            yield tokens

    store = ngramdb.create("s.db")
    store.add(lists([]))
    assert [each.text for each in store.documents()] == ["a", "b", "c"]


def saved(path, lines):
    """Write lines as a text file or as the rows of a table, according to the path."""
    rows = (json.dumps({"text": line}) + "\n" for line in lines)
    return write(path, "".join(rows if path.suffix == ".jsonl" else lines).encode())


def require_as_built(store, path, **options):
    fresh = ngramdb.create(new_path(), tokenizer=store.info().tokenizer)
    fresh.ingest(path, **options)
    ours, theirs = (
        (each.sources()[0].sha256, counts(each), [(d.text, d.words) for d in each.documents(9999)])
        for each in (store, fresh)
    )
    assert ours == theirs and store.check().ok


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl"])
@pytest.mark.parametrize("place", [0, 500, 1000])
def test_an_update_tokenises_only_the_text_around_a_change(name, place, monkeypatch):
    monkeypatch.setattr("ngramdb.limits.BLOCK_CHARS", 1000)
    chance, path, store = random.Random(0), new_path(name), ngramdb.create("s.db")
    lines = [f"line {n} {'ho ' * chance.randrange(9)}\n" for n in range(1000)]
    store.ingest(saved(path, lines))
    lines.insert(place, "a new line\n")
    seen, encode = [], Tokenizer.encode
    with monkeypatch.context() as patch:
        patch.setattr(Tokenizer, "encode", lambda *all: seen.append(all[1]) or encode(*all))
        assert store.ingest(saved(path, lines), sync=True).words == 3
    assert 0 < len("".join(seen)) < len("".join(lines)) / 5
    require_as_built(store, path)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("place", [0, 150, 300])
def test_an_update_splits_only_the_prose_around_a_change(line_end, place, monkeypatch):
    chance, path, store = random.Random(0), new_path("a.txt"), ngramdb.create("s.db")
    paragraphs = [
        f"Part {n} runs\non. It {'ho ' * chance.randrange(9)}ends.\n\n" for n in range(300)
    ]
    seen, encode = [], Tokenizer.encode
    with monkeypatch.context() as patch:
        patch.setattr("ngramdb.limits.BLOCK_CHARS", 500)
        store.ingest(
            saved(path, [p.replace("\n", line_end) for p in paragraphs]), split="sentences"
        )
        paragraphs.insert(place, "New\nwords\n\n")
        patch.setattr(Tokenizer, "encode", lambda *all: seen.append(all[1]) or encode(*all))
        saved(path, [p.replace("\n", line_end) for p in paragraphs])
        assert store.ingest(path, sync=True).words == 2
    assert 0 < len("".join(seen)) < len("".join(paragraphs)) / 5
    assert store.sources()[0].sentences == 601
    require_as_built(store, path, split="sentences")
    monkeypatch.setattr("ngramdb.limits.BLOCK_CHARS", 500)
    for split in "lines", "sentences":  # under which the same wording has other tokens
        store.ingest(path, update=True, split=split)
        require_as_built(store, path, split=split)


def test_rows_that_share_their_wording_with_others_get_their_own_tokens(monkeypatch):
    monkeypatch.setattr("ngramdb.limits.BLOCK_CHARS", 1000)
    rows = [text for n in range(100) for text in ("ab", "c", f"and the longer row {n}")]
    path, store = new_path("a.jsonl"), ngramdb.create("s.db")
    store.ingest(saved(path, rows))
    rows[3:5] = "a", "bc"
    assert store.ingest(saved(path, rows), sync=True).words == 2
    require_as_built(store, path)


PARTS = st.sampled_from(["a\n", "bb b\n", "c ", "d", "\r\n", " e\n", "</s>", "ff ff ff\n"])


@given(
    st.lists(PARTS, min_size=20, max_size=50),
    st.lists(st.tuples(st.integers(0, 40), st.lists(PARTS, max_size=2), st.booleans()), max_size=3),
    st.sampled_from(["a.txt", "a.jsonl"]),
    st.sampled_from(["words", "chars"]),
    st.sampled_from([(12, 12), (90, 90), (90, 90), (16, 90)]),
)
def test_an_edited_source_equals_a_fresh_one(lines, edits, name, tokenizer, blocks):
    store, path = ngramdb.create(new_path(), tokenizer=tokenizer), new_path(name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ngramdb.limits.BLOCK_CHARS", blocks[0])
        store.ingest(saved(path, lines))
        for place, new, joins in edits:  # joined rows have the same wording, and other tokens
            lines[place : place + 2] = ["".join(lines[place : place + 2])] if joins else new
        patch.setattr("ngramdb.limits.BLOCK_CHARS", blocks[1])
        store.ingest(saved(path, [*lines, "\nend"]), update=True)
    require_as_built(store, path)


def test_a_source_that_was_cut_at_other_places_is_unchanged(monkeypatch):
    rows = [{"text": f"Row  number {n}", "label": "x"} for n in range(50)]
    path, store = write("t.jsonl", "\n".join(map(json.dumps, rows))), ngramdb.create("s.db")
    store.ingest(path, label_column="label")
    monkeypatch.setattr("ngramdb.limits.BLOCK_CHARS", 200)
    assert store.ingest(path, sync=True).unchanged == 1
