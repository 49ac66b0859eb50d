"""Joins a page's markup, styles, scripts and data into one file."""

import base64
import hashlib
import json
from importlib.resources import files
from pathlib import PurePath
from string import Template
from typing import Any

VERSION = 1  # of the data in a page

# The parts in web/common that a page may ask for.
TEXTS = ("base.css", "marks.css", "shared.js", "marks.js")
WORDS = ("words.html", "words.css", "alternatives.css", "labels.js", "alternatives.js", "words.js")
ATTENTION = (
    "attention.html",
    "attention.css",
    "levels.js",
    "grid.js",
    "heatmap.js",
    "attention.js",
)

_WEB = files(__package__) / "web"


def assemble(
    name: str, common: tuple[str, ...], data: dict[str, Any], connect: str = "'none'"
) -> str:
    """The files of web/NAME, after the `common` ones. `connect` is where its scripts may call.

    The scripts share one scope, and main.js runs last. In body.html, `$words` is words.html.
    """
    own = sorted((_WEB / name).iterdir(), key=lambda file: (file.name == "main.js", file.name))
    parts = {
        PurePath(file.name): file.read_text(encoding="utf-8")
        for file in [*(_WEB / "common" / part for part in ("shell.html", *common)), *own]
        if not file.name.startswith(".")
    }
    style, script = (
        "\n".join(text for path, text in parts.items() if path.suffix == suffix)
        for suffix in (".css", ".js")
    )
    markup = {path.stem: text for path, text in parts.items() if path.suffix == ".html"}
    packed = json.dumps({"version": VERSION} | data, separators=(",", ":"), allow_nan=False)
    return Template(markup["shell"]).substitute(
        body=Template(markup["body"]).substitute(markup),
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        connect=connect,
        # With no "<" in it, nothing in the data can end its element or begin another.
        data=packed.replace("<", r"\u003c"),
    )


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
