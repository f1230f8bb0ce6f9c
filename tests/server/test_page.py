"""The SQL view, and what all views share, in a real browser."""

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
    assert "smoothed_3" in card(page, "Views").inner_text()
    press(page, "Likeliest first words")
    expect(card(page, "Result").get_by_role("row").nth(1)).to_contain_text("the90.9")
    page.get_by_role("textbox").fill("SELECT nothing")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("The query failed")
    page.get_by_role("textbox").fill("SELECT w1, w2, -count AS n FROM ngrams_2 WHERE w2 = '=1+1'")
    page.get_by_role("button", name="Run").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with open(download.value.path(), encoding="utf-8", newline="") as file:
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


def test_a_long_result_shows_its_first_rows_and_downloads_whole(page, library):
    query = "SELECT a.w1, b.w1 FROM ngrams_1 a, (SELECT w1 FROM ngrams_1 LIMIT 40) b"
    page.goto(library.url + "/#sql")
    page.get_by_role("textbox").fill(query)
    press(page, "Run")
    expect(card(page, "Result")).to_contain_text("the first 500 rows")
    (total,) = library.results("sql", query=f"SELECT count(*) AS n FROM ({query})")
    assert len(downloaded(page, page).splitlines()) - 1 == total["n"] > 10_000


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
