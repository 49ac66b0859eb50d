"""The examples of docs/http.md, run as they stand."""

import re
import sys

import pytest

from tests.programs import ROOT, program, run

MANUAL = (ROOT / "docs/http.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(("language", "code"), BLOCKS, ids=[language for language, _ in BLOCKS])
def test_an_example_prints_what_the_manual_says(language, code, server):
    code = code.replace("localhost:8080", server.url.removeprefix("http://"))
    if language == "console":
        command, shown = code.removeprefix("$ ").splitlines()
        program("curl", "install it")
        assert run("sh", "-c", command).startswith(shown.removesuffix(" …"))
    elif language == "js":
        node = program("node", "install Node.js")
        assert run(node, "--input-type=module", input=code) == "Ich bin Student."
    else:
        assert run(sys.executable, "-c", code) == "Ich bin Student.\n"
