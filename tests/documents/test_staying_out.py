"""Tests that a removal takes only what was chosen, and lasts across the whole store."""

import gzip
import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, as_older_format, cli, cli_json, plain_sql, write

import ngramdb

SECRET = "My door code is four seven one nine, so come on up"
CHAT = [("Thanks", "ann"), ("Thanks", "bob"), (SECRET, "ann"), ("a", "cy"), ("b", "cy")]
LEFT = [("Thanks", "bob"), ("a", "cy"), ("b", "cy")]


def save(path, rows):
    """Write pairs of a text and its author as CSV or JSON Lines, by the path's name."""
    if ".csv" in str(path):
        return write(path, "text,by\n" + "".join(f'"{text}",{by}\n' for text, by in rows))
    return write(path, "".join(json.dumps({"text": text, "by": by}) + "\n" for text, by in rows))


def held(store, name=""):
    documents = store.documents(100)
    return [(each.text, each.fields.get("by")) for each in documents if name in each.source]


@pytest.fixture
def chat():
    """Return a store from which ann's rows of in/chat.csv were removed, after a backup."""
    store = ngramdb.create("s.db")
    store.ingest(save("in/chat.csv", CHAT).parent, keep="by")
    store.backup("before.db")
    assert store.remove(where="by = 'ann'").removed_documents == 2
    return store


def test_a_duplicate_that_does_not_match_keeps_its_document(caplog):
    write("in/a.txt", "Thanks a lot")
    write("in/b.txt", "Thanks a lot")
    store = ngramdb.create("s.db")
    store.ingest("in", fields=write("meta.csv", "file,by\na.txt,ann\nb.txt,bob\n"))
    assert store.remove(where="by = 'ann'").removed_documents == 1
    assert f"still counts under other names: {os.path.abspath('in/b.txt')}" in caplog.text
    write("in/a.txt", "Thanks a lot\n")
    os.rename("in/b.txt", "in/c.txt")
    for _ in range(2):
        assert held(store) == [("Thanks a lot", "bob")] and store.model().count("lot") == 1
        assert store.ingest("in", sync=True).withheld == 1


@pytest.mark.parametrize(
    "name", ["chat.1.csv", "chat.csv.1", "chat.csv-20270101", "chat.csv.2.gz", "chat.csv.1.backup"]
)
def test_a_rotated_file(chat, name):
    times = [each.added_at for each in chat.documents()]
    data = save("in/chat.csv", [*CHAT, ("late", "cy")]).read_bytes()
    write(f"in/{name}", gzip.compress(data) if name.endswith("gz") else data)
    save("in/chat.csv", [("new day", "dee")])
    assert chat.ingest("in", sync=True).withheld == 2
    assert held(chat, name) == [*LEFT, ("late", "cy")] and chat.model().count("door") == 0
    assert [each.added_at for each in chat.documents() if name in each.source][:3] == times


def test_a_copy_is_still_a_duplicate(chat):
    shutil.copyfile("in/chat.csv", "in/copy.csv")
    changes = chat.ingest("in", sync=True)
    assert (changes.duplicates, changes.withheld, held(chat, "copy.csv")) == (1, 4, LEFT)


@pytest.mark.parametrize("options", [{}, {"keep": "by"}, {"label_column": "by"}, {"model": "b"}])
def test_a_copy_in_another_format_or_model_after_the_source_has_gone(chat, options):
    chat.remove("in")
    changes = chat.ingest(save("other.jsonl", [CHAT[0], *CHAT[2:]]), **options)
    assert changes.withheld == 2 and sorted(text for text, _ in held(chat)) == ["a", "b"]


def test_a_file_that_is_split(chat):
    os.unlink("in/chat.csv")
    save("in/1.csv", [CHAT[0], CHAT[3]])
    save("in/2.csv", [CHAT[1], CHAT[2], CHAT[4]])
    assert chat.ingest("in", sync=True).withheld == 2 and sorted(held(chat)) == LEFT


@pytest.mark.parametrize(
    ("row", "keep", "comes"),
    [
        (("Thanks", "ann"), "by", True),
        (("Thanks", "ann"), (), True),
        ((SECRET, "bob"), "by", True),
        ((SECRET.upper(), "Ann"), "by", False),
        ((SECRET, "bob"), (), False),
    ],
)
def test_elsewhere_it_takes_a_long_text_and_the_same_fields_or_none(chat, row, keep, comes):
    changes = chat.ingest(save("next-year.csv", [row, ("c", "cy"), ("d", "cy")]), keep=keep)
    assert (changes.withheld, len(held(chat, "next"))) == (1 - comes, 2 + comes)


def test_a_copy_is_known_though_another_model_has_an_older_file_of_that_name(chat):
    rows = [("Hello", "dee"), ("x", "eve"), ("y", "eve")]
    chat.ingest(save("in/chat.csv", rows), keep="by", model="later")
    chat.remove(where="by = 'dee'")
    assert chat.ingest(save("copy.csv", rows), keep="by").withheld == 1


def test_a_removed_row_stays_out_though_more_of_its_columns_are_kept(chat):
    rows = f'id,text,BY\n1,"{SECRET}",ann\n2,"{SECRET}",bob\n3,Thanks,ann\n'
    assert chat.ingest(write("wider.csv", rows), keep=["id", "BY"]).withheld == 1
    assert [each.fields["id"] for each in chat.documents() if "wider" in each.source] == [2, 3]
    chat.ingest("wider.csv", update=True, readmit=True)
    assert len(held(chat, "wider")) == 3


def test_a_text_file_is_updated_without_the_table_whose_columns_were_kept(chat):
    write("in/a.txt", "an ox")
    chat.ingest("in", sync=True)
    chat.ingest(write("in/a.txt", "a yak"), update=True)
    assert held(chat, "a.txt") == [("a yak", None)]


def test_a_short_message_that_was_a_whole_source_does_not_bar_other_peoples():
    store = ngramdb.create("s.db")
    store.add("Thanks", fields={"by": "ann"})
    store.remove(where="by = 'ann'")
    assert store.ingest(save("t.csv", LEFT), keep="by").withheld == 0


def test_a_restore_and_a_merge_leave_them_out_unless_readmitted(chat):
    for command in ["restore", "s.db", "before.db"], ["merge", "s.db", "before.db"]:
        (changes,) = cli_json(*command)
        assert (changes["withheld"], changes["unchanged"], held(chat)) == (2, 1, LEFT)
    for order in ["before.db", "s.db"], ["s.db", "before.db"]:
        cli("merge", f"{order[0]}.new", *order, "--update")
        assert SECRET not in str(held(ngramdb.open(f"{order[0]}.new")))
    cli("restore", "s.db", "before.db", "--readmit")
    assert held(chat) == CHAT and chat.ingest(save("c.csv", CHAT), keep="by").withheld == 0
    assert chat.check().ok


def test_a_store_that_has_learnt_of_a_removal_does_not_bring_it_back(chat):
    shutil.copyfile("before.db", "laptop.db")
    cli("merge", "laptop.db", "s.db", "--where", "0")
    assert held(ngramdb.open("laptop.db")) == CHAT
    assert chat.merge("laptop.db", update=True).withheld == 2 and held(chat) == LEFT


def test_a_backup_from_after_the_removal_comes_back_whole(chat):
    chat.add(SECRET, name="quoted")
    chat.backup("after.db")
    chat.remove(["in", "quoted"])
    assert chat.restore("after.db").withheld == 0 and held(chat) == [*LEFT, (SECRET, None)]


def test_a_backup_of_a_shorter_file_under_another_name():
    store = ngramdb.create("s.db")
    store.ingest(save("in/a.csv", CHAT[:1] + CHAT[3:]).parent, keep="by")
    store.backup("before.db")
    os.unlink("in/a.csv")
    save("in/b.csv", CHAT[:1] + CHAT[3:] + [(f"later {n}", "cy") for n in range(9)])
    store.ingest("in", sync=True)
    store.remove(where="by = 'ann'")
    assert store.restore("before.db", force=True).withheld == 1 and held(store) == LEFT[1:]


@pytest.mark.parametrize(
    "options",
    [
        ["--where", "by = 'cy'"],
        ["--order", 2],
        ["--tokenizer", "chars"],
        ["--tokenizer", "verbatim", "--lowercase"],
        ["--vocab", "vocab.txt"],
    ],
)
def test_a_selection_or_a_rebuild_carries_all_the_hashes(chat, options):
    curly = "It’s İlse’s ﬁnal word,\u00ad and nobody else’s at all"
    chat.ingest(save("in/more.csv", [(curly, "ann"), ("e", "dee")]), keep="by")
    chat.remove(where="by = 'ann'")
    write("vocab.txt", "a\nb\ndoor\nword\n")
    cli("merge", "new.db", "s.db", *options)
    save("in/chat.csv", [*CHAT, ("new", "cy")])
    save("in/more.csv", [(curly, "ann"), ("e", "dee"), ("new", "cy")])
    with ngramdb.open("new.db") as new:
        new.ingest("in", sync=True)
        assert "ann" not in [by for _, by in held(new)] and new.check().ok


def test_a_narrower_vocabulary_would_forget_them():
    cli("ingest", "s.db", save("t.csv", CHAT), "--keep", "by", "--vocab", write("v", "a\nb\n"))
    cli("remove", "s.db", "--where", "by = 'ann'")
    narrowing = "merge", "new.db", "s.db", "--vocab", write("v", "a\n")
    assert "--readmit" in cli(*narrowing, code=1)
    cli(*narrowing, "--readmit")


def test_a_removed_text_file_stays_out_however_it_changes():
    store = ngramdb.create("s.db")
    write("in/b.txt", "many other words stay here")
    store.ingest(write("in/a.txt", "private").parent)
    store.backup("before.db")
    write("in/a.txt", "private\nand more")
    store.ingest("in", sync=True)
    store.remove(where="source LIKE '%a.txt'")
    assert store.restore("before.db").withheld == 1
    store.remove("in/a.txt")
    write("in/a.txt", "private\nand more\nand yet more")
    assert store.ingest("in", sync=True).withheld == 1
    os.rename("in/a.txt", "in/c.txt")
    assert store.ingest("in", sync=True).withheld == 1 and store.model().count("private") == 0
    assert store.ingest("in", sync=True, readmit=True).withheld == 0
    write("in/c.txt", "private again")
    assert store.ingest("in", sync=True).withheld == 0 and store.model().count("private") == 1


def test_removing_a_labels_model_keeps_the_hashes():
    store = ngramdb.create("s.db")
    store.ingest(save("t.csv", CHAT), label_column="by")
    store.remove(where="text = 'a'")
    store.remove(model="cy", all=True)
    assert store.ingest("t.csv", sync=True).withheld == 1
    assert [each.text for each in store.documents(model="cy")] == ["b"]


def test_readmitting_forgets_only_the_documents_in_that_input(chat):
    chat.remove(where="by = 'bob'")
    save("in/chat.csv", CHAT[1:])
    assert "Left out" not in cli("ingest", "s.db", "in", "--sync", "--readmit")
    save("in/chat.csv", CHAT)
    assert chat.ingest("in", sync=True).withheld == 1 and held(chat) == CHAT[1:]


def test_a_readmitted_document_comes_back_in_a_copy_too(chat):
    chat.ingest(copy := save("copy.csv", CHAT), keep="by", model="other")
    chat.ingest("in", sync=True, readmit=True)
    assert chat.ingest(copy, sync=True, model="other").withheld == 0 and held(chat) == CHAT * 2


def test_each_added_text_counts(chat):
    for name in "abcde":
        assert chat.add(SECRET, name=name).words == chat.add(SECRET, name=name).unchanged * 13
    assert chat.model().count("door") == 5
    chat.remove("a", where="1")
    assert chat.add(SECRET, name="a", update=True).withheld == 1


def test_removals_of_format_3_hold_for_the_whole_store():
    shutil.copyfile(ROOT / "tests/fixtures/format-3-released.db", "old.db")
    rows = [("Thanks a lot", "ann"), (SECRET, "ann"), ("The ferry leaves at noon", "cy")]
    cli("merge", "merged.db", "old.db")
    for store in map(ngramdb.open, ["old.db", "merged.db"]):
        assert [d.number for d in store.documents(where="price > 2 AND NOT flag")] == [2]
        store.remove("chat.csv")
        assert store.ingest(save("copy.csv", rows), keep="by").withheld == 2
        changed = write("l.txt", "A private letter, now longer.")
        assert store.ingest(changed, name="letter.txt", update=True).withheld == 1
        assert store.check().ok


def test_a_copy_is_known_though_format_3_had_other_files_of_its_name():
    shutil.copyfile(ROOT / "tests/fixtures/format-3-released.db", "old.db")
    plain_sql("old.db", "UPDATE _sources SET name = 'chat.csv' WHERE id IN (1, 3)")
    rows = [("Thanks a lot", "ann"), (SECRET, "ann"), ("The ferry leaves at noon", "cy")]
    store = ngramdb.open("old.db")
    store.remove("chat.csv")  # or its own "Thanks a lot", which is bob's, would stand for ann's
    assert store.ingest(save("copy.csv", rows), keep="by").withheld == 2


def test_a_source_that_an_older_format_kept_as_one_piece_is_refused(chat):
    old = as_older_format(ngramdb.open("before.db"))
    for command in ["restore", "s.db", old.path], ["merge", "s.db", old.path, "--update"]:
        assert "--readmit" in cli(*command, code=1) and held(chat) == LEFT


def test_a_fields_name_leaves_no_trace():
    store = ngramdb.create("s.db")
    texts, fields = ["stays", "goes"], [{"by": "bob"}, {"ann@example.org": 1}]
    store.add(texts, name="n", fields=fields)
    store.remove(where='"ann@example.org"')
    store.add([*texts, "new"], name="n", fields=[*fields, {}], update=True)
    store.compact()
    store.close()
    assert not any(b"ann@" in file.read_bytes() for file in Path().glob("s.db*"))


@pytest.mark.parametrize("archived", [[], [(f"older {n}", "cy") for n in range(9)]])
def test_rows_that_move_to_an_archive(archived):
    rows = [("my pin is 4711", "ann"), *((f"message {n}", "bob") for n in range(20))]
    store = ngramdb.create("s.db")
    save("in/archive.csv", archived)
    store.ingest(save("in/chat.csv", rows).parent, keep="by")
    store.remove(where="by = 'ann'")
    save("in/archive.csv", archived + rows[:3])
    save("in/chat.csv", rows[3:])
    assert store.ingest("in", sync=True).withheld == 1 and store.model().count("4711") == 0


def test_the_ban_on_a_text_files_name_does_not_spread():
    store = ngramdb.create("s.db")
    write("in/other.txt", "many other words stay here")
    store.ingest(write("in/app.log", "monday").parent)
    store.remove(where="text = 'monday'")
    shutil.copyfile("in/app.log", "in/copy.log")
    write("in/app.log", "tuesday")
    assert store.ingest("in", sync=True).withheld == 2
    os.rename("in/app.log", "in/app.log.1")
    write("in/copy.log", "wednesday")
    assert store.ingest("in", sync=True).withheld == 0


def test_another_text_column_would_hide_them(chat):
    columns = ["ingest", "s.db", "in", "--sync", "--text-column", "by", "--text-column", "text"]
    assert "another --text-column" in cli(*columns, code=1) and held(chat) == LEFT


def test_a_number_is_the_same_field_in_any_type():
    store = ngramdb.create("s.db")
    store.ingest(save("a.jsonl", [(SECRET, 170), ("a", 2), ("b", 2)]), keep="by")
    store.remove(where="by = 170")
    assert store.ingest(save("b.jsonl", [(SECRET, 170.0), (SECRET, 17)]), keep="by").withheld == 1


def test_a_new_message_does_not_take_a_strangers_time(monkeypatch):
    store = ngramdb.create("s.db")
    with monkeypatch.context() as patch:
        patch.setattr("ngramdb.db.ledger.present_time", lambda: "2001-01-01T00:00:00Z")
        store.ingest(save("in/chat.csv", LEFT).parent, keep="by")
    os.rename("in/chat.csv", "in/chat.csv.1")
    save("in/chat.csv", [("Thanks", "dee"), ("new", "dee")])
    store.ingest("in", sync=True)
    store.remove(where="added_at < '2002'")
    assert held(store) == [("Thanks", "dee"), ("new", "dee")]


@pytest.mark.parametrize("lines", [1, 300, 60_000])
def test_text_hashes_follow_their_documented_recipe(lines):
    texts = ["Plain  A", "the start\n" * lines + "Straße x²\n" + "the end\n" * lines, "last"]
    store = ngramdb.create("s.db")
    store.add(texts)
    store.remove(where="true")
    spelled = ["".join(text.split()).casefold() for text in [*texts, texts[1].replace("²", "2")]]
    digests = [hashlib.sha256(each.encode()).digest()[:8] for each in spelled]
    expected = {(int.from_bytes(each, "little", signed=True),) for each in digests}
    assert set(plain_sql("s.db", "SELECT text FROM _withheld")) == expected


@pytest.mark.parametrize("name", ["in/chat.csv", "in/chat.csv.1"])
def test_a_cell_that_was_removed_while_it_was_read_with_its_apostrophe(name):
    store = ngramdb.create("s.db")
    store.ingest(save("in/chat.csv", [("''@bob hi", "ann"), *LEFT]).parent, keep="by")
    assert held(store)[0] == ("'@bob hi", "ann")  # as format 3 read the cell below
    store.remove(where="by = 'ann'")
    os.remove("in/chat.csv")
    save(name, [("'@bob hi", "ann"), *LEFT, ("'@ann hi", "bob")])
    assert store.ingest("in", sync=True).withheld == 1
    assert held(store) == [*LEFT, ("@ann hi", "bob")]
