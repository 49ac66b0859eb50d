"""A result as one web page that needs no network.

Python decides what is shown, and puts that in the page as JSON. The scripts only draw it.
"""

import base64
import hashlib
import html
import json
from importlib.resources import files
from string import Template

from heedful._display.terminal import printable
from heedful.viewer import maps, words
from heedful.viewer.content import Content, Side

__all__ = ["Content", "Side", "frame", "page"]

VERSION = 1
_SCRIPTS = ("shared.js", "words.js", "grid.js", "heatmap.js", "main.js")


def page(content: Content) -> str:
    texts = words.describe(content)
    data = {
        "version": VERSION,
        "model": printable(content.model),
        "precision": printable(content.precision),
        "tokens": [len(content.source.tokens), len(content.output.tokens)],
        "words": texts,
        "maps": maps.describe(content.attention, words.linked_tokens(texts)),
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


def frame(content: Content) -> str:
    """The page for a notebook's cell, where neither can touch the other's styles or scripts."""
    height = 860 if content.attention else 330
    return (
        f'<iframe title="Heedful result" sandbox="allow-scripts" '
        f'style="width: 100%; height: {height}px; border: 0; resize: vertical" '
        f'srcdoc="{html.escape(page(content))}"></iframe>'
    )


def _file(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
