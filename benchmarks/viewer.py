"""How large a page from `heedful view` or --report is, and how quickly Chromium answers on it."""

import argparse
import shutil
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright

RUNS = 5

# Clicks, if given what to click, and then waits for `box` to be filled and for the next frame.
_MILLISECONDS = """async ([box, selector]) => {
    const drawn = document.getElementById(box);
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const start = selector ? performance.now() : 0;
    if (selector) {
        drawn.replaceChildren();
        document.querySelector(selector).click();
    }
    while (!drawn.firstChild) await frame();
    await frame();
    return performance.now() - start;
}"""
_RESULT = {
    "open the page": None,
    "open another head": "#grid button:last-child",
    "switch to the encoder": "#kinds label:nth-child(2)",
}
_REPORT = {
    "open the page": None,
    "change the order": "#order label:nth-child(2)",
    "filter": "#filters label:nth-child(2)",
}


def visit(page: Page, path: Path, is_report: bool) -> dict[str, float]:
    box, steps = ("rows", _REPORT) if is_report else ("head-title", _RESULT)
    page.goto(path.resolve().as_uri())
    return {step: page.evaluate(_MILLISECONDS, [box, click]) for step, click in steps.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    path = parser.parse_args().page
    runs, is_report = [], b'<div id="rows">' in path.read_bytes()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        for _ in range(RUNS):
            with browser.new_page(offline=True) as page:
                runs.append(visit(page, path, is_report))
    print(f"{path.stat().st_size / 1e6:.2f} MB")
    for step in runs[0]:
        print(f"{step}: {median(run[step] for run in runs):.0f} ms")


if __name__ == "__main__":
    main()
