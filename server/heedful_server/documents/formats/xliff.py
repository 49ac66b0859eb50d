"""XLIFF 1.2 and 2.x. Each empty target is filled in, and its state says whether to review it."""

import html
import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

from heedful_server.documents.formats import messages, tags, xml_tokens
from heedful_server.documents.formats.xml_tokens import Element, Token
from heedful_server.documents.languages import Languages
from heedful_server.documents.marks import (
    CLOSE,
    GAP,
    KEPT,
    OPEN,
    POINT,
    Tag,
    mark_at,
    partners,
)
from heedful_server.documents.segments import (
    Reading,
    Reread,
    Rewrite,
    Written,
    line_of,
    malformed,
)
from heedful_server.documents.traced import Traced
from heedful_server.frontend.results import Finding

_UNITS = "trans-unit", "segment"  # in 1.2, and in 2.x
# By element: its attributes for the source language and the target language.
_LANGUAGES = {"file": ("source-language", "target-language"), "xliff": ("srcLang", "trgLang")}
_UNFINISHED = "new", "needs-translation", "initial"
_SPANNING = "g", "pc", "mrk"
_OPENING, _CLOSING = ("bpt", "bx", "sc", "sm"), ("ept", "ex", "ec", "em")
_CODE = re.compile(r"<(?:\w+:)?(?:bpt|bx|sc|sm|ept|ex|ec|em)\b[^>]*>")
# A tool may give each half of a pair a code of its own, as Angular does.
_HALF = re.compile(r"(?:START|(CLOSE))_(\w+?)(?:_\d+)?|<(/)?([A-Za-z][\w-]*+)[^<>]*(?<!/)>")
_LINE_BREAK = re.compile(r"lb|x-br|xlf:lb|LINE_BREAK\w*|<br\s*/?>|\\n")
_INDENT = re.compile(r"(?:(?:\r\n?|\n)[ \t]*)?\Z")
_ALONE = Tag("", False)


class _Part(NamedTuple):
    """Some of a source: a text, or the mark for a code."""

    text: Traced
    tag: Tag = _ALONE  # by which it may pair with another code
    is_protected: bool = False  # and so is all up to its partner
    is_cdata: bool = False


def read(file: Traced, languages: Languages) -> Reading:
    if file.text.strip() and xml_tokens.root_name(file.text) != "xliff":
        raise malformed("XLIFF", 1, "the root element is not xliff")
    return xml_tokens.checked(file, _read(file, languages))


def _read(file: Traced, languages: Languages) -> Reading:
    tokens, translates, declares = xml_tokens.tokens(file), [True], "file"
    for token in tokens:
        yield None
        if token.kind == "end":
            translates.pop()
        elif token.kind == "start":
            values, name = tags.values(token.text), token.local_name
            is_wanted = values.get("translate", "yes" if translates[-1] else "no") != "no"
            if name == "xliff" and ("srclang" in values or values.get("version", "1") >= "2"):
                declares = "xliff"
            if name == declares:
                yield from _name_languages(file, token, languages)
            if name not in _UNITS:
                translates.append(is_wanted)
            elif (unit := (yield from xml_tokens.element(token, tokens))) and is_wanted:
                yield from _unit(file, unit, languages)


def _name_languages(file: Traced, token: Token, languages: Languages) -> Iterator[Rewrite]:
    values, names = tags.values(token.text), _LANGUAGES[token.local_name]
    for role, name in zip(("source", "target"), names, strict=True):
        if declared := values.get(name.lower()):
            languages.check(role, declared, line_of(file, token.place))
        elif role == "target" and languages.target:
            yield tags.set_attribute(token.text, name, languages.target)


def _unit(file: Traced, unit: Element, languages: Languages) -> Reading:
    # A source that has been cut into segments gives the target its own.
    sources, targets = (
        unit.elements("seg-source") or unit.elements("source"),
        unit.elements("target"),
    )
    if not (sources and sources[0].children):
        return
    source, target = sources[0], targets[0] if targets else None
    if target and (declared := target.values.get("xml:lang")):
        languages.check("target", declared, line_of(file, target.place))
    if target and not _is_empty(target):
        for blank in filter(_is_empty, target.elements("mrk")):
            message = "this segment was left empty, since the rest of its target is translated"
            yield Finding("kept", message, blank.place)
        if (unit if unit.name == "segment" else target).values.get("state") not in _UNFINISHED:
            return
        if file.at(target.content).text != file.at(source.content).text:  # A copy is only a blank.
            message = "the unit's target is marked as unfinished, and was left as it is"
            yield Finding("kept", message, target.place)
            return
    syntax = xml_tokens.SYNTAX._replace(reread=_reread)
    for is_cdata, run in groupby(_inline(source), key=lambda part: part.is_cdata):
        parts = list(run)
        for text in [part.text for part in parts] if is_cdata else [_paired(parts)]:
            own = xml_tokens.cdata_syntax(file) if is_cdata else syntax
            yield from messages.segments(text, own, mnemonics="&_")
    yield partial(_fill, file, unit, source, target)


def _is_empty(element: Element) -> bool:
    return all(
        (child.name == "mrk" and _is_empty(child))
        if isinstance(child, Element)
        else child.kind == "other" or not child.text.text.strip()
        for child in element.children
    )


def _inline(element: Element) -> Iterator[_Part]:
    for child in element.children:
        if isinstance(child, Token):
            yield _Part(child.prose, is_cdata=child.kind == "cdata")
            continue
        values = child.values
        is_protected = values.get("mtype") == "protected" or values.get("translate") == "no"
        if child.name in _SPANNING and not is_protected:
            is_segment = values.get("mtype") == "seg"
            yield _Part(mark_at(GAP if is_segment else OPEN, child.start.place), Tag(OPEN, False))
            yield from _inline(child)
            yield _Part(mark_at(GAP if is_segment else CLOSE, child.end.place), Tag(OPEN, True))
        else:
            mark, tag = _code(child)
            yield _Part(mark_at(mark, child.place), tag, is_protected=is_protected)


def _code(code: Element) -> tuple[str, Tag]:
    """Its mark, unless it finds a partner."""
    values = code.values
    if code.name in _OPENING + _CLOSING:
        return POINT, _half(code.name, values)
    own = "".join(x.text.text for x in code.children if isinstance(x, Token))
    hints = [values.get(x, "") for x in ("ctype", "subtype", "id", "equiv", "equiv-text", "disp")]
    hints = [html.unescape(hint).strip() for hint in (*hints, own)]
    if any(map(_LINE_BREAK.fullmatch, hints)):
        return GAP, _ALONE
    if half := next(filter(None, map(_HALF.fullmatch, hints)), None):
        return POINT, Tag(half[2] or half[4], bool(half[1] or half[3]))
    is_object = code.name in ("it", "cp") or "image" in (values.get("ctype"), values.get("type"))
    return POINT if is_object else KEPT, _ALONE


def _half(name: str, values: dict[str, str]) -> Tag:
    key = values.get("startref") or values.get("rid") or values.get("id", "")
    return Tag(f"#{key}", name in _CLOSING)


def _paired(parts: list[_Part]) -> Traced:
    texts = [part.text for part in parts]
    for first, last in partners(part.tag for part in parts):  # from the innermost
        opening, closing = parts[first].text.span, parts[last].text.span
        if parts[first].is_protected:
            texts[first:last] = [Traced.of("")] * (last - first)
            texts[last] = mark_at(KEPT, (opening[0], closing[1]))
        else:
            texts[first], texts[last] = mark_at(OPEN, opening), mark_at(CLOSE, closing)
    return Traced.join(texts)


def _reread(text: str) -> Reread:
    """Codes that overlap are no pair of marks, but each must still begin before it ends."""
    found, opened, errors = xml_tokens.reread(text), set[str](), 0
    for code in _CODE.findall(text):
        half = _half(xml_tokens.root_name(code), tags.values(Traced.of(code)))
        errors += half.closes and half.name not in opened
        opened.add(half.name)
    return found._replace(errors=found.errors + errors)


def _fill(
    file: Traced, unit: Element, source: Element, target: Element | None, written: Written
) -> Iterator[Rewrite]:
    needs_review, is_version_2 = written.has_warning(source.place), unit.name == "segment"
    state = "needs-review-translation" if needs_review else "translated"
    if is_version_2:  # It has no state for this, but leaves the finer ones to each tool.
        yield tags.set_attribute(unit.start.text, "state", "initial" if needs_review else state)
        if needs_review or "substate" in unit.values:
            finer = "needs-review" if needs_review else "machine-translated"
            yield tags.set_attribute(unit.start.text, "subState", f"heedful:{finer}")
    elif unit.values.get("approved") == "yes":
        yield tags.set_attribute(unit.start.text, "approved", "no")
    if not target:
        name = re.sub("[^:]+$", "target", source.start.name)
        extra = f' xml:space="{space}"' if (space := source.values.get("xml:space")) else ""
        extra += "" if is_version_2 else f' state="{state}"'
        indent = _INDENT.search(file.at((max(0, source.place[0] - 200), source.place[0])).text)
        opening = f"{indent[0] if indent else ''}<{name}{extra}>"
        yield Rewrite((source.place[1],) * 2, [opening, source.content, f"</{name}>"])
        return
    if not is_version_2:
        yield tags.set_attribute(target.start.text, "state", state)
    if target.end.text:
        yield Rewrite(target.content, [source.content])
    else:
        end = target.place[1]
        yield Rewrite((end - len("/>"), end), [">", source.content, f"</{target.start.name}>"])
