"""What a person does in the playground."""

import os
import re
import subprocess

from playwright.sync_api import expect

from tests.client.viewer.browsing import press

KEY = "key-of-the-playground"
PATIENCE = 30_000  # milliseconds. It only keeps a failing test from hanging.


def answered(page):
    expect(page.get_by_role("status")).to_contain_text(re.compile(r"in [\d.]+ s"), timeout=PATIENCE)
    expect(page.locator("#answer")).to_have_attribute("aria-busy", "false")
    return page.locator("#output")


def run(page, text):
    page.get_by_label("Text", exact=True).fill(text)
    press(page, "Control+Enter")
    return answered(page)


def saved(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").press("Enter")
    return download.value.suggested_filename, download.value.path().read_bytes().decode()


def copied(page, language):
    page.get_by_role("button", name=f"Copy as {language}").click()
    expect(page.get_by_role("status")).to_have_text("Copied.")
    return page.evaluate("navigator.clipboard.readText()")


def drop(page, name, data):
    files = page.evaluate_handle(
        """([name, bytes]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(bytes)], name));
            return transfer;
        }""",
        [name, list(data)],
    )
    page.get_by_role("status").evaluate("node => node.replaceChildren()")
    page.dispatch_event("#text", "drop", {"dataTransfer": files})


def output_of(*command):
    env = os.environ | {"HEEDFUL_API_KEY": KEY, "no_proxy": "*", "PYTHONUTF8": "1"}
    return subprocess.run(command, env=env, check=True, capture_output=True).stdout.decode()
