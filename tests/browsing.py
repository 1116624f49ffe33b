"""What the tests in Chromium share."""

import io
import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from benchmarks.browser import chromium, chromium_path, press, settle, upload

IN_BROWSER = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        pytest.skip("Chromium is not on the PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Open an address as a new visitor. No page may crash, or ask any other host for anything."""
    opened, outside = [], []

    def open_page(url):
        context = browser.new_context(
            viewport={"width": 1440, "height": 1100}, ignore_https_errors=True, reduced_motion="reduce"
        )
        context.set_default_timeout(90_000)
        own = ("data:", "blob:", "http://127.0.0.1:", "https://127.0.0.1:", url)
        context.on("request", lambda request: request.url.startswith(own) or outside.append(request.url))
        opened.append(context)
        page = context.new_page()
        page.goto(url)
        return page

    yield open_page
    pages = [page for context in opened for page in context.pages]
    crashes = [text for page in pages for text in page.get_by_test_id("stException").all_inner_texts()]
    for context in opened:
        context.close()
    assert (outside, crashes) == ([], [])


def says(page, text):
    expect(page.get_by_role("heading", level=1)).to_contain_text(text)
    settle(page)


def download(page, button):
    with page.expect_download() as started:
        button.click()
    return started.value.path().read_bytes()


def numbers_of(page, chart):
    return pd.read_csv(io.BytesIO(download(page, page.locator(f".st-key-csv-{chart} button").first)))


def enter(page, label, value):
    page.get_by_label(label, exact=True).last.fill(str(value))
    page.keyboard.press("Enter")
    settle(page)


def add_model(page, *files):
    press(page, "Add a model")
    upload(page, "Model files", files)
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page).to_have_url(re.compile(re.escape(files[0].stem)))
    settle(page)


def shows(page, model, data):
    """The line at the top of the page."""
    expect(page.locator(".st-key-selection")).to_contain_text(f"{model} on data set {data}")
    settle(page)


def share_link(page, lists=""):
    press(page, "Share this view")
    expect(page.get_by_role("dialog")).to_contain_text(lists)
    press(page, "Make a read-only link")
    link = page.get_by_test_id("stCode").inner_text().strip()
    page.keyboard.press("Escape")
    return link
