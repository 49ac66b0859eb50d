"""gettext's catalogues. Each empty msgstr is filled in, and nothing else but the header changes."""

import gettext
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import partial

from babel import UnknownLocaleError
from babel.messages.plurals import get_plural

from heedful_model.errors import InputError
from heedful_model.tokenizer.codec import Span
from heedful_model.tokenizer.language_codes import short_code
from heedful_server.documents.formats import strings
from heedful_server.documents.segments import (
    KEPT,
    ORDERED,
    POINT,
    Reading,
    Rewrite,
    decoded,
    line_at,
    malformed,
)
from heedful_server.documents.traced import Traced

_STRING = re.compile(r'"((?:[^"\\\r\n]++|\\[^\r\n])*+)"')
_PART = re.compile(
    rf"\s*+(?:(?P<comment>#[^\r\n]*+)|(?P<end>\Z)"
    rf"|(?P<key>msgctxt|msgid_plural|msgid|msgstr(?:\[\d{{1,2}}\])?)\s*+"
    rf"(?P<strings>{_STRING.pattern}(?:\s*+{_STRING.pattern})*+)|(?P<other>.))"
)
_SOURCES = {"msgctxt", "msgid", "msgid_plural"}
_FOLLOWS = {"": ("msgctxt", "msgid"), "msgctxt": ("msgid",), "msgid": ("msgid_plural", "msgstr")}
_ESCAPE = re.compile(r"\\(?:[0-7]{1,3}|x[\da-fA-F]+|.)")
_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\r": "\r", '\\"': '"', "\\\\": "\\"}
# In a message that is flagged as a format, whatever begins so is a placeholder.
_DIRECTIVE = re.compile(
    r"%%|%(?P<named>\d+\$|\([^()]*\))?[-+ #0'I]*(?:\*\d+\$|[*\d.$])*"
    r"(?:<\w+>|[hlLqjztwEO]*[a-zA-Z@])"
)
_MNEMONIC = re.compile(r"(?:(?<!\S)|\b[A-Z][a-z]{0,15})([_&])[A-Za-z]++(?![\w;(])")
_PLURALS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;\n]+)")
_LONGEST_LABEL = 60  # characters; a longer message is no menu item


@dataclass
class _Entry:
    flags: str = ""
    fields: dict[str, Span] = field(default_factory=dict)  # from the first quote to the last


def read(file: Traced, language: str) -> Reading:
    """`language` is the output's, if it is known."""
    header, forms = _Header(file, language), list[bool | None]()
    for entry in _entries(file.text):
        yield None
        if not entry:
            continue
        texts = {key: _text(file, span) for key, span in entry.fields.items()}
        if not texts["msgid"] and "msgctxt" not in texts:
            header.text = texts.get("msgstr")
            continue
        if "msgid_plural" in texts:
            forms = forms or header.singular_forms(entry.fields["msgid_plural"])
        sources = yield from _fill(file, entry, texts, forms)
        for key in sorted(sources):
            yield from _segments(texts[key], entry.flags)
    yield from header.rewrites()


def _fill(
    file: Traced, entry: _Entry, texts: dict[str, Traced], forms: list[bool | None]
) -> Generator[Rewrite, None, set[str]]:
    """Returns the keys of the sources that it needs."""
    keys = [key for key in entry.fields if key.startswith("msgstr")]
    is_new = not any(texts[key] for key in keys)
    if "msgid_plural" not in texts:
        wanted = {"msgstr": "msgid"}
    else:
        has_number = bool(re.search("[%{]", texts["msgid"].text))
        count = len(forms) if is_new and forms else len(keys)
        is_singular = [x or (x is None and has_number) for x in forms] or [True]
        wanted = {
            f"msgstr[{i}]": "msgid" if is_singular[i : i + 1] == [True] else "msgid_plural"
            for i in range(count)
        }
    wanted = {key: source for key, source in wanted.items() if not texts.get(key)}
    if is_new:  # A template has two forms, and the language may have more or fewer.
        start, end = entry.fields[keys[0]][0], entry.fields[keys[-1]][1]
        pieces: list[str | Span] = []
        for key, source in wanted.items():
            pieces += [f"{_line_end(file.text)}{key} "] * bool(pieces) + [entry.fields[source]]
        yield Rewrite((start, end), pieces)
    else:
        yield from (Rewrite(entry.fields[key], [entry.fields[x]]) for key, x in wanted.items())
    return set(wanted.values())


def _segments(message: Traced, flags: str) -> Reading:
    kinds = re.findall(r"(?<![\w-])(?!no-)([\w-]+)-format", flags)
    has_braces = any(x.endswith("brace") or x == "csharp" for x in kinds)
    has_percents = any(x not in ("csharp", "kde", "qt", "sh") and "brace" not in x for x in kinds)
    if has_percents:
        message = message.sub(_DIRECTIVE, lambda x: KEPT if x["named"] or x[0] == "%%" else ORDERED)
    if len(message) < _LONGEST_LABEL and len(found := list(_MNEMONIC.finditer(message.text))) == 1:
        message = message.edited([(*found[0].span(1), POINT)])
    doubled = "%" * has_percents + "{}" * has_braces
    return strings.segments(message, partial(_escaped, doubled))


def _escaped(doubled: str, text: Traced) -> Traced:
    special = re.compile(rf'["\\{doubled}]')
    return text.sub(special, lambda x: x[0] * 2 if x[0] in doubled else "\\" + x[0])


def _text(file: Traced, span: Span) -> Traced:
    parts = Traced.join(file[slice(*x.span(1))] for x in _STRING.finditer(file.text, *span))
    return parts.sub(_ESCAPE, lambda x: decoded(_ESCAPES.get(x[0], "")))


def _line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text[:4096] else "\n"


def _entries(text: str) -> Iterator[_Entry | None]:
    """None is a place to pause at."""
    entry, last = _Entry(), ""
    for part in _PART.finditer(text):
        key = part["key"] or ""
        if last.startswith("msgstr") and not key.startswith("msgstr[") and not part["other"]:
            yield entry
            entry, last = _Entry(), ""
        expected = _FOLLOWS.get(last) or (f"msgstr[{len(entry.fields.keys() - _SOURCES)}]",)
        if part["comment"] and not last:
            entry.flags += part["comment"] * part["comment"].startswith("#,")
        elif key in expected and last != "msgstr":
            entry.fields[last := key] = part.span("strings")
        elif last or part["end"] is None:
            fault = f"expected {' or '.join(expected)}, and a string between double quotes"
            raise malformed("PO", line_at(text, part.end() - len(part[0].lstrip())), fault)
        yield None


class _Header:
    """A template's header has blanks, and the outputs are no good until those are filled in."""

    def __init__(self, file: Traced, language: str) -> None:
        self.text: Traced | None = None
        self._file, self._language, self._plurals = file, language, ""

    def singular_forms(self, entry: Span) -> list[bool | None]:
        """For each plural form, whether it is for one thing. None if for 21 things as well."""
        if self.text is None:
            return []
        if not (rule := _PLURALS.search(self.text.text)):
            self._plurals = self._usual_plurals(line_at(self._file.text, entry[0]))
            rule = _PLURALS.search(self._plurals)
        assert rule
        try:
            form = gettext.c2py(rule[2].strip())
            counts = [form(n) for n in range(2, 200)]
            one = form(1)
        except (ValueError, ArithmeticError):
            line = line_at(self._file.text, self.text.locate(*rule.span())[0])
            raise malformed("PO", line, "Plural-Forms cannot be read") from None
        forms = range(int(rule[1]))
        return [x == one and len(forms) > 1 and (None if x in counts else True) for x in forms]

    def rewrites(self) -> Iterator[Rewrite]:
        if not (text := self.text):
            return
        found = re.search(r"charset=([\w.:-]+)", text.text)
        if found and found[1].upper() not in ("UTF-8", "UTF8"):
            yield Rewrite(text.locate(*found.span(1)), ["UTF-8"])
        if (found := re.search(r"^Language: ?()$", text.text, re.MULTILINE)) and self._language:
            yield Rewrite(text.locate(*found.span(1)), [short_code(self._language)])
        if self._plurals:
            found = re.search(r"^Plural-Forms:.*", text.text, re.MULTILINE)
            line = f"Plural-Forms: {self._plurals}"
            if found:
                yield Rewrite(text.locate(*found.span()), [line])
            else:
                line = "\\n" * (text.text[-1] != "\n") + f'"{_line_end(self._file.text)}"{line}\\n'
                yield Rewrite((text.span[1],) * 2, [line])

    def _usual_plurals(self, line: int) -> str:
        assert self.text is not None
        named = re.search(r"^Language: *([\w-]+)", self.text.text, re.MULTILINE)
        try:
            rule = get_plural(short_code(self._language or (named[1] if named else "")) or "?")
        except (ValueError, UnknownLocaleError):
            raise InputError(
                "UNKNOWN_LANGUAGE",
                f"line {line} has plural forms, and their number for the output's language is not"
                " known; set target_language, or give the file's header a Plural-Forms",
            ) from None
        return str(rule.plural_forms)
