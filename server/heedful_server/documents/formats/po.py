"""gettext's catalogues. Each empty msgstr is filled in, and is fuzzy if it has a warning."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from heedful_model.tokenizer.codec import Span
from heedful_server.documents.dialects import braces, printf, variables
from heedful_server.documents.dialects.dialect import Dialect
from heedful_server.documents.formats import messages
from heedful_server.documents.formats.po_header import Header
from heedful_server.documents.languages import Languages
from heedful_server.documents.marks import decoded
from heedful_server.documents.segments import (
    Reading,
    Reread,
    Rewrite,
    Syntax,
    Written,
    line_at,
    malformed,
)
from heedful_server.documents.traced import Traced
from heedful_server.frontend.results import Finding
from heedful_server.review.evidence import quote

_STRING = re.compile(r'"((?:[^"\\\r\n]++|\\[^\r\n])*+)"')
_STRINGS = re.compile(rf"{_STRING.pattern}(?:\s*+{_STRING.pattern})*+")
_PART = re.compile(
    rf"\s*+(?:(?P<comment>#[^\r\n]*+)|(?P<end>\Z)"
    rf"|(?P<key>msgctxt|msgid_plural|msgid|msgstr(?:\[\d{{1,2}}\])?)\s*+"
    rf"(?P<strings>{_STRINGS.pattern})|(?P<other>.))"
)
_SOURCES = {"msgctxt", "msgid", "msgid_plural"}
_FOLLOWS = {"": ("msgctxt", "msgid"), "msgctxt": ("msgid",), "msgid": ("msgid_plural", "msgstr")}
_ESCAPE = re.compile(r"\\(?:[0-7]{1,3}|x[\da-fA-F]+|.)")
_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\r": "\r", '\\"': '"', "\\\\": "\\"}
_SPECIAL = re.compile(r'["\\]')
# GNOME and KDE show these two entries' translations as the names of the translators.
_CREDITS = re.compile(r"translator[-_]credits|(?:NAME|EMAIL) OF TRANSLATORS")

# By the flag, without its "-format". The placeholders of the others are among the usual ones.
_PRINTF = "c objc python javascript elisp librep go ruby sh-printf awk lua object-pascal d tcl perl"
_DIALECTS: dict[str, tuple[Dialect, ...]] = {
    **dict.fromkeys(
        [*_PRINTF.split(), "php", "gfc-internal", "modula2", "ocaml"], (printf.STRICT,)
    ),
    **dict.fromkeys(["python-brace", "csharp", "c++", "rust"], (braces.DOUBLED,)),
    **dict.fromkeys(["lisp", "scheme"], (variables.LISP,)),
    **dict.fromkeys(["smalltalk", "ycp"], (printf.NUMBERED,)),
    "java": (braces.JAVA,),
    "java-printf": (printf.JAVA, printf.STRICT),
    "gcc-internal": (printf.GCC, printf.STRICT),
    "boost": (printf.BOOST, printf.STRICT),
}


@dataclass
class _Entry:
    """Its places are in the file's own text."""

    flags: list[str] = field(default_factory=list)
    flags_at: int | None = None  # after the first "#,"
    start: int | None = None  # of the line that a comment of flags would go before
    fields: dict[str, Span] = field(default_factory=dict)  # from the first quote to the last


def read(file: Traced, languages: Languages) -> Reading:
    header, forms = None, list[bool | None]()
    for entry in _entries(file.text):
        yield None
        if not entry:
            continue
        texts = {key: _text(file[slice(*span)]) for key, span in entry.fields.items()}
        if not texts["msgid"] and "msgctxt" not in texts:
            header = Header(file, texts["msgstr"], languages) if texts.get("msgstr") else None
            continue
        if "msgid_plural" in texts and header:
            forms = forms or header.singular_forms(file.locate(*entry.fields["msgid_plural"]))
        if not any(_CREDITS.fullmatch(texts[key].text) for key in _SOURCES & texts.keys()):
            yield from _entry(file, entry, texts, forms)
    yield from header.rewrites(_line_end(file)) if header else ()


def _entry(
    file: Traced, entry: _Entry, texts: dict[str, Traced], forms: list[bool | None]
) -> Reading:
    is_new = not any(text for key, text in texts.items() if key not in _SOURCES)
    if "fuzzy" in entry.flags and not is_new:
        message = f"the fuzzy translation of {quote(texts['msgid'].text)} was left as it is"
        yield Finding("kept", message, file.locate(*entry.fields["msgid"]))
    wanted = {"msgstr": "msgid"}
    if "msgid_plural" in texts:
        has_number = bool(re.search("[%{]", texts["msgid"].text))
        count = len(forms) if is_new and forms else len(texts.keys() - _SOURCES)
        is_singular = [x or (x is None and has_number) for x in forms] or [True]
        wanted = {
            f"msgstr[{i}]": "msgid" if is_singular[i : i + 1] == [True] else "msgid_plural"
            for i in range(count)
        }
    if not (wanted := {key: source for key, source in wanted.items() if not texts.get(key)}):
        return
    kinds = [flag.removesuffix("-format") for flag in entry.flags if flag.endswith("-format")]
    known = (some for kind, some in _DIALECTS.items() if {kind, f"possible-{kind}"} & {*kinds})
    dialects = tuple(dict.fromkeys(dialect for some in known for dialect in some))
    syntax = Syntax(_escaped, _reread, dialects)
    for key in sorted(set(wanted.values())):
        yield from messages.segments(texts[key], syntax, is_known=bool(kinds), mnemonics="&_")
    yield partial(_fill, file, entry, wanted, is_new)


def _fill(
    file: Traced, entry: _Entry, wanted: dict[str, str], is_new: bool, written: Written
) -> Iterator[Rewrite]:
    """`wanted` has the key of the source for each translation."""
    places = {key: file.locate(*span) for key, span in entry.fields.items()}
    if is_new:  # A template has two forms, and the language may have more or fewer.
        blanks = [place for key, place in places.items() if key not in _SOURCES]
        pieces: list[str | Span] = []
        for key, source in wanted.items():
            pieces += [f"{_line_end(file)}{key} "] * bool(pieces) + [places[source]]
        yield Rewrite((blanks[0][0], blanks[-1][1]), pieces)
    else:
        yield from (Rewrite(places[key], [places[source]]) for key, source in wanted.items())
    if "fuzzy" not in entry.flags and any(written.has_warning(places[x]) for x in wanted.values()):
        at = entry.flags_at or entry.start or 0
        flag = " fuzzy," if entry.flags_at else f"#, fuzzy{_line_end(file)}"
        yield Rewrite(file.locate(at, at), [flag])


def _text(strings: Traced) -> Traced:
    parts = Traced.join(strings[slice(*x.span(1))] for x in _STRING.finditer(strings.text))
    return parts.sub(_ESCAPE, lambda x: decoded(_ESCAPES.get(x[0], "")))


def _escaped(text: Traced) -> Traced:
    return text.sub(_SPECIAL, lambda x: "\\" + x[0])


def _reread(text: str) -> Reread:
    return Reread(_text(Traced.of(f'"{text}"')).text, errors=not _STRINGS.fullmatch(f'"{text}"'))


def _line_end(file: Traced) -> str:
    return "\r\n" if "\r\n" in file.text[:4096] else "\n"


def _entries(text: str) -> Iterator[_Entry | None]:
    """None is a place to pause at."""
    entry, last = _Entry(), ""
    for part in _PART.finditer(text):
        key, comment = part["key"] or "", part["comment"] or ""
        if last.startswith("msgstr") and not key.startswith("msgstr[") and not part["other"]:
            yield entry
            entry, last = _Entry(), ""
        expected = _FOLLOWS.get(last) or (f"msgstr[{len(entry.fields.keys() - _SOURCES)}]",)
        if entry.start is None and (key or comment.startswith("#|")):
            entry.start = part.start("key" if key else "comment")
        if comment.startswith("#~") and not last:  # The comments so far were an obsolete entry's.
            entry = _Entry()
        elif comment.startswith("#,") and not last:
            entry.flags += re.findall(r"[^,\s]+", comment[2:])
            entry.flags_at = entry.flags_at or part.start("comment") + 2
        elif key in expected and last != "msgstr":
            entry.fields[last := key] = part.span("strings")
        elif last or not (comment or part["end"] is not None):
            fault = f"expected {' or '.join(expected)}, and a string between double quotes"
            raise malformed("PO", line_at(text, part.end() - len(part[0].lstrip())), fault)
        yield None
