"""Small files and rows that are read many at a time, compared with reading them one by one."""

import json

from helpers import counts, new_path, write
from hypothesis import given
from hypothesis import strategies as st

import ngramdb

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
