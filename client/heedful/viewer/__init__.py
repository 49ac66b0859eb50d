"""A result as one web page that needs no network.

Python decides what is shown, and puts that in the page as JSON. The scripts only draw it.
"""

import base64
import hashlib
import html
import json
from importlib.resources import files
from string import Template

from heedful.results import Result
from heedful.terminal import printable
from heedful.viewer import maps, words

VERSION = 1
_SCRIPTS = ("shared.js", "words.js", "grid.js", "heatmap.js", "main.js")


def page(result: Result) -> str:
    texts = words.describe(result)
    data = {
        "version": VERSION,
        "model": printable(result.model),
        "precision": printable(result.precision),
        "tokens": [len(result.source_tokens), len(result.tokens)],
        "words": texts,
        "maps": maps.describe(result, words.linked_tokens(texts)),
    }
    style, script = _file("page.css"), "\n".join(map(_file, _SCRIPTS))
    return Template(_file("page.html")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        # With no "<" in it, nothing in the data can end its element or begin another.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c"),
    )


def frame(result: Result) -> str:
    """The page for a notebook's cell, where neither can touch the other's styles or scripts."""
    height = 860 if result.attention else 330
    return (
        f'<iframe title="Heedful result" sandbox="allow-scripts" '
        f'style="width: 100%; height: {height}px; border: 0; resize: vertical" '
        f'srcdoc="{html.escape(page(result))}"></iframe>'
    )


def _file(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
