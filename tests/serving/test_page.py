"""The page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or errors.append(request))
        yield page
        assert errors == []


def marked_by(page, word):
    """The words that are marked in each pane while the pointer is over this one."""
    box = word.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return [page.locator(f"{pane} .linked").all_text_contents() for pane in ["#mirror", "#target"]]


def test_hovering_marks_the_aligned_words(page, serve, translate):
    page.goto(serve().url)
    text = "the 🙂 dog.\na red bird."
    with page.expect_response("**/translate") as response:
        page.fill("#source", text)
    expect(page.locator("#target")).to_have_js_property("textContent", translate(text))

    def cut(text, place):
        return text[place["start"] : place["end"]]

    links = [(sentence, link) for sentence in response.value.json()["sentences"] for link in sentence["alignment"]]
    assert len(links) > 6
    for (sentence, link), word in zip(links, page.locator("#target span").all(), strict=True):
        fellows = [other for other in sentence["alignment"] if other["source"] == link["source"]]
        expected = [[cut(sentence["source"], link["source"])], [cut(sentence["text"], it["target"]) for it in fellows]]
        assert marked_by(page, word) == expected
        assert marked_by(page, page.locator("#mirror .linked")) == expected
    assert marked_by(page, page.locator("h1")) == [[], []]


def test_markup_stays_text(page, serve, translate):
    page.goto(serve().url)
    text = "the dog <img src=x onerror=\"document.title='ran'\"> a cat."
    page.fill("#source", text)
    expect(page.locator("#target")).to_have_js_property("textContent", translate(text))
    assert "<img" in page.text_content("#target")
    assert page.locator("img").count() == 0 and page.title() == "shadelate"


def test_the_page_asks_for_a_key(page, serve, translate):
    page.goto(serve(environment={"SHADELATE_API_KEYS": "sesame"}).url)
    page.fill("#source", "a cat.")
    expect(page.locator("#status")).to_contain_text("API key")
    page.fill("#key", "sesame")
    page.press("#key", "Enter")
    expect(page.locator("#target")).to_have_text(translate("a cat."))
