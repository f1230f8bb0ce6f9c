"""Tests of every view of the web page, in a real browser."""

import csv
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from ngramdb.smoothing.registry import ESTIMATORS

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Yield a new tab, and fail the test if a script throws or calls another host."""
    page = browser.new_page()
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or errors.append(sent.url))
    yield page
    page.close()
    assert errors == []


def card(page, title):
    """Return the locator of the page's card with this title."""
    return page.get_by_role("region", name=title, exact=True)


def test_the_try_view(page, reader):
    page.goto(reader.url)
    expect(card(page, "Surprise")).to_contain_text("Type a text")
    page.get_by_role("combobox", name="Model").select_option("pets")
    page.get_by_role("textbox").fill("the cha")
    card(page, "Next word").get_by_role("button", name="chased").click()
    expect(page.get_by_role("textbox")).to_have_value("the chased ")
    page.get_by_role("textbox").fill("the cta sat")
    expect(page.locator(".token.unknown")).to_have_text("cta")
    page.get_by_role("button", name="cta → cat").click()
    expect(page.locator(".token")).to_have_text(["the", "cat", "sat", "</s>"])
    expect(card(page, "Class")).to_contain_text("pets99.")
    card(page, "Next word").get_by_role("button").first.click()
    expect(page.get_by_role("textbox")).to_have_value("the cat sat on ")
    offered = page.get_by_role("combobox", name="Estimator").locator("option").all_inner_texts()
    assert set(offered) == set(ESTIMATORS)
    page.get_by_role("combobox", name="Estimator").select_option("mle")
    expect(page.locator(".token").nth(2)).to_have_attribute("title", "probability 0.5")
    page.locator(".token").nth(2).press("Enter")
    page.reload()  # the state survives, since it is all in the URL
    expect(card(page, "Each order’s part")).to_contain_text("sat has probability 0.5")
    page.get_by_role("combobox", name="Order").select_option("1")
    expect(page.locator(".token").nth(2)).to_have_attribute("title", "probability 0.1")
    page.get_by_role("button", name="Generate").click()
    expect(page.get_by_role("textbox")).not_to_have_value("the cat sat on ")


def test_search_keeps_markup_as_text(page, reader):
    page.goto(reader.url + "/#search?q=cat&model=pets")
    expect(card(page, "Concordance")).to_contain_text("The first 50 of 80 matches")
    expect(card(page, "Collocates")).to_contain_text("chased")
    expect(card(page, "Keywords")).to_contain_text("dog")
    page.get_by_role("combobox").select_option("news")
    for pattern, title, text in [
        ("see *", "Commonest matches", "see <script>alert(1)</script>"),
        ("see", "Concordance", "=1+1 <img/src=x>"),
        ("zebra", "Concordance", "No matches"),
        ("*", "Concordance", "wildcard"),
    ]:
        page.get_by_role("searchbox").fill(pattern)
        page.keyboard.press("Enter")
        expect(card(page, title)).to_contain_text(text)
        expect(page.locator("main img, main script, main b")).to_have_count(0)


def test_sql_and_its_csv(page, reader):
    page.goto(reader.url + "/#sql")
    expect(card(page, "Views")).to_contain_text("ngrams_3")
    for example in page.locator("form .chip").all():
        example.click()
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_role("textbox").fill("SELECT nothing")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("the query failed")
    page.get_by_role("textbox").fill("SELECT w1, w2, -count AS n FROM ngrams_2 WHERE w2 = '=1+1'")
    page.get_by_role("button", name="Run").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["w1", "w2", "n"],
            ["<script>alert(1)</script>", "'=1+1", "-1"],
        ]


def test_a_late_reply_is_dropped(page, reader):
    held = []
    page.route(
        "**/api/sql", lambda r: held.append(r) if "slow" in r.request.post_data else r.continue_()
    )
    page.goto(reader.url + "/#sql?q=SELECT 'slow'")
    expect(card(page, "Result")).to_contain_text("Working")
    page.get_by_role("textbox").fill("SELECT 'quick'")
    page.keyboard.press("Control+Enter")
    expect(card(page, "Result")).to_contain_text("quick")
    with page.expect_request_finished():
        held[0].continue_()
    page.evaluate("fetch('api/info').then((reply) => reply.json())")
    assert "slow" not in card(page, "Result").inner_text()


def test_the_token_an_empty_store_adding_and_removing(page, serve):
    page.goto(serve("new.db", "--write", token="secret").url)
    for token, answer in ("wrong", "That token was refused"), ("secret", "no text yet"):
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(answer)
    page.get_by_role("link", name="Add some").click()
    page.get_by_label("a sentence a line").fill("the cat saw the dog")
    page.get_by_label("Source name").fill("first")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Added 5 words.")
    expect(page.locator("polyline")).to_have_count(1)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove").click()
    expect(card(page, "Sources")).to_contain_text("No sources")


@pytest.mark.parametrize(
    "view", ["try?text=the+cat", "search?q=the", "sql?q=SELECT*FROM+sources", "store"]
)
def test_nothing_is_wider_than_a_phone(page, reader, view):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{reader.url}/#{view}")
    expect(page.locator(".token, .lines, table").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
