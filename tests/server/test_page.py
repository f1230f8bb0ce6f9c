"""The SQL and Store views, and what all views share, in a real browser."""

import csv

import psutil
import pytest
from helpers import card, cli, downloaded, press, until
from playwright.sync_api import expect

ENDLESS = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT count(*) FROM r"


def test_sql_and_its_csv(page, reader):
    page.goto(reader.url + "/#sql")
    expect(card(page, "Views")).to_contain_text("ngrams_3")
    for example in page.locator("form .chip").all():
        example.click()
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_role("textbox").fill("SELECT nothing")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("The query failed")
    page.get_by_role("textbox").fill("SELECT w1, w2, -count AS n FROM ngrams_2 WHERE w2 = '=1+1'")
    page.get_by_role("button", name="Run").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["w1", "w2", "n"],
            ["<script>alert(1)</script>", "'=1+1", "-1"],
        ]


def test_a_download_equals_the_commands_csv(page, reader, topics):
    query = """SELECT 1 AS b, 2 AS "1", 9007199254740993, 1e999, NULL, 1.0, 'a,"b' AS b, x'00'"""
    page.goto(reader.url + "/#sql")
    page.get_by_role("textbox").fill(query)
    press(page, "Run")
    expect(page.get_by_role("cell").nth(2)).to_have_text("9007199254740993")
    assert downloaded(page, page).splitlines() == cli("sql", topics, query, "--csv").splitlines()


def test_stop_ends_a_query_on_the_server(page, serve, topics):
    server = serve(topics, "--timeout", 9999)
    process = psutil.Process(server.process.pid)
    page.goto(server.url + "/#sql")
    page.get_by_role("textbox").fill(ENDLESS)
    for _ in range(10):  # more than the server has threads, and the browser connections
        press(page, "Run")
    until(lambda: process.cpu_percent(0.2) > 10)
    press(page, "Stop")
    expect(card(page, "Result")).to_contain_text("Stopped.")
    until(lambda: process.cpu_percent(0.5) < 3)


def test_a_late_reply_is_dropped(page, reader):
    held = []
    page.route(
        "**/api/score", lambda r: held.append(r) if "slow" in r.request.post_data else r.continue_()
    )
    page.goto(reader.url + "/#try?text=slow")
    expect(card(page, "Surprise")).to_contain_text("Working")
    page.get_by_role("textbox").fill("quick")
    expect(card(page, "Surprise")).to_contain_text("quick")
    with page.expect_request_finished(lambda request: "slow" in (request.post_data or "")):
        held[0].continue_()
    page.evaluate("fetch('api/info').then((reply) => reply.json())")
    assert "slow" not in card(page, "Surprise").inner_text()


def signed_in(page, server, view):
    page.goto(f"{server.url}/#{view}")
    page.get_by_label("Token", exact=True).fill(server.token)
    page.keyboard.press("Enter")


def test_a_wrong_token_is_asked_for_again_and_an_empty_store_can_be_filled(page, serve):
    page.goto(serve("new.db", "--write", token="secret").url)
    for token, answer in ("я", "That token was refused"), ("secret", "no text yet"):
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(answer)
    page.get_by_role("link", name="Add some").click()
    page.get_by_label("a sentence a line").fill("the cat saw the dog")
    press(page, "Add")
    expect(page.get_by_role("status")).to_have_text("Added 5 words.")
    expect(page.locator("polyline")).to_have_count(1)
    expect(card(page, "Documents")).to_contain_text("the cat saw the dog")
    expect(card(page, "Log").get_by_role("row").nth(1)).to_contain_text("add")


def test_adding_loses_nothing_and_doubles_nothing(page, serve, store):
    signed_in(page, serve("s.db", "--write", token="secret"), "store")
    box, held = page.get_by_label("a sentence a line"), []
    box.fill("a zebra")
    page.route("**/api/add", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Add")
    expect(page.get_by_role("alert")).to_contain_text("can't be reached")
    page.route("**/api/add", lambda route: held.append(route), times=1)
    press(page, "Add")
    box.fill("a zebra\nand more")
    until(lambda: page.title() and held)
    held[0].continue_()
    expect(page.get_by_role("status")).to_contain_text("there already")
    expect(box).to_have_value("\nand more")
    for text, answer in ("a zebra", "Added 2 words"), ("other", "Give the text another name"):
        box.fill(text)
        page.get_by_label("Source name").fill("mine")
        press(page, "Add")
        expect(card(page, "Add text")).to_contain_text(answer)
    assert store.model().count("zebra") == 2 and "update" not in card(page, "Add text").inner_text()


def test_sources_are_paged_and_a_removal_shows_what_it_takes(page, serve, store):
    for number in range(55):
        store.add(f"note {number}", name=f"pets/{number}", fields={"year": 2000 + number})
    store.add("words without a name")
    signed_in(page, serve("s.db", "--write", token="secret"), "store")
    sources, documents = card(page, "Sources"), card(page, "Documents")
    press(sources, "Next")
    expect(sources).to_contain_text("unnamed: “words without a name”")
    page.get_by_role("searchbox").fill("pets")
    expect(sources).to_contain_text("1 to 50 of 56 sources")
    press(sources, "Remove")
    expect(sources.get_by_role("group")).to_contain_text("takes 1 source and 4 documents")
    assert len(store.sources()) == 57
    press(sources, "Remove for good")
    expect(sources).to_contain_text("of 55 sources")
    documents.get_by_role("combobox", name="Filter by").select_option("year")
    documents.get_by_role("combobox", name="Test").select_option("is below")
    documents.get_by_label("Value").fill("2007")
    press(documents, "List")
    press(documents, "Remove all of these")
    expect(documents.get_by_role("group")).to_contain_text("7 documents")
    press(documents, "Remove for good")
    expect(documents).to_contain_text("No documents")
    assert store.model().count("note") == 48


def test_drafts_outlast_a_change_of_view(page, reader):
    page.goto(reader.url)
    views = {"Try": "Text", "Search": "Pattern", "SQL": "Query"}
    for view, label in views.items():
        page.get_by_role("link", name=view, exact=True).click()
        page.get_by_label(label, exact=True).fill(f"a draft for {view}")
    for view, label in views.items():
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.get_by_label(label, exact=True)).to_be_visible()
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        expect(page.get_by_label(label, exact=True)).to_have_value(f"a draft for {view}")


@pytest.mark.parametrize(
    "view", ["try?text=the+cat", "search?q=the", "sql?q=SELECT*FROM+sources", "store"]
)
def test_nothing_is_wider_than_a_phone(page, reader, view):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{reader.url}/#{view}")
    expect(page.locator(".token, .lines, table").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_long_document_can_be_read_on_a_phone(page, serve, store):
    store.add("a tale of the sea " * 9, name="a_long_name_" * 5)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(serve("s.db").url + "/#store")
    box = card(page, "Documents").get_by_text("a tale of the sea").bounding_box()
    assert box["width"] > 200 and box["x"] + box["width"] < 360
