"""Keeps each heading's old anchor, which sites make from its words and other files link to."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

from heedful_model.tokenizer.codec import Span
from heedful_server.documents.formats.markdown.events import as_commonmark, events
from heedful_server.documents.marks import MARK
from heedful_server.documents.segments import Rewrite, Written
from heedful_server.documents.steps import at_once
from heedful_server.documents.traced import Traced

_OWN_ID = re.compile(r"\{[^{}]*#[^{}]*\}\s*$")  # as in {#name}, {: #name } and {/* #name */}
_LABEL = re.compile(r"\]\[[^\]]*\]")


class _Anchors:
    """Those of GitHub and of Python-Markdown, for one heading after another."""

    def __init__(self) -> None:
        self._seen = Counter[str](), Counter[str]()

    def add(self, heading: str) -> list[str]:
        words = _words(heading)
        github = "".join(
            x for x in words.lower() if x in " -_" or unicodedata.category(x)[0] in "LMN"
        )
        ascii_only = unicodedata.normalize("NFKD", words).encode("ascii", "ignore").decode()
        mkdocs = re.sub(r"[-\s]+", "-", re.sub(r"[^\w\s-]", "", ascii_only).strip().lower())
        found = []
        for slug, joint, seen in zip(
            (github.replace(" ", "-"), mkdocs), "-_", self._seen, strict=True
        ):
            found.append(f"{slug}{joint}{seen[slug]}" if slug and seen[slug] else slug)
            seen[slug] += 1
        return found


def keep_anchors(file: Traced, headings: list[Span], written: Written) -> Iterator[Rewrite | None]:
    """`headings` are the places of their words."""
    before, after = _Anchors(), _Anchors()
    for place in headings:
        yield None
        old, new = file.at(place).text, written.text(place)
        if not _OWN_ID.search(old[-200:]):
            pairs = zip(before.add(old), after.add(new), strict=True)
            lost = dict.fromkeys(was for was, now in pairs if was and was != now)
            # An attribute list must stay last, and a backslash would escape the tag.
            at = place[0] if new.endswith(("}", "\\")) else place[1]
            yield Rewrite((at, at), [f'<a id="{anchor}"></a>' for anchor in lost])


def _words(heading: str) -> str:
    """As they are shown, without markup."""
    text = at_once(as_commonmark(Traced.of(f"# {' '.join(_LABEL.sub(']()', heading).split())}")))
    words, images = [], 0
    for event in events(text.text):
        images += (event.name == "Image") * (1 if event.kind == "Start" else -1)
        if event.kind in ("Text", "Code") and not images:
            words.append(event.value)
    return MARK.sub("", "".join(words))
