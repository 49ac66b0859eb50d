"""Numbers that were changed, lost or invented, however each language writes them."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from heedful.v1 import inference_pb2 as pb
from heedful_model.tokenizer.codec import Span
from heedful_server.review.evidence import Evidence, Finding, Side

_SPACE = " \u00a0\u2009\u202f'’"  # between thousands
_FIGURE = re.compile(rf"\d{{1,3}}(?:[{_SPACE}]\d{{3}}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,:/٫٬]\d+)*")
_MINUS = re.compile(r"(?<![^\s(])(?<!\d\s)[-−–]")  # and no hyphen or range
_GROUPED = re.compile(r"[1-9]\d{0,2}(\D)(?:\d{2,3}\1)*\d{3}")  # India groups by two as well
_DECIMAL = re.compile(r"(.+)[.,٫](\d+)")
_COMPOUND = re.compile(r".*[:/].*|\d+(?:\.\d+){2,}")  # a time, a date, a fraction or a version
_CLOCK = re.compile(r"\d\s?(?:[ap]\.?m\b|o['’]clock|uhr\b|h(?:eures?)?(?![^\W\d]))|\d:\d\d", re.I)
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
    parts: tuple["_Figure", ...] = ()
    may_be_month: bool = False


def changed_numbers(evidence: Evidence) -> Iterator[Finding]:
    source, target = evidence.source, evidence.target
    if not (_FIGURE.search(source.text, *source.extent) or _FIGURE.search(target.text)):
        return
    has_clock = any(_CLOCK.search(side.text, *side.extent) for side in (source, target))
    lost, new = _figures(source, has_clock), _figures(target, has_clock)
    is_whole = evidence.task == pb.TASK_TRANSLATE
    lost, new = _unmatched(lost, new)
    lost = [x for x in lost if is_whole and not (evidence.is_cut or _is_spelled(evidence, x))]
    for figure in (x for x in new if not _was_spelled(evidence, x.span)):
        origins = [link.source for link in evidence.links if _touch(link.target, figure.span)]
        linked = [x for x in lost if any(_touch(x.span, span) for span in origins)]
        written, original = target.quote(figure.span), next(iter(linked or lost), None)
        message = f"the number {written} is not in the source"
        if original:
            lost.remove(original)
            message = f"the number {source.quote(original.span)} became {written}"
        yield Finding(pb.WARNING_KIND_NUMBER, message, original and original.span, figure.span)
    for figure in lost:
        message = f"the number {source.quote(figure.span)} is not in the output"
        yield Finding(pb.WARNING_KIND_NUMBER, message, source=figure.span)


def _figures(side: Side, has_clock: bool) -> list[_Figure]:
    figures: list[_Figure] = []
    for found in _FIGURE.finditer(side.text, *side.extent):
        text = "".join(str(unicodedata.decimal(x, x)) for x in found[0])
        is_time = has_clock and re.fullmatch(r"\d\d?[.:][0-5]\d", text)
        is_day = re.fullmatch(r"\d\d?\.\d\d?", text) and side.text.startswith(".", found.end())
        parts = []
        if is_time or is_day or " " in text or _COMPOUND.fullmatch(text):
            for part in re.finditer(r"\d+", text):
                span = found.start() + part.start(), found.start() + part.end()
                if not (is_time and part[0] == "00"):  # 7:00 is 7
                    parts.append(
                        _Figure(
                            span,
                            _readings(part[0], "", has_clock),
                            (),
                            not is_time and len(part[0]) <= 2 and int(part[0]) <= 12,
                        )
                    )
        after = side.text[found.end() : found.end() + 12]
        figure = _Figure(found.span(), _readings(text, after, has_clock), tuple(parts))
        if found.start() and _MINUS.match(side.text, found.start() - 1):
            negative = frozenset(("minus", reading) for reading in figure.readings)
            figure = _Figure((found.start() - 1, found.end()), negative)
        figures.append(figure)
    return figures


def _readings(text: str, after: str, has_clock: bool) -> frozenset[object]:
    values, readings = list(_values(text)), set[object]([text])
    # Three decimals could be a group, so 1.500 is not taken for 1.5.
    readings.update(values[:1] if _GROUPED.fullmatch(text) else values)
    if _GROUPED.fullmatch(text):
        readings.add(re.sub(r"\D", ".", text))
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


def _was_spelled(evidence: Evidence, span: Span) -> bool:
    """Whether a figure of the output is likely for the word that it came from."""
    links = [x for x in evidence.links if _touch(x.target, span) and x.weight > _FIRM_LINK]
    words = [evidence.source.text[slice(*link.source)] for link in links]
    return any(map(_is_word, words)) and sum(evidence.surprise_at(span)) < _LIKELY


def _is_word(text: str) -> bool:
    return text[:1].isalpha() and not any(map(str.isdigit, text))


def _touch(a: Span, b: Span) -> bool:
    return a[0] < b[1] and b[0] < a[1]
