"""The built book, as a reader meets it in Chromium. `NOISEBOUND_HTML` names a finished build to read."""

import csv
import os
import re
import shutil
import threading
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urldefrag

import pytest
import yaml
from bs4 import BeautifulSoup
from playwright.sync_api import expect, sync_playwright

from noisebound.bookbuild import api_page
from noisebound.cli import main

ROOT = Path(__file__).parents[2]
CONTENTS = yaml.safe_load((ROOT / "_toc.yml").read_text("utf-8"))
PAGES = [CONTENTS["root"], *(chapter["file"] for part in CONTENTS["parts"] for chapter in part["chapters"])]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PHONE, LAPTOP = {"width": 390, "height": 844}, {"width": 1400, "height": 900}
# What sticks out of the screen, and has no ancestor within the article that scrolls to show it.
OVERFLOWING = """() => {
    const scrolls = e => e.tagName != "ARTICLE" &&
        (["auto", "scroll"].includes(getComputedStyle(e).overflowX) || scrolls(e.parentElement));
    return [...document.querySelectorAll("article.bd-article *:not(mjx-assistive-mml *)")]
        .filter(e => e.checkVisibility() && e.getBoundingClientRect().right > innerWidth && !scrolls(e.parentElement))
        .map(e => e.outerHTML.slice(0, 100));
}"""
PROSE = """article => {
    const copy = article.cloneNode(true);
    copy.querySelectorAll("pre, code, .math, .sig").forEach(e => e.remove());
    return copy.textContent;
}"""

ABSENT = not CHROMIUM and not os.environ.get("NOISEBOUND_REQUIRE_BROWSER")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(ABSENT, reason="needs chromium on the PATH")]
expect.set_options(timeout=60_000)


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if ready := os.environ.get("NOISEBOUND_HTML"):
        return Path(ready)
    folder = tmp_path_factory.mktemp("book")
    assert main(["html", "--folder", str(folder)]) == 0
    return folder / "_build" / "html"


@pytest.fixture(scope="module")
def site(built):
    """Under a folder's name, as on GitHub Pages, so that a link to the server's root fails."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=built.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{built.name}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM, "chromium is not on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, site):
    """A tab that fails its test on any error, and on any request beyond the book, which it also blocks."""
    problems = []
    with browser.new_context(viewport=LAPTOP, base_url=site) as context:
        context.set_default_timeout(60_000)
        context.route(lambda url: not url.startswith(site), lambda r: (problems.append(r.request.url), r.abort()))
        tab = context.new_page()
        tab.on("console", lambda line: line.type == "error" and problems.append(f"{line.text} {line.location}"))
        tab.on("pageerror", lambda error: problems.append(str(error)))
        yield tab
    assert not problems


@cache
def anchors(path):
    return {element["id"] for element in BeautifulSoup(path.read_text("utf-8"), "html.parser").select("[id]")}


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole_typeset_and_fits_a_phone(page, site, built, name):
    page.set_viewport_size(PHONE)
    assert page.goto(f"{name}.html").ok
    article = page.locator("article.bd-article")
    expect(article.locator(".math:not(:has(mjx-container))")).to_have_count(0)
    expect(article.locator("mjx-merror, mjx-mtext[style*='red']")).to_have_count(0)  # bad TeX; an unknown macro
    assert not re.findall(r".{0,30}(?:\$|\\[a-z]{2,}|\*\*|~~~|\{[a-z:]+\}`).{0,30}", article.evaluate(PROSE))

    images = article.locator("img").evaluate_all("all => all.map(e => [e.alt, e.naturalWidth])")
    assert all(len(alt.split()) > 3 and width for alt, width in images)  # Sphinx's default is the file's name

    for link in set(page.locator("a[href]").evaluate_all("all => all.map(e => e.href)")):
        if link.startswith("http://127.0.0.1"):
            address, anchor = urldefrag(link)
            path = built / unquote(address.removeprefix(site))
            assert path.is_file() and (not anchor or unquote(anchor) in anchors(path)), link

    shapes = article.locator("table").evaluate_all("all => all.map(t => [...t.rows].map(row => row.cells.length))")
    files = article.locator("p.csv a").evaluate_all("all => all.map(e => e.href)")
    assert [list(map(len, rows(built / file.removeprefix(site)))) for file in files] == shapes

    article.locator("details").evaluate_all("all => all.forEach(e => e.open = true)")
    page.evaluate("document.fonts.ready")
    assert page.evaluate(OVERFLOWING) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_csv_link_downloads_the_table_above_it(page):
    page.goto("book/chapters/risk_bounding.html")
    shown = page.locator("#tab-bound-results tr").evaluate_all(
        "all => all.map(row => [...row.cells].map(cell => cell.textContent.replaceAll('\u00a0', ' ')))"
    )
    with page.expect_download() as download:
        page.locator("div:has(> #tab-bound-results) + p.csv a").click()
    assert download.value.suggested_filename == "risk_bounding-tab-bound-results.csv"
    assert rows(download.value.path()) == shown and "±" in shown[1][-1]


@pytest.mark.parametrize(("words", "found"), [("ergodic", "robustness"), ("NoisyEarlyStopping", "api")])
def test_search_leads_to_the_page(page, words, found):
    page.goto("index.html")
    page.locator(".search-button__button:visible").click()
    page.keyboard.type(words)
    page.keyboard.press("Enter")
    page.wait_for_url("**/search.html?*")
    page.locator(f"#search-results a[href*='{found}.html']").first.click()
    page.wait_for_url(f"**/{found}.html*")
    expect(page.locator("article.bd-article")).to_contain_text(words)


def test_the_phone_menu_opens_and_leads_to_a_page(page):
    page.set_viewport_size(PHONE)
    page.goto("book/index.html")
    link = page.locator(".bd-sidenav a", has_text="Notation")
    expect(link).not_to_be_in_viewport()
    page.locator(".primary-toggle:visible").click()
    link.click()
    expect(page.locator("article.bd-article h1")).to_contain_text("Notation")


def test_the_api_page_has_every_public_name(built):
    wanted = {name for name, value in api_page.public() if not hasattr(value, "__all__")}
    assert {"noisebound.InputError", "noisebound.losses.make", "noisebound.report.simplex.shade"} <= wanted
    assert wanted | {"noisebound.training.NoisyEarlyStopping.step"} <= anchors(built / "book" / "api.html")
