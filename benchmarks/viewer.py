"""How large a page from `heedful view` is, and how quickly Chromium opens it and answers clicks."""

import argparse
import shutil
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright

RUNS = 5

# Clicks, if given what to click, and then waits for a new heatmap and the frame that shows it.
_MILLISECONDS = """async (selector) => {
    const title = document.getElementById("head-title");
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const start = selector ? performance.now() : 0;
    if (selector) {
        title.textContent = "";
        document.querySelector(selector).click();
    }
    while (!title.textContent) await frame();
    await frame();
    return performance.now() - start;
}"""
_STEPS = {
    "open the page": None,
    "open another head": "#grid button:last-child",
    "switch to the encoder": "#kinds label:nth-child(2)",
}


def visit(page: Page, path: Path) -> list[float]:
    page.goto(path.resolve().as_uri())
    return [page.evaluate(_MILLISECONDS, selector) for selector in _STEPS.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    path = parser.parse_args().page
    runs = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        for _ in range(RUNS):
            with browser.new_page(offline=True) as page:
                runs.append(visit(page, path))
    print(f"{path.stat().st_size / 1e6:.2f} MB")
    for step, times in zip(_STEPS, zip(*runs, strict=True), strict=True):
        print(f"{step}: {median(times):.0f} ms")


if __name__ == "__main__":
    main()
