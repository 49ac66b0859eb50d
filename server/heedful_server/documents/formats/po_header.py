"""A catalogue's header. A template's has blanks, which the outputs need filled in."""

import gettext
import re
from collections.abc import Iterator
from contextlib import suppress

from babel import Locale, UnknownLocaleError
from babel.messages.plurals import get_plural

from heedful_model.errors import InputError
from heedful_model.tokenizer.codec import Span
from heedful_model.tokenizer.language_codes import language_tag
from heedful_server.documents.languages import Languages
from heedful_server.documents.segments import Rewrite, line_of, malformed
from heedful_server.documents.traced import Traced

_PLURALS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;\n]+)")
_BLANKS = "", "LANGUAGE", "LL", "ll", "ll_CC", "xx", "und"
_SCRIPTS = {"latin": "Latn", "cyrillic": "Cyrl"}  # by a locale's modifier, as in sr@latin


class Header:
    def __init__(self, file: Traced, text: Traced, languages: Languages) -> None:
        """Refuses the catalogue of another language."""
        self._file, self._text, self._language = file, text, languages.target
        self._fields: dict[str, str] = {}  # to be written
        named = self._field("Language")
        if named and named[1].strip() in _BLANKS:
            named = None
        if not named and self._language:
            self._fields["Language"] = self._language.replace("-", "_")
        # A catalogue that is older than that field names its language in words.
        others = filter(None, map(self._field, ("X-Poedit-Language", "Language-Team")))
        if named := named or next((x for x in others if _code_named(x[1])), None):
            self._language = _code_named(named[1]) or _tag(named[1].strip())
            languages.check("target", self._language, line_of(file, text.locate(*named.span())))

    def singular_forms(self, entry: Span) -> list[bool | None]:
        """For each plural form, whether it is for one thing. None if for 21 things as well."""
        if not (rule := _PLURALS.search(self._text.text)):
            self._fields["Plural-Forms"] = self._usual_plurals(line_of(self._file, entry))
            rule = _PLURALS.search(self._fields["Plural-Forms"])
        assert rule
        try:
            form = gettext.c2py(rule[2].strip())
            counts = [form(n) for n in range(2, 200)]
            one = form(1)
        except (ValueError, ArithmeticError):
            line = line_of(self._file, self._text.locate(*rule.span()))
            raise malformed("PO", line, "Plural-Forms cannot be read") from None
        forms = range(int(rule[1]))
        return [x == one and len(forms) > 1 and (None if x in counts else True) for x in forms]

    def rewrites(self, line_end: str) -> Iterator[Rewrite]:
        text, added = self._text, ""
        found = re.search(r"charset=([\w.:-]+)", text.text)
        if found and found[1].upper() not in ("UTF-8", "UTF8"):
            yield Rewrite(text.locate(*found.span(1)), ["UTF-8"])
        for name, value in self._fields.items():
            if found := self._field(name):
                yield Rewrite(text.locate(*found.span()), [f"{name}: {value}"])
            else:
                added += f'"{line_end}"{name}: {value}\\n'
        if added:
            yield Rewrite((text.span[1],) * 2, ["\\n" * (text.text[-1] != "\n") + added])

    def _field(self, name: str) -> re.Match[str] | None:
        return re.search(rf"^{name}:(.*)", self._text.text, re.MULTILINE)

    def _usual_plurals(self, line: int) -> str:
        tag = language_tag(self._language)
        for locale in (tag.replace("-", "_"), tag.partition("-")[0]):
            with suppress(ValueError, UnknownLocaleError):
                return str(get_plural(locale or "?").plural_forms)
        raise InputError(
            "UNKNOWN_LANGUAGE",
            f"line {line} has plural forms, and their number for the output's language is not"
            " known; set target_language, or give the file's header a Plural-Forms",
        )


def _code_named(field: str) -> str | None:
    """For a value such as "German <team@example.org>"."""
    name = re.split("[<(]", field)[0].strip()
    return next((code for code, x in Locale("en").languages.items() if x == name), None)


def _tag(locale: str) -> str:
    name, _, modifier = locale.partition("@")
    language, *region = name.partition(".")[0].replace("-", "_").split("_")
    return "-".join([language, *filter(None, [_SCRIPTS.get(modifier)]), *region])
