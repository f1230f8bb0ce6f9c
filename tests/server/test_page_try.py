"""The Try view and the example editor, in a real browser."""

import re
import subprocess
import sys

import pytest
from helpers import ROOT, build, card, press, until
from playwright.sync_api import expect

import ngramdb
from ngramdb.lm.smoothing import ESTIMATORS


def take_first(page):
    card(page, "Suggestions").get_by_role("button").first.click()


def test_the_try_view(page, reader):
    page.goto(reader.url)
    expect(card(page, "Surprise")).to_contain_text("Type a text")
    page.get_by_role("combobox", name="Model").select_option("pets")
    page.get_by_role("textbox").fill("the cha")
    card(page, "Suggestions").get_by_role("button", name="chased").click()
    expect(page.get_by_role("textbox")).to_have_value("the chased")
    page.get_by_role("textbox").fill("the cta sat")
    expect(page.locator(".token.unknown")).to_have_text("cta")
    page.get_by_role("button", name="cta → cat").click()
    expect(page.locator(".token")).to_have_text(["the", "cat", "sat", "</s>"])
    expect(card(page, "Class")).to_contain_text("pets99.")
    page.get_by_role("textbox").press("End")
    card(page, "Suggestions").get_by_role("button", name=re.compile(r"^on [3-9]\d")).click()
    expect(page.get_by_role("textbox")).to_have_value("the cat sat on")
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
    expect(page.get_by_role("textbox")).not_to_have_value("the cat sat on")


def test_the_server_decides_what_a_suggestion_replaces(page, library):
    page.goto(library.url)
    box = page.get_by_role("textbox")
    for typed, result in [
        ("I don't", "I don't know"), ("सरकार", "सरकार ने"), ("He came 4th", "He came 4th today"),
        ("😀 Tony Bl", "😀 Tony Blair"), ("A well-", "A well-known"), ("中", "中国"), ("", "After"),
    ]:  # fmt: skip
        box.fill(typed)
        take_first(page)
        expect(box).to_have_value(result)
    box.fill("Tony Bl spoke.")
    for _ in " spoke.":
        box.press("ArrowLeft")
    card(page, "Suggestions").get_by_role("button", name="Blair").first.click()
    page.keyboard.type("!")
    expect(box).to_have_value("Tony Blair! spoke.")


def test_undo_brings_the_text_back_and_stale_mends_vanish(page, reader):
    page.goto(reader.url + "/#try?model=pets")
    box = page.get_by_role("textbox")
    box.press_sequentially("the cta")
    for change in (lambda: press(page, "Generate")), (lambda: take_first(page)):
        change()
        expect(box).not_to_have_value("the cta")
        page.keyboard.press("Control+z")
        expect(box).to_have_value("the cta")
    page.get_by_role("link", name="Try").click()
    expect(page.get_by_role("button", name="cta → cat")).to_be_visible()
    expect(box).to_have_value("the cta")
    page.route("**/api/correct", lambda _: None)  # which is never answered
    box.fill("see the cta")
    assert page.get_by_role("button", name="cta → cat").count() == 0


def test_the_class_follows_the_order_and_the_estimator(page, reader):
    page.goto(reader.url + "/#try?text=the+the+its")
    for name, value, choice in (
        ("Order", "1", {}),
        ("Estimator", "laplace", {"smoothing": "laplace"}),
    ):
        page.get_by_role("combobox", name=name).select_option(value)
        best = reader.results("classify", texts=["the the its"], order=1, **choice)[0]["scores"][0]
        expect(card(page, "Class")).to_contain_text(f"{best['label']}{best['posterior']:.1%}")


@pytest.mark.parametrize("tokenizer", ["chars", "hf:openai-community/gpt2"])
def test_a_store_of_pieces_explains_the_token_chosen_and_has_no_spelling(page, serve, tokenizer):
    store = build(["we see a cat"], tokenizer=tokenizer, order=5)
    page.goto(serve(store.path).url + "/#try?text=we+see+a")
    token = store.model().score("we see a", per_token=True).per_token[2]
    page.locator(".token").nth(2).click()
    expect(card(page, "Each order’s part")).to_contain_text(
        f"{token.token} has probability {token.prob:.4g}"
    )
    expect(card(page, "Spelling")).to_have_count(0)
    take_first(page)
    expect(page.get_by_role("textbox")).to_have_value("we see a cat")


def test_a_paragraph_a_missing_model_and_a_zero_probability(page, library):
    page.goto(library.url + "/#try?model=gone&smoothing=mle&text=sea+sea")
    expect(page.get_by_role("alert")).to_contain_text("There is no model “gone”")
    expect(card(page, "Surprise")).to_contain_text("Perplexity∞")
    page.get_by_role("combobox", name="Estimator").select_option("kneser-ney")
    page.get_by_role("textbox").fill("Tony Blair saw today a zebra know the fact 7 sea. " * 60)
    expect(page.locator(".token")).to_have_count(721)
    shades = page.locator(".token").evaluate_all(
        "all => all.map((t) => getComputedStyle(t).backgroundColor)"
    )
    assert len(set(shades)) > 5
    for title in "Suggestions", "Each order’s part":
        expect(card(page, title)).to_be_in_viewport()


def test_many_lines_are_corrected_in_one_step_but_for_a_declined_edit(page, reader):
    page.goto(reader.url + "/#try?model=pets")
    box, typed = page.get_by_role("textbox"), "\n".join(["the cta sat"] * 281)
    box.evaluate("(box, text) => { box.value = text; box.oninput = () => window.steps++ }", typed)
    box.dispatch_event("input")
    page.get_by_role("checkbox", name="Include cta").nth(1).uncheck()
    page.evaluate("window.steps = 0; document.execCommand = null")  # which takes a layout a line
    press(page, "Correct all")
    expect(box).to_have_value("the cat sat\nthe cta sat" + "\nthe cat sat" * 279)
    assert page.evaluate("window.steps") == 1
    page.keyboard.press("Control+z")
    expect(box).to_have_value(typed)
    expect(page.get_by_role("checkbox", name="Include cta").nth(1)).not_to_be_checked()


def test_messages_about_classes_and_wrong_addresses_are_true(page, reader):
    for state, title, message in [
        ("smoothing=mle&text=cat+rates", "Class", "gives the text a probability of 0"),
        ("text=zzz+qqq", "Class", "No model knows any of these words"),
        ("model=pets&text=rates+qqq", "Class", "%"),
        ("smoothing=best&order=-1&token=length&text=the+dog", "Surprise", "thedog</s>"),
    ]:
        page.goto(f"{reader.url}/#try?{state}")
        expect(card(page, title)).to_contain_text(message)
    expect(page.get_by_role("alert")).to_contain_text(["no estimator “best”", "no order “-1”"])
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_count(2)


def test_the_tokens_are_one_stop_of_the_keyboard(page, reader):
    page.goto(reader.url + "/#try?model=pets&text=" + "the+cat+" * 7)
    expect(page.locator(".token")).to_have_count(15)
    suggestion = card(page, "Suggestions").get_by_role("button").first
    suggestion.click(trial=True)
    page.get_by_role("button", name="Generate").press("Tab")
    page.keyboard.press("ArrowRight")
    expect(card(page, "Each order’s part")).to_contain_text("cat has probability")
    page.keyboard.press("Tab")
    expect(suggestion).to_be_focused()


@pytest.fixture
def editor(page):
    """Open the example editor, and yield its text box and its store."""
    path = build(["We saw the harbour today."] * 9).path
    command = [sys.executable, ROOT / "examples/serve_editor.py", path, "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline().split()[-1])
            with ngramdb.open(path) as store:
                yield page.get_by_role("textbox"), store
            page.close()  # or its last request could meet a stopped server
        finally:
            server.terminate()


def test_the_example_editor_suggests_mends_and_learns(page, editor):
    box, _ = editor
    box.fill("😀 We saw teh har")
    page.get_by_role("button", name="teh → the").click()
    box.press("End")
    expect(page.get_by_role("button").first).to_have_text("harbour")
    box.press("Tab")
    box.press_sequentially(" Priyanka")
    with page.expect_response("**/api/add"):
        box.press("Enter")
    box.press_sequentially("Pri")
    press(page, "Priyanka")
    expect(box).to_have_value("😀 We saw the harbour Priyanka\nPriyanka")
    assert "#" not in page.url


def test_the_editor_learns_each_whole_line_once_whatever_the_network_does(page, editor):
    box, store = editor
    box.fill("fragment")
    for key in "ArrowLeft", "Enter":
        box.press(key)
    box.fill("")
    page.context.new_cdp_session(page).send(
        "Input.imeSetComposition", {"text": "にほ", "selectionStart": 2, "selectionEnd": 2}
    )
    box.press("Enter")
    box.fill("")
    page.route("**/api/add", lambda route: (route.fetch(), route.abort()), times=1)
    page.route("**/api/add", lambda route: route.abort(), times=1)
    box.press_sequentially("ok\nok\n")
    expect(page.get_by_role("alert")).to_contain_text("not learned yet")
    for key in "Backspace", "Enter", "z", "Enter":  # a line that is only ended again is not new
        box.press(key)
    until(lambda: page.title() and store.count_documents(where="text = 'z'"))
    assert sorted(each.text for each in store.documents(model="personal")) == ["ok", "ok", "z"]
    expect(page.get_by_role("alert", include_hidden=True)).to_have_text("")
