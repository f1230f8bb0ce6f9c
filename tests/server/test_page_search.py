"""The Search view, in a real browser. Its controls are worked by keyboard."""

import csv
from pathlib import Path

import pytest
from helpers import build, card, cli, downloaded, ingested, press, until
from playwright.sync_api import expect

import ngramdb


def lines(page):
    return card(page, "Concordance").locator(".line")


def search(page, pattern):
    page.get_by_role("searchbox").fill(pattern)
    page.keyboard.press("Enter")


def test_search_keeps_markup_as_text(page, reader):
    page.goto(reader.url + "/#search?q=cat&model=pets")
    expect(card(page, "Concordance")).to_contain_text("1 to 50 of 80 matches")
    expect(card(page, "Collocates")).to_contain_text("chased")
    expect(card(page, "Keywords")).to_contain_text("dog")
    page.get_by_role("combobox", name="Model").select_option("news")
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


@pytest.mark.parametrize("width", [360, 1200])
def test_lines_are_paged_sorted_opened_and_downloaded(page, library, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(library.url + "/#search?q=sea")
    concordance = card(page, "Concordance")
    assert lines(page).first.text_content() == "Word000 saw the “old sea” w119."
    press(concordance, "Next")
    expect(concordance).to_contain_text("51 to 100 of 120")
    page.keyboard.press("Enter")  # the button has kept the focus
    expect(lines(page)).to_have_count(20)
    press(concordance, "Right")
    expect(lines(page).first).to_contain_text("w000")
    concordance.locator("summary").first.press("Enter")
    expect(concordance.locator("blockquote")).to_have_text(
        "Before 119. Word119 saw the “old sea” w000. After."
    )
    rows = list(csv.DictReader(downloaded(page, concordance).splitlines()))
    assert [row["document"] for row in rows] == [str(120 - n) for n in range(120)]
    assert (rows[0]["year"], rows[0]["original_left"]) == ("1902", "Word119 saw the “old  ")
    about = concordance.locator(".about").first
    assert about.evaluate("(node) => node.scrollWidth <= node.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.parametrize("width", [360, 1200])
def test_a_filter_and_a_bar_lead_to_their_lines(page, library, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(library.url + "/#search?q=sea")
    page.get_by_role("combobox", name="Filter by").select_option("year")
    page.get_by_role("combobox", name="Test").select_option("is at least")
    page.get_by_label("Value").fill("1901")
    page.get_by_label("Count by").fill("year")
    page.keyboard.press("Enter")
    expect(card(page, "Concordance")).to_contain_text("of 80 matches")
    expect(card(page, "Keywords").get_by_role("link").first).to_be_visible()
    bar = card(page, "Frequency").get_by_role("button", name="1902")
    bar.click(trial=True)
    bar.press("Enter")
    expect(lines(page)).to_have_count(40)
    expect(card(page, "Concordance")).not_to_contain_text("year: 1901")
    expect(bar).to_be_focused()
    assert downloaded(page, card(page, "Frequency")).splitlines()[1].startswith("1901,40,40,")
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_list_grows_and_a_collocate_gives_lines_with_both_as_a_step(page, library):
    page.goto(library.url + "/#search?q=Word*")
    commonest = card(page, "Commonest matches")
    press(commonest, "More")
    expect(commonest.get_by_role("link")).to_have_count(48)
    assert len(downloaded(page, commonest).splitlines()) == 49
    search(page, "came")
    expect(lines(page)).to_have_count(15)
    card(page, "Collocates").get_by_role("link", name="today").click()
    expect(lines(page)).to_have_text(["He came 4th today."] * 9)
    for pattern in "came", "Word*":
        page.go_back()
        expect(page.get_by_role("searchbox")).to_have_value(pattern)


def test_a_late_reply_does_not_overwrite_the_step_that_back_reached(page, library):
    # A browser sends hashchange some time after the URL changes, so a reply can come first.
    page.add_init_script(
        "addEventListener('hashchange', (e) => window.isLate && e.stopImmediatePropagation())"
    )
    page.goto(library.url + "/#search?q=sea")
    for pattern, count in ("came", 15), ("Word001", 1):
        search(page, pattern)
        expect(lines(page)).to_have_count(count)
    held = []
    page.route("**/api/info", lambda route: held.append(route), times=1)
    page.go_back()
    until(lambda: page.title() and held)
    page.evaluate("window.isLate = true")
    page.go_back()
    with page.expect_request_finished(lambda request: request == held[0].request):
        held[0].continue_()
    page.evaluate("fetch('api/info').then((reply) => reply.json())")
    assert page.evaluate("location.hash") == "#search?q=sea"
    expect(page.get_by_role("searchbox")).to_have_value("sea")


def test_an_empty_result_has_its_reason_and_phrases_have_collocates(page, library, serve):
    page.goto(library.url + "/#search?q=SEA")
    expect(card(page, "Concordance")).to_contain_text("Turn on “Any case”")
    page.get_by_label("Any case").press("Space")
    expect(card(page, "Concordance")).to_contain_text("of 120 matches")
    for pattern, collocate in ("中国", "很"), ("e-mail", "came"):
        search(page, pattern)
        expect(card(page, "Collocates")).to_contain_text(collocate)
    page.get_by_label("Regular expressions").press("Space")
    search(page, "Word00[12]")
    expect(lines(page)).to_have_count(2)
    for pattern in "中国", r"Mr\. Darcy":
        search(page, pattern)
        expect(card(page, "Concordance")).to_contain_text("for one whole token")
    for pattern, count in ("中 国", 6), (r"Mr \. Darcy", 1):  # as the hint says
        search(page, pattern)
        expect(lines(page)).to_have_count(count)
    page.goto(serve(ingested("sea 3\n", "a.counts", {"order": 1}).path).url + "/#search?q=sea")
    expect(card(page, "Concordance")).to_contain_text("sources that have no text")


@pytest.mark.parametrize(
    ("word", "is_backwards"), [("البحر", True), ("الحق", True), ("Blair", False), ("Blue", False)]
)
def test_the_words_before_a_match_are_on_the_side_where_they_are_read_first(
    page, library, word, is_backwards
):
    page.goto(f"{library.url}/#search?q={word}")
    before, match, after = (
        lines(page).first.locator(part).bounding_box()
        for part in (".before span", "mark", ".after")
    )
    first, last = (after, before) if is_backwards else (before, after)
    assert first["x"] + first["width"] == pytest.approx(match["x"], abs=1)
    assert match["x"] + match["width"] == pytest.approx(last["x"], abs=1)


def test_nothing_acts_on_an_earlier_query(page, library):
    page.goto(library.url + "/#search?q=sea&skip=9999&by=year")
    concordance, downloads = card(page, "Concordance"), []
    expect(concordance).to_contain_text("101 to 120 of 120 matches")
    page.get_by_role("searchbox").fill("came")
    press(concordance, "Left")
    expect(lines(page)).to_have_count(15)
    page.on("download", lambda each: downloads.append(each))
    with page.expect_download():
        concordance.get_by_role("button", name="Download CSV").dblclick()
    assert downloaded(page, card(page, "Frequency")) and len(downloads) == 2
    search(page, "* *")
    expect(page.get_by_role("alert")).to_have_count(4)
    with_download = page.get_by_role("region").filter(has_text="Download CSV")
    expect(with_download.get_by_role("heading")).to_have_text(["Commonest n-grams"])

    page.goto(library.url + "/#search?q=sea&skip=-5&sort=sideways")
    expect(concordance).to_contain_text("1 to 50 of 120 matches")
    page.route("**/api/info", lambda _: None)  # which is never answered
    search(page, "came")
    concordance.get_by_role("button", name="Download CSV").press("Enter")
    assert "Writing" not in concordance.inner_text() and len(downloads) == 2


def test_a_tapped_collocate_shows_its_lines_on_a_phone(page, library):
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(library.url + "/#search?q=came")
    card(page, "Collocates").get_by_role("link", name="today").click()
    expect(lines(page)).to_have_count(9)
    expect(lines(page).first).to_be_in_viewport()


def test_the_commonest_ngrams_are_the_filters_and_have_only_words(page, library):
    page.goto(library.url + "/#search?field=year&value=1901")
    rows = card(page, "Commonest n-grams").locator("tbody tr")
    expect(rows.nth(0)).to_have_text("old sea40")
    expect(rows.nth(1)).to_have_text("saw the40")
    page.get_by_role("combobox", name="Words").select_option("3")
    expect(rows.first).to_have_text("Word001 saw the1")


def test_many_matches_many_groups_and_long_ids_are_whole_and_exact(page, serve):
    first = 1234567890123456001
    with ngramdb.create("many.db") as store:
        texts = [f"w{n} " + "fox " * (20 + (n == 1500)) for n in range(2100)]
        store.add(texts, fields=[{"id": first + n, "ids": [10**20 + n]} for n in range(2100)])
    page.goto(serve("many.db", "--max-rows", 1000).url + "/#search?q=fox&sort=left&by=id")
    chart, concordance = card(page, "Frequency"), card(page, "Concordance")
    expect(chart).to_contain_text("1 to 100 of 2,100 groups")
    press(chart, "Last")
    expect(chart.locator(".group").last).to_contain_text(str(first + 2099))
    cli("search", "many.db", "fox", "--sort", "left", "-o", "out.csv")
    text = downloaded(page, concordance)
    assert text.encode() == Path("out.csv").read_bytes() and text.count("\n") == 42_002
    assert f"\n{first + 1}," in downloaded(page, chart)
    press(chart, "Matches")
    expect(chart.locator(".group").first).to_contain_text(str(first + 1500))
    chart.locator(".group").first.click()
    expect(lines(page)).to_have_count(21)
    expect(concordance).to_contain_text(f"id: {first + 1500} · ids: [{10**20 + 1500}]")


def test_a_store_without_wording_gives_each_match_its_sentence(page, serve):
    store = build(["a fox\nno\nthe fox", "one\nfox"], tokens_only=True)
    page.goto(serve(store.path).url + "/#search?q=fox")
    expect(page.locator(".about")).to_have_text([f"unnamed, sentence {n}" for n in (1, 3, 5)])
