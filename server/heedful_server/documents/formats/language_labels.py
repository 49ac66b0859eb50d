"""The attributes by which HTML and XML name the language of an element."""

import re
from collections.abc import Iterator

from heedful_server.documents.formats import tags
from heedful_server.documents.languages import Languages, direction, is_language, is_same
from heedful_server.documents.segments import Rewrite
from heedful_server.documents.traced import Traced

_NAMES = "lang", "xml:lang"
_META = re.compile(r"content-language|(?:dc\.)?language|og:locale", re.IGNORECASE)


class LanguageLabels:
    """The root's label is taken for the source's whatever it says, since many are never set."""

    def __init__(self, languages: Languages) -> None:
        self._target, self._own = languages.target, [*filter(None, [languages.source])]

    def is_foreign(self, values: dict[str, str], *, is_root: bool) -> bool:
        """Whether the element says that it is in a third language, which the model cannot read."""
        declared = next((values[x] for x in _NAMES if is_language(values.get(x, ""))), "")
        if declared and is_root:
            self._own = [*self._own[:1], declared]
        return bool(declared and self._own) and not self._is_own(declared)

    def rewrites(self, tag: Traced, name: str, values: dict[str, str]) -> Iterator[Rewrite]:
        """For an element that is being translated."""
        if not self._target:
            return
        named = [x for x in _NAMES if is_language(values.get(x, ""))]
        yield from (tags.set_attribute(tag, x, self._target) for x in named)
        usual = "ltr" if name == "html" else "auto"
        was = direction(values[named[0]]) if named else "ltr"
        if name in ("html", "body") and values.get("dir", usual) == was != direction(self._target):
            yield tags.set_attribute(tag, "dir", direction(self._target))
        about = values.get("http-equiv") or values.get("name") or values.get("property", "")
        if name == "meta" and _META.fullmatch(about) and is_language(values.get("content", "")):
            target = self._target.replace("-", "_") if ":" in about else self._target
            yield tags.set_attribute(tag, "content", target)

    def _is_own(self, declared: str) -> bool:
        return any(is_same(declared, own) for own in self._own)
