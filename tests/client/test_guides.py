"""The programs of docs/guides.md, run as they stand."""

import re
import sys

import pytest

from tests.programs import ROOT, run

_, *GUIDES = re.split("^## ", (ROOT / "docs/guides.md").read_text(), flags=re.MULTILINE)


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.partition("\n")[0])
def test_a_guide_prints_what_it_says(guide, server):
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", guide, re.DOTALL | re.MULTILINE))
    code = blocks["python"].replace("localhost:50051", server.target)
    assert run(sys.executable, "-c", code) == blocks["text"]
