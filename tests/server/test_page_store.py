"""The Store view in a real browser: starting from nothing, and writes over a bad network."""

import os
import signal
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import card, press, until, write
from playwright.sync_api import expect

import ngramdb

REVIEWS = "author,text\nann,A lovely quokka\nbob,Dull quokka\nann,Read it twice\n"


def drop(page, *paths):
    """Drop files and folders on the page, as from a file manager."""
    data = {"items": [], "files": [str(Path(each).resolve()) for each in paths]}
    session = page.context.new_cdp_session(page)
    for kind in "dragEnter", "dragOver", "drop":
        event = {"type": kind, "x": 300, "y": 200, "data": data | {"dragOperationsMask": 1}}
        session.send("Input.dispatchDragEvent", event)


def choose(page, field, test, value):
    """List the documents that a filter chooses, and return their card."""
    documents = card(page, "Documents")
    documents.get_by_role("combobox", name="Filter by").select_option(field)
    documents.get_by_role("combobox", name="Test").select_option(label=test)
    documents.get_by_label("Value").fill(value)
    press(documents, "List")
    return documents


def preview(page, author):
    """Open the preview of removing one author's documents, and return it."""
    press(documents := choose(page, "author", "is", author), "Remove all of these")
    return documents.get_by_role("group", name="What will go")


def add(page, text):
    page.get_by_label("a sentence a line").fill(text)
    press(page, "Add")


@pytest.fixture
def authors():
    """Yield a store in which each of four authors has three documents."""
    names = ["ann", "bob", "eve", "kim"] * 3
    with ngramdb.create("s.db") as store:
        texts = [f"{name} wrote {n}" for n, name in enumerate(names)]
        store.add(texts, name="posts", fields=[{"author": name} for name in names])
        yield store


@pytest.fixture
def relayed(page, serve, proxied, authors):
    """Open the Store view of the `authors` through a proxy, and return the proxy and the server."""
    proxy = proxied(server := serve("s.db", "--write"))
    page.add_init_script(f"sessionStorage.token = {server.token!r}")
    page.goto(f"{proxy.url}/#store")
    return proxy, server


def test_a_newcomer_gets_from_nothing_to_a_model_and_finds_it_again(page, serve, proxied, corpora):
    proxy = proxied(server := serve("new.db", "--write"))
    page.goto(server.address.replace(server.url, proxy.url))
    files = card(page, "Add files")
    expect(files).to_contain_text("This store has no text yet")
    expect(files).to_contain_text("up to 1 GB")
    drop(
        page,
        corpora / "raw/pg11.txt",
        corpora / "files/UDHR_english.pdf",
        write("reviews.csv", REVIEWS),
    )
    expect(files.get_by_role("status")).to_contain_text("3 files added")
    expect(files).to_contain_text("Read as text, in sentences of prose")
    expect(files).to_contain_text("keeping author: 3 documents")
    files.get_by_role("link", name="Search the text").click()
    for pattern, source in ("has the right to", "UDHR_english.pdf"), ("quokka", "reviews.csv"):
        page.get_by_label("Pattern").fill(pattern)
        page.keyboard.press("Enter")
        expect(page.locator(".about").first).to_contain_text(source)
    expect(page.locator(".line")).to_have_count(2)
    page.get_by_role("link", name="Try").click()
    page.get_by_label("Text", exact=True).fill("said the Mock Tu")
    card(page, "Suggestions").get_by_role("button", name="Turtle").first.click()
    expect(page.get_by_label("Text", exact=True)).to_have_value("said the Mock Turtle")
    page.get_by_role("link", name="Store").click()
    press(preview(page, "ann"), "Remove for good")
    expect(card(page, "Documents")).to_contain_text("Removed 2 documents")
    expect(documents := choose(page, "text", "contains", "sister on the bank")).to_contain_text(
        "pg11.txt"
    )
    expect(documents).not_to_contain_text("Removed")

    links = page.locator("a").evaluate_all("all => all.map((each) => each.href)")
    assert server.token not in str(
        [page.url, links, page.evaluate("navigation.entries().map((e) => e.url)")]
    )
    for line, headers in proxy.seen:
        assert server.token not in str([line, headers | {"Authorization": ""}])
    assert any("Referer" in headers for _, headers in proxy.seen)

    server.stop()
    again = serve("new.db", "--write", port=server.port)
    press(card(page, "Documents"), "List")
    for typed in "я", again.address:
        expect(page.get_by_role("alert")).to_have_text("That token was refused.")
        page.get_by_label("Token", exact=True).fill(typed)
        with page.expect_response("**/api/info"):
            page.keyboard.press("Enter")
        expect(page.locator("#notice[aria-busy=true]")).to_have_count(0)
    expect(card(page, "Sources").locator(".name")).to_have_text(
        ["UDHR_english.pdf", "pg11.txt", "reviews.csv"]
    )
    page.goto(proxy.url + "/#search?q=quokka")
    expect(page.locator(".line")).to_have_text(["Dull quokka"])


def test_a_folder_is_reported_file_by_file_and_refused_files_can_be_read_again(page, serve):
    contents = {
        "a.txt": "the cat",
        "deep/b.txt": "the dog",
        "big.txt": "word " * 30_000,
        "photo.png": b"\x89PNG\0\0",
        "old.txt": b"don\x92t",
        "posts.csv": "id,body\n1,an owl\n",
        ".DS_Store": "junk",
        "two.json": '{"a": [{"text": "no"}], "b": [{"text": "a yak"}]}',
    }
    for name, content in contents.items():
        write(f"docs/{name}", content)
    page.goto(serve("new.db", "--write", "--max-file", "100K").address)
    files = card(page, "Add files")
    expect(files).to_contain_text("up to 100 KB")
    drop(page, "docs")
    summary = files.get_by_role("status")
    expect(summary).to_contain_text("5 files refused, 1 file skipped, 2 files added")

    def row(name):
        return files.get_by_role("listitem").filter(has_text=f"docs/{name}")

    expect(row("big.txt")).to_contain_text("larger than the limit of 100 KB")
    expect(row("deep/b.txt")).to_contain_text("a sentence a line: 1 document, 1 sentence, 2 words")
    row("posts.csv").get_by_role("combobox").select_option("body")
    row("two.json").get_by_role("combobox").select_option("b")
    for name in "posts.csv", "old.txt", "two.json":
        press(row(name), "Read it again")
        expect(row(name)).to_contain_text("Read as")
    write("docs/a.txt", "the lynx")
    expect(summary).to_contain_text("5 files added")
    files.get_by_label("Choose a folder").set_input_files("docs")
    expect(row("deep/b.txt")).to_contain_text("already there")
    press(row("a.txt"), "Replace the old text")
    expect(summary).to_contain_text("1 file replaced")
    with ngramdb.open("new.db") as store:
        assert [each.text for each in store.documents()] == [
            "the lynx",
            "the dog",
            "don’t",
            "an owl",
            "a yak",
        ]
    namesakes = write("x/n.txt", "an ox"), write("y/n.txt", "an emu")
    files.get_by_label("Choose files").set_input_files(namesakes)
    expect(summary).to_contain_text("2 files added")
    files.get_by_label("Choose files").set_input_files(write("z/n.txt", "a gnu"))
    expect(summary).to_contain_text("1 file refused")
    for name in "n.txt", "n (2).txt":
        expect(files.get_by_role("listitem")).to_contain_text(f"{name} refused")
        press(files, "Keep both")
    expect(files.get_by_role("listitem")).to_contain_text("n (3).txt added")


def test_a_lone_file_that_the_store_has_in_a_folder_replaces_it_or_not_as_chosen(page, serve):
    with ngramdb.create("s.db") as store:
        write("docs/a.txt", "the cat")
        write("docs/b.txt", "the dog")
        store.ingest("docs", name="docs")
    page.goto(serve("s.db", "--write").address)
    page.get_by_role("link", name="Store").click()
    files = card(page, "Add files")
    for name, choice, outcome in (
        ("a", "Replace the old text", "replaced"),
        ("b", "Keep both", "added"),
    ):
        files.get_by_label("Choose files").set_input_files(write(f"{name}.txt", f"new {name}"))
        expect(files.get_by_role("listitem")).to_contain_text(f"new version of docs/{name}.txt")
        press(files, choice)
        expect(files.get_by_role("listitem")).to_contain_text(f"{name}.txt {outcome}")
    with ngramdb.open("s.db") as store:
        held = {each.source: each.text for each in store.documents()}
    assert held == {"docs/a.txt": "new a", "docs/b.txt": "the dog", "b.txt": "new b"}


@pytest.mark.parametrize("name", [None, "../docs"])
def test_no_replacing_is_offered_for_a_source_that_an_upload_cannot_name(page, serve, name):
    with ngramdb.create("s.db") as store:
        write("docs/a.txt", "the cat")
        store.ingest("docs", name=name)
    page.goto(serve("s.db", "--write").address)
    page.get_by_role("link", name="Store").click()
    files = card(page, "Add files")
    files.get_by_label("Choose files").set_input_files(write("a.txt", "a new cat"))
    expect(row := files.get_by_role("listitem")).to_contain_text("a.txt refused")
    assert row.get_by_role("button").all_inner_texts() == ["Keep both"]
    press(row, "Keep both")
    expect(row).to_contain_text("a.txt added")


def test_a_table_with_labels_is_replaced_in_all_its_models(page, serve):
    with ngramdb.create("s.db") as store:
        write("in/t.csv", "kind,text\npet,a cat\nwild,a gnu\n")
        store.ingest("in", name="in", label_column="kind")
    page.goto(serve("s.db", "--write").address)
    page.get_by_role("link", name="Store").click()
    files = card(page, "Add files")
    edited = write("t.csv", "kind,text\npet,a dog\nwild,a yak\n")
    files.get_by_label("Choose files").set_input_files(edited)
    press(files, "Replace the old text")
    expect(files.get_by_role("listitem")).to_contain_text("in/t.csv replaced")
    with ngramdb.open("s.db") as store:
        held = [(each.model, each.text) for each in store.documents()]
    assert held == [("pet", "a dog"), ("wild", "a yak")]


def test_a_data_set_in_several_requests_loses_its_card_and_an_archive_its_old_files(page, serve):
    write("set/README.md", "A card")
    write("set/data/0.jsonl", '{"text": "an emu"}')
    page.goto(serve("new.db", "--write", "--max-file", "3K").address)
    files = card(page, "Add files")
    expect(files).to_contain_text("up to 3 KB")
    drop(page, "set")
    expect(summary := files.get_by_role("status")).to_contain_text("1 file skipped, 1 file added")
    for names, outcome in ("abc", "z.zip added"), ("a", "no longer has z.zip/b, z.zip/c"):
        with zipfile.ZipFile("z.zip", "w") as archive:
            for name in names:
                archive.writestr(name, f"letter {name}")
        files.get_by_label("Choose files").set_input_files("z.zip")
        expect(files.get_by_role("listitem").first).to_contain_text(outcome)
        expect(summary).to_contain_text("1 file")
    press(files, "Replace the old text")
    expect(summary).to_contain_text("1 file replaced")
    with ngramdb.open("new.db") as store:
        assert [each.name for each in store.sources()] == ["set/data/0.jsonl", "z.zip/a"]


def test_a_preview_names_its_condition_and_takes_only_what_it_showed(page, relayed, authors):
    documents = card(page, "Documents")
    for change in (
        lambda: documents.get_by_label("Value").fill("eve"),
        lambda: documents.get_by_role("combobox", name="Test").select_option("is not"),
        lambda: page.evaluate("location.hash = 'store?field=author&value=eve'"),
    ):
        shown = preview(page, "bob")
        expect(shown).to_contain_text("where author is “bob” takes 3 documents")
        expect(shown).to_contain_text("bob wrote 1")
        change()
        expect(shown).to_have_count(0)
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
    documents.get_by_label("Value").fill("kim")
    expect(documents.get_by_role("button", name="Remove all of these")).to_have_count(0)

    expect(shown := preview(page, "bob")).to_contain_text("3 documents")
    for text in "one more", "another in its place":
        authors.add(text, name="late", fields={"author": "bob"}, update=True)
        press(shown, "Remove for good")
        expect(shown).to_contain_text(text)
        expect(documents.get_by_role("alert")).to_contain_text("nothing was removed")
        assert authors.count_documents() == 13
    shown.get_by_role("button", name="Remove for good").dblclick()
    expect(documents.get_by_role("status")).to_contain_text("4 documents: the documents where")
    assert (authors.count_documents(), relayed[0].writes) == (9, 3)

    # A slow removal can be neither cancelled nor repeated, and is reported whatever the filter.
    proxy, released = relayed[0], threading.Event()
    proxy.fault = lambda forward: released.wait() and forward()
    preview(page, "kim").get_by_role("button", name="Remove for good").dblclick()
    expect(shown.get_by_role("button", name="Cancel")).to_be_disabled()
    choose(page, "author", "is", "eve")
    until(lambda: page.title() and any("outcome" in line for line, _ in proxy.seen))
    released.set()
    expect(documents).to_contain_text("Removed 3 documents: the documents where author is “kim”")
    assert (authors.count_documents(), proxy.writes) == (6, 4)


def test_what_the_page_says_agrees_with_the_store_whatever_becomes_of_a_write(
    page, relayed, authors
):
    proxy, late = relayed[0], []

    def doubled(forward):
        with ThreadPoolExecutor() as threads:
            return list(threads.map(lambda _: forward(), range(2)))[1]

    faults = [
        (late.append, False),  # the request is lost, and turns up afterwards
        (lambda forward: forward() and None, True),
        (lambda forward: forward() and (504, [], b"<h1>Gateway timeout</h1>"), True),
        (doubled, True),
    ]
    names = ["ann", "bob", "eve", "kim"]

    def upload():
        path = write(f"{proxy.writes}.txt", f"file {proxy.writes}")
        page.get_by_label("Choose files").set_input_files(path)

    for fault, is_done in faults:
        size = authors.count_documents()
        for title, act, success in (
            ("Add text", lambda: add(page, "a zebra"), "Added 2 words"),
            ("Add files", upload, "1 file added"),
            ("Documents", lambda: press(preview(page, names[0]), "Remove for good"), "Removed 3"),
        ):
            proxy.fault = fault
            act()
            until(lambda: page.title() and not proxy.fault)
            expect(card(page, title)).to_contain_text(success if is_done else "nothing was changed")
            expect(page.locator("[aria-busy=true]")).to_have_count(0)
        while late:
            assert late.pop()()[0] == 409
        assert authors.count_documents() == size - is_done
        del names[:is_done]
    assert proxy.writes == 12 and authors.model().count("zebra") == 3


def test_a_server_that_stops_before_it_answers_leaves_no_false_message(
    page, serve, relayed, authors
):
    proxy, server = relayed
    proxy.fault = lambda forward: forward() and server.stop()
    add(page, "a zebra")
    typing = card(page, "Add text")
    expect(typing).to_contain_text("it isn't known yet")
    serve("s.db", "--write", port=server.port, token=server.token)
    expect(typing).to_contain_text("may or may not have been done")
    press(page, "Add")
    expect(typing).to_contain_text("has that text already")
    assert authors.model().count("zebra") == 1


def test_typed_text_is_added_again_refused_if_blank_and_asked_about(page, relayed, authors):
    typing, box = card(page, "Add text"), page.get_by_label("a sentence a line")
    for _ in range(2):
        add(page, "a zebra")
        expect(box).to_have_value("")
        assert authors.remove(where="text = 'a zebra'").removed_documents == 1
    add(page, " \n\u200b")
    expect(typing.get_by_role("alert")).to_have_text("Type some text first.")
    typing.get_by_label("Into model").fill("defualt")
    for answer in "Cancel", "Create the model":
        add(page, "a zebra")
        expect(typing).to_contain_text("There is no model “defualt”")
        assert relayed[0].writes == 2
        press(typing, answer)
    expect(card(page, "Models")).to_contain_text("defualt")

    held = []
    page.route("**/api/add", lambda route: held.append(route), times=1)
    page.get_by_label("Source name").fill("mine")
    add(page, "an owl")
    until(lambda: page.title() and held)
    box.fill("an owl\nand more")
    held[0].continue_()
    expect(box).to_have_value("\nand more")
    page.get_by_label("Source name").fill("mine")
    press(page, "Add")
    expect(typing.get_by_role("alert")).to_contain_text("Give it another name")
    expect(box).to_have_value("\nand more")


def test_every_list_has_a_count_and_pages_and_every_entry_opens(page, serve):
    long = "a tale of the sea " * 99 + "and its end"
    with ngramdb.create("s.db") as store:
        for n in range(241):
            write(
                f"in/{n:03}.csv",
                "author,text\n" + "".join(f"{'ab'[k > 4]},w{n} x{k}\n" for k in range(50)),
            )
        store.ingest("in", name="in", keep="author")
        store.add(long)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(serve("s.db", "--write").address)
    page.get_by_role("link", name="Store").click()
    sources, documents, log = (card(page, each) for each in ("Sources", "Documents", "Log"))
    expect(documents).to_contain_text("1 to 10 of 12,051 documents")
    press(documents, "Last")
    press(documents, "Read all")
    expect(whole := documents.locator(".whole")).to_have_text(long)
    box = whole.bounding_box()
    assert box["width"] > 200 and box["x"] + box["width"] < 360
    press(shown := preview(page, "a"), "Last")
    expect(shown).to_contain_text("241 to 241 of 241 sources")
    expect(shown.get_by_role("listitem")).to_have_text("part of in/240.csv in default")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    press(shown, "Remove for good")
    expect(entry := log.locator("details").first).to_contain_text("removed 1,205 documents")
    entry.locator("summary").click()
    press(entry, "Last")
    expect(entry).to_contain_text("in/240.csv")

    press(sources, "Last")
    expect(sources).to_contain_text("unnamed: “a tale of the sea")
    page.get_by_role("searchbox").fill("IN/00")
    expect(sources).to_contain_text("10 sources")
    press(sources, "Remove")
    expect(sources.get_by_role("group")).to_contain_text(
        "in/000.csv takes 1 source and 45 documents"
    )
    press(sources, "Remove for good")
    expect(sources).to_contain_text("9 sources")


def test_a_filter_chooses_what_the_table_shows(page, serve):
    rows = {
        "a": {"verified": True, "score": 1.0, "name": "Émile Z.", "date": "2020-05-01"},
        "b": {"verified": False, "score": 10, "name": "bob ", "date": "", "code": "007"},
        "c": {"verified": "TRUE", "score": "1.50", "name": "E\u0301mile", "code": 7},
        "d": {"score": 0.1 + 0.2, "name": "bob", "date": "2021-01-01T00:30+02:00", 'a "b"': "x"},
    }
    for n, (name, fields) in enumerate(rows.items(), 1):
        fields |= {"id": 2**64 + n, "source": f"web {name}"}
    with ngramdb.create("s.db") as store:
        store.add(list(rows), fields=list(rows.values()))
    page.goto(serve("s.db").url + "/#store")
    for *condition, expected in [
        ("verified", "is", "true", "ac"), ("verified", "is not", "true", "bd"),
        ("verified", "is", "", "d"), ("score", "is", "1", "a"), ("score", "is", "1.5", "c"),
        ("score", "is", "0.30000000000000004", "d"), ("score", "is at least", "2", "b"),
        ("name", "contains", "émile", "ac"), ("name", "contains", ".", "a"),
        ("name", "is", "bob ", "bd"), ("date", "is below", "2021", "ad"),
        ("date", "is below", "2020-06-01", "a"), ("id", "is", str(2**64 + 2), "b"),
        ("code", "is spelled", "7", "c"), ("kept_source", "is", "web c", "c"),
        ('a "b"', "is", "x", "d"), ("text", "contains", "B", "b"),
    ]:  # fmt: skip
        expect(choose(page, *condition).locator(".text"), str(condition)).to_have_text([*expected])
    documents = card(page, "Documents")
    expect(documents).to_contain_text(f"id: {2**64 + 2}")
    documents.get_by_role("combobox", name="Filter by").select_option(label="An SQL condition")
    documents.get_by_label("Value").fill("score BETWEEN 1 AND 2 -- a comment")
    press(documents, "List")
    expect(documents.locator(".text")).to_have_text(["a", "c"])
    expect(page.get_by_role("button", name="Remove")).to_have_count(0)


@pytest.mark.skipif(sys.platform != "linux", reason="only there can others read a command line")
def test_open_keeps_the_token_off_the_browsers_command_line(serve, browser, monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.setenv("BROWSER", "echo %s")
    server = serve("new.db", "--write", "--open")
    opened = server.process.stdout.readline().strip()
    (file,) = Path().glob("*.html")
    assert server.token not in opened
    assert file.stat().st_mode & 0o077 == 0
    with browser.new_page() as page:
        with page.expect_response("**/api/info") as reply:
            page.goto(opened)
        assert reply.value.ok
    server.process.send_signal(signal.SIGHUP)
    server.process.communicate()
    assert not file.exists()
