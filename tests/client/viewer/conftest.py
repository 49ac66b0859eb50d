import shutil

import pytest
from playwright.sync_api import sync_playwright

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
