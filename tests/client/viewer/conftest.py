import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.client.viewer.browsing import DESKTOP
from tests.programs import program

QUIET = ["--disable-gpu", "--disable-quic"]  # Playwright turns off the background traffic.


# Not for the session: while Playwright runs, this thread can start no event loop of its own.
@pytest.fixture(scope="module")
def browser():
    path = shutil.which("google-chrome") or program("chromium", "install it with apt")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(viewport=DESKTOP, offline=True)


@pytest.fixture
def show(tab, tmp_path):
    """Opens a result or a report, or else page.html as it is. It must load and log nothing."""
    path, requests, complaints = tmp_path / "page.html", [], []
    listeners = {
        "request": lambda request: requests.append(request.url),
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(error),
    }

    def open_page(what=None):
        if isinstance(what, str):
            path.write_text(what, "utf-8")
        elif what:
            what.save_html(path)
        tab.mouse.move(0, 0)
        tab.goto("about:blank")  # Opened again in place, a page would keep its history's state.
        tab.goto(path.as_uri())
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert (set(requests), complaints) == ({path.as_uri()}, [])


@pytest.fixture
def visit(browser):
    """Opens a server's playground. It must call nothing but that server, and raise nothing."""
    context = browser.new_context(viewport=DESKTOP, permissions=["clipboard-read"])
    page, strangers, errors = context.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda x: "Content Security Policy" in x.text and errors.append(x.text))

    def open_page(server):
        own = re.compile(rf"{re.escape(server.url)}/(api/[a-z-]+)?$")
        page.on("request", lambda request: own.match(request.url) or strangers.append(request.url))
        response = page.goto(server.url)
        assert response.headers["content-security-policy"] == "frame-ancestors 'none'"
        return page

    yield open_page
    context.close()
    assert (strangers, errors) == ([], [])


@pytest.fixture
def page(visit, server):
    """The playground of the shared server."""
    page = visit(server)
    expect(page.get_by_label("Model")).to_have_value("google-t5/t5-small")
    return page
