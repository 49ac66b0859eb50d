"""Numbers that were changed, lost or invented, however each language writes them."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.results import Finding
from heedful_server.review.evidence import Evidence

_SPACE = " \u00a0\u2009\u202f'’"  # between thousands
_FIGURE = re.compile(rf"\d{{1,3}}(?:[{_SPACE}]\d{{3}}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,:/٫٬]\d+)*")
_MINUS = re.compile(r"(?<![^\s(])(?<!\d\s)[-−–]")  # and no hyphen or range
_GROUPED = re.compile(r"[1-9]\d{0,2}(\D)(?:\d{2,3}\1)*\d{3}")  # India groups by two as well
_DECIMAL = re.compile(r"(.+)[.,٫](\d+)")
_COMPOUND = re.compile(r".*[:/].*|\d+(?:\.\d+){2,}")  # a time, a date, a fraction or a version
_CLOCK = re.compile(r"\d\s?(?:[ap]\.?m\b|o['’]clock|uhr\b|h(?:eures?)?(?![^\W\d]))|\d:\d\d", re.I)
_ORDINAL = re.compile(r"\d\d?(?:st|nd|rd|th|er|re|e|º|ª)\b")
_SCALES = {
    re.compile(rf"\s?(?:{words})", re.IGNORECASE): 10**power
    for words, power in [
        (r"k\b|thousand|tausend|mille\b|mii\b|mil\b|千", 3),
        ("[万萬만]", 4),
        (r"mn?\b|mio\b|mill?i[oó]|millón|millones", 6),
        ("[亿億억]", 8),
        (r"bn\b|mrd\b|billion|mill?iard", 9),
    ]
}
# In nats, for a word's first token. The model reads "drei" for 3 at about 2, and "vier" at 8.
_LIKELY, _LIKELY_IF_LONG = 6.5, 11
_FIRM_LINK = 0.5


class _Figure(NamedTuple):
    span: Span
    readings: frozenset[object]  # 1,500 may be a whole number or a decimal one
    digits: str
    parts: tuple["_Figure", ...] = ()
    is_part: bool = False
    may_be_month: bool = False
    is_scaled: bool = False  # by a word such as million


def changed_numbers(evidence: Evidence, *, is_whole: bool) -> Iterator[Finding]:
    """`is_whole` says that the output must have all of the source's numbers."""
    source, target = evidence.source, evidence.target
    if not (_FIGURE.search(source.text, *source.extent) or _FIGURE.search(target.text)):
        return
    has_clock = any(_CLOCK.search(side.text, *side.extent) for side in (source, target))
    lost, new = (_figures(side.text, side.extent, has_clock) for side in (source, target))
    lost, new = _unmatched(lost, new)
    lost = [x for x in lost if is_whole and not _is_spelled(evidence, x)]
    for figure in (x for x in new if not was_spelled(evidence, x.span)):
        origins = [link.source for link in evidence.links if _touch(link.target, figure.span)]
        linked = [x for x in lost if any(_touch(x.span, span) for span in origins)]
        written, original = target.quote(figure.span), next(iter(linked or lost), None)
        message = f"the number {written} is not in the source"
        if original:
            lost.remove(original)
            message = f"the number {source.quote(original.span)} became {written}"
        yield Finding("number", message, original and original.span, figure.span)
    for figure in lost:
        message = f"the number {source.quote(figure.span)} is not in the output"
        yield Finding("number", message, source=figure.span)


def miscopied(source: str, target: str) -> tuple[list[Span], list[Span]]:
    """The figures that only the source has, and those that only the target has.

    It is stricter than `changed_numbers`: each figure must occur as often, and with all its digits.
    """
    has_clock = any(map(_CLOCK.search, (source, target)))
    lost, new = (_figures(text, (0, len(text)), has_clock) for text in (source, target))
    for is_same in (_is_copy, _is_restated):
        lost, new = _pair_off(lost, new, is_same)
    old_parts, new_parts = ([y for x in side for y in x.parts or [x]] for side in (lost, new))
    old_parts, new_parts = _pair_off(old_parts, new_parts, _has_same_part)

    def wholes(figures: list[_Figure], parts: list[_Figure]) -> list[Span]:
        return [x.span for x in figures if any(_touch(x.span, part.span) for part in parts)]

    return wholes(lost, old_parts), wholes(new, new_parts)


def is_spelled_ordinal(evidence: Evidence, span: Span) -> bool:
    """Whether a figure of the source is one such as 2nd, which became a word."""
    is_ordinal = _ORDINAL.match(evidence.source.text, span[0])
    return bool(is_ordinal) and _is_spelled(evidence, _Figure(span, frozenset(), ""))


def _pair_off(
    old: list[_Figure], new: list[_Figure], is_same: Callable[[_Figure, _Figure], bool]
) -> tuple[list[_Figure], list[_Figure]]:
    """Those of each list that are left without a partner."""
    lost, new = [], new.copy()
    for figure in old:
        if partner := next((x for x in new if is_same(figure, x)), None):
            new.remove(partner)
        else:
            lost.append(figure)
    return lost, new


def _is_copy(a: _Figure, b: _Figure) -> bool:
    return a.digits == b.digits and not a.readings.isdisjoint(b.readings)


def _is_restated(a: _Figure, b: _Figure) -> bool:
    """As 7 p.m. is by 19 Uhr, or 2 million by 2,000,000. Only dropping zeros is not that."""
    shared = a.readings & b.readings
    return bool(shared) and (a.is_scaled or b.is_scaled or any(type(x) is tuple for x in shared))


def _has_same_part(a: _Figure, b: _Figure) -> bool:
    """A day, a month or an hour may gain or lose its zero."""
    is_short = len(a.digits) <= 2 >= len(b.digits) and (a.is_part or b.is_part)
    return _is_copy(a, b) or (is_short and not a.readings.isdisjoint(b.readings))


def _figures(whole: str, extent: Span, has_clock: bool) -> list[_Figure]:
    figures: list[_Figure] = []
    for found in _FIGURE.finditer(whole, *extent):
        text = "".join(str(unicodedata.decimal(x, x)) for x in found[0])
        is_time = has_clock and re.fullmatch(r"\d\d?[.:][0-5]\d", text)
        parts = []
        if is_time or " " in text or _COMPOUND.fullmatch(text):
            for part in re.finditer(r"\d+", text):
                span = found.start() + part.start(), found.start() + part.end()
                if not (is_time and part[0] == "00"):  # 7:00 is 7
                    readings = _readings(part[0], "", has_clock)
                    is_month = not is_time and len(part[0]) <= 2 and int(part[0]) <= 12
                    parts.append(
                        _Figure(span, readings, part[0], is_part=True, may_be_month=is_month)
                    )
        after, digits = whole[found.end() : found.end() + 12], re.sub(r"\D", "", text)
        is_scaled = any(scale.match(after) for scale in _SCALES)
        readings = _readings(text, after, has_clock)
        figure = _Figure(found.span(), readings, digits, tuple(parts), is_scaled=is_scaled)
        if found.start() and _MINUS.match(whole, found.start() - 1):
            negative = frozenset(("minus", reading) for reading in figure.readings)
            figure = _Figure((found.start() - 1, found.end()), negative, digits)
        figures.append(figure)
    return figures


def _readings(text: str, after: str, has_clock: bool) -> frozenset[object]:
    values, readings = list(_values(text)), set[object]([text])
    # Three decimals could be a group, so 1.500 is not taken for 1.5.
    readings.update(values[:1] if _GROUPED.fullmatch(text) else values)
    for scale, factor in _SCALES.items():
        if scale.match(after):
            readings.update(value * factor for value in values)
    if has_clock and len(text) <= 2 and int(text) <= 24:
        readings.add(("hour", int(text) % 12))
    if re.fullmatch(r"(19|20)?\d0", text) and after.lstrip("'’-")[:1].isalpha():
        readings.add(("decade", text[-2:]))
    return frozenset(readings)


def _values(text: str) -> Iterator[Decimal]:
    if text.isdigit() or _GROUPED.fullmatch(text):
        yield Decimal(re.sub(r"\D", "", text))
    if found := _DECIMAL.fullmatch(text):
        whole, mark = found[1], text[found.end(1)]
        if mark not in whole and (whole.isdigit() or _GROUPED.fullmatch(whole)):
            yield Decimal(re.sub(r"\D", "", whole) + "." + found[2])


def _unmatched(old: list[_Figure], new: list[_Figure]) -> tuple[list[_Figure], list[_Figure]]:
    """A figure may be written more or less often than before."""

    def missing(figures: list[_Figure], others: list[_Figure]) -> list[_Figure]:
        known = set[object]().union(*(x.readings for one in others for x in (one, *one.parts)))
        found = []
        for figure in (x for x in figures if x.readings.isdisjoint(known)):
            parts = [x for x in figure.parts or [figure] if x.readings.isdisjoint(known)]
            found += parts if all(x.may_be_month for x in parts) else [figure]
        return found

    return missing(old, new), missing(new, old)


def _is_spelled(evidence: Evidence, figure: _Figure) -> bool:
    """Whether a figure of the source became a word that the model finds likely for it."""
    for link in evidence.links:
        word = evidence.target.text[slice(*link.target)]
        is_firm = link.weight > _FIRM_LINK or figure.may_be_month
        if _touch(link.source, figure.span) and is_firm and _is_word(word):
            surprise = evidence.surprise_at(link.target)
            if surprise and surprise[0] < (_LIKELY_IF_LONG if len(word) > 12 else _LIKELY):
                return True
    return False


def was_spelled(evidence: Evidence, span: Span) -> bool:
    """Whether a figure of the output is likely for the word that it came from."""
    links = [x for x in evidence.links if _touch(x.target, span) and x.weight > _FIRM_LINK]
    words = [evidence.source.text[slice(*link.source)] for link in links]
    tokens = zip(evidence.token_spans, evidence.surprise, strict=True)
    surprise = sum(nats for at, nats in tokens if at and _touch(at, span))
    return any(map(_is_word, words)) and surprise < _LIKELY


def _is_word(text: str) -> bool:
    return text[:1].isalpha() and not any(map(str.isdigit, text))


def _touch(a: Span, b: Span) -> bool:
    return a[0] < b[1] and b[0] < a[1]
