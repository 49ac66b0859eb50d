"""Marks what must come through a translation unchanged: placeholders, addresses and symbols."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from functools import lru_cache

import regex

from heedful.v1 import inference_pb2 as pb
from heedful_model.tokenizer import Tokenizer
from heedful_server.documents.formats.elements import BLOCKS, VOID
from heedful_server.documents.segments import (
    CLOSE,
    FOREIGN,
    GAP,
    KEPT,
    OPEN,
    ORDERED,
    POINT,
    SEEN,
    UNSEEN,
    Steps,
)
from heedful_server.documents.traced import Edit, Traced
from heedful_server.review.evidence import Finding, quote

_WINDOW = 4096  # characters that are searched at a time; also the longest match that is sure

_TAGS = OPEN + CLOSE + GAP  # No match may hold one of a format's.
_PART = rf"[^\s<>\"`“”„«»{UNSEEN}\u3000-\u303f\uff00-\uffef]"
_LAST = rf"(?:(?![.,;:!?'’()\[\]*]){_PART}|\({_PART}*?\))"  # not the sentence's own punctuation
_NAME = r"[\w.+~@%*$-]"
_CONVERSION = r"[-+0#']*+(?:\d++|\*)?(?:\.(?:\d++|\*))?(?:<PRI\w+>|(?:hh?|ll?|[Lqjzt])?[a-zA-Z@])"
_PROTECTED = regex.compile(
    rf"""
    (?<instruction> >>\w++<< )
    | (?<tag> <(?<closes>/)?(?<name>[A-Za-z][\w:.-]*+|\d++)
        (?:\s++[\w:@.-]++(?:=(?:"[^"{_TAGS}]*+"|'[^'{_TAGS}]*+'|[^\s>{_TAGS}]++))?)*+\s*+/?> )
    # A template's logic, and what divides a menu or the forms of a message.
    | (?<gap> \{{%[^{_TAGS}]*?%\}} | \{{\{{\s*+(?:[#/^]|else\b)[^{{}}{_TAGS}]*+\}}\}}
        | <%(?!=)[^{_TAGS}]*?%> | (?<=\s)[|·•](?=\s) )
    | (?<colour> \x1b\[[\d;]*+[A-Za-z] )
    | (?<ordered> \{{(?:[:!][^{{}}\s{_TAGS}]*+)?\}} )
    | [$#%@]?(?<braces>\{{(?:[^{{}}{_TAGS}]++|(?&braces))*+\}})
    | <%=[^{_TAGS}]*?%> | \[\[[^\[\]{_TAGS}]++\]\] | `[^`'{_TAGS}]++`
    | \$t?\([^()\s{_TAGS}]++\) | \$[A-Za-z_]\w*+\$? | \$\d(?![.,]?\d|\w|\s[bm]illion)
    | %% | %[A-Z_][A-Z_\d]++% | %(?:\(\w++\)|\d++\$){_CONVERSION} | %<\w++>[a-z]
    | (?<ordered> (?!(?<=\d)%-?[a-z]{{2}})%{_CONVERSION} ) | %L?\d++
    | &(?:[A-Za-z]\w*+|\#\w++); | \\[nrt](?![a-z]) | (?<![\w:]):[a-z][a-z\d_+-]*+:?(?!\w)
    | (?<![\w.+/\\-])(?:
        (?:[A-Za-z][A-Za-z\d+.-]*+://|(?:mailto|tel|urn|doi):|www\.)(?:{_PART}*{_LAST})
        | [\w.+%'-]++@[\w-]++(?:\.[\w-]++)*+(?::{_PART}*{_LAST})?
        | (?:[A-Za-z]:|\\|\.\.?|\w++)\\(?:{_NAME}++(?:\ [A-Z(]{_PART}*?)*\\)*+(?:{_PART}*{_LAST})?
        | (?:~|\.\.?)?/[\w.$~{{](?:{_PART}*{_LAST})?
        | (?:{_NAME}++/)++(?:{_NAME}*\.[A-Za-z]\w*+|(?<=[a-z]/)(?=[\s,.]|$))
        | (?:[a-z_][\w.-]*+/){{2,}}+[\w-]++
        # A host, a file or a dotted name. One letter before the dot is an abbreviation.
        | (?:[\w*-]{{2,}}+|\*)?(?:\.[A-Za-z_\d][\w-]*+(?=\.\w))*+\.[a-z_][\w-]*+
            (?:\(\)|(?::\d++)?(?:[/?](?:{_PART}*{_LAST}))?)
        | \d++(?:\.\d++){{3}}(?::\d++)? | localhost:\d++(?:/{_PART}*{_LAST})?
        | (?<!-)--?[A-Za-z][\w-]*+(?:={_PART}*{_LAST})? | [@#][^\W\d][\w-]*+
        | \w++(?:::\w++)++(?:\(\))? | \w++\(\) | _*+[^\W_]++(?:_++[^\W_]++)++_*+ | __\w+__
    )
    """,
    regex.VERBOSE,
)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{Nd}}]--[{_UNSPACED}]]"
_UNUSUAL = regex.compile(
    rf"""
    (?<instruction> >>\w++<< )
    | (?<emoji> (?:(?=\p{{Extended_Pictographic}}|\p{{Regional_Indicator}}|.\ufe0f?\u20e3)\X)++ )
    | (?<!{_LETTER})[A-Za-z]*+(?![\x00-\x7f])(?<word>{_LETTER}++)
    | (?![\sA-Za-z0-9.,\p{{Cf}}{UNSEEN}{SEEN}])\X
    """,
    regex.VERBOSE | regex.V1,
)
_LATIN = regex.compile(r"[\p{Latin}\p{M}\d]+")
# Marks with nothing to translate between them are one, and take in a unit or an ending: m², %dth.
_STUCK = r"(?:\d*+(?:[A-Za-z]{1,2}+(?![A-Za-z]))?+)"
_CLUSTER = regex.compile(
    rf"(?:(?<![^\W_])(?:\d++|[A-Za-z]{{1,2}}+))?[{SEEN}]{_STUCK}"
    rf"(?:(?:[-/:.=_@|+*]{{0,3}}+[{SEEN}]|(?<={FOREIGN})[,\s]++{FOREIGN}){_STUCK})*+"
)


def protect(prose: Traced, tokenizer: Tokenizer, terms: Container[str]) -> Steps[Traced]:
    """`terms` are left for a glossary."""
    pairs = _Pairs(is_allowed=OPEN not in prose.text and CLOSE not in prose.text)

    def protected(found: regex.Match[str], index: int) -> str:
        if found["instruction"] or found[0] in terms:
            return found[0]
        if found["tag"]:
            return pairs.mark(found, index)
        if found["colour"]:
            return POINT
        return GAP if found["gap"] else ORDERED if found["ordered"] else KEPT

    def unusual(found: regex.Match[str], _: int) -> str:
        text, (start, end) = found.string, found.span()
        if found["emoji"]:
            return (
                KEPT
                if text[start - 1 : start].isalpha() and text[end : end + 1].isalpha()
                else POINT
            )
        if found["instruction"] or found[0] in terms or not _is_lacking(tokenizer, found[0]):
            return found[0]
        return FOREIGN if any(map(str.isalpha, found[0])) else KEPT

    def cluster(found: regex.Match[str], _: int) -> str:
        return ORDERED if ORDERED in found[0] else FOREIGN if FOREIGN in found[0] else KEPT

    edits = yield from _search(prose.text, _PROTECTED, protected)
    for index in pairs.opened:
        edits[index] = (*edits[index][:2], OPEN)
    prose = yield from _edit(prose, edits)
    prose = yield from _edit(prose, (yield from _search(prose.text, _UNUSUAL, unusual)))
    return (yield from _edit(prose, (yield from _search(prose.text, _CLUSTER, cluster))))


def foreign_words(marked: Traced, file: str) -> Iterator[Finding]:
    for found in re.finditer(FOREIGN, marked.text):
        span = marked.locate(*found.span())
        message = f"the model's vocabulary lacks {quote(file[slice(*span)])}, which was copied"
        yield Finding(pb.WARNING_KIND_UNKNOWN_SOURCE, message, span)


class _Pairs:
    """Tags in a text that is not markup. Those with no partner are kept, as <file> must be."""

    def __init__(self, is_allowed: bool) -> None:
        self.opened: list[int] = []
        self._is_allowed = is_allowed
        self._stack: list[tuple[str, int]] = []
        self._counts = defaultdict[str, int](int)

    def mark(self, tag: regex.Match[str], index: int) -> str:
        name = tag["name"].lower()
        is_html = (
            tag["closes"]
            or "=" in tag[0]
            or f"</{name}>" in tag.string[tag.end() : tag.end() + _WINDOW]
        )
        if name in ("br", "hr", "p", "li") or (name in BLOCKS and is_html):
            return GAP
        if not self._is_allowed or tag[0].endswith("/>"):
            return POINT if name in VOID else KEPT
        if not tag["closes"]:
            self._stack.append((name, index))
            self._counts[name] += 1
            return POINT if "=" in tag[0] else KEPT
        while self._counts[name]:
            other, opening = self._stack.pop()
            self._counts[other] -= 1
            if other == name:
                self.opened.append(opening)
                return CLOSE
        return POINT


@lru_cache(maxsize=65536)
def _is_lacking(tokenizer: Tokenizer, text: str) -> bool:
    """Whether the model could not carry this word or symbol over."""

    def is_unknown(text: str) -> bool:
        return bool(tokenizer.encode_source(text).unknown_spans)

    if _LATIN.fullmatch(text):  # An ordinary word is better translated, even with a letter lost.
        return not text.islower() and is_unknown(text)
    if text.islower():  # T5 has some small Cyrillic letters, but no capital and no word.
        return is_unknown(text) or all(map(is_unknown, text[:8].upper()))
    if (category := unicodedata.category(text[0]))[0] == "S" or category == "No":
        runs = tokenizer.word_runs(text)  # Normalising would turn x² into x2.
        return not runs or tokenizer.decode(runs[0]).strip() != text
    return is_unknown(text)


def _search(
    text: str, pattern: regex.Pattern[str], mark: Callable[[regex.Match[str], int], str]
) -> Steps[list[Edit]]:
    edits: list[Edit] = []
    at = 0
    while at < len(text):
        found = pattern.search(text, at, at + 2 * _WINDOW, concurrent=True)
        if found and found.start() <= at + _WINDOW:
            edits.append((*found.span(), mark(found, len(edits))))
            at = found.end()
        else:
            at += _WINDOW
        yield
    return edits


def _edit(prose: Traced, edits: list[Edit]) -> Steps[Traced]:
    if len(edits) < _WINDOW:
        return prose.edited(edits)
    parts, at = [], 0
    for first in range(0, len(edits), 256):
        some = edits[first : first + 256]
        parts.append(prose[at : some[-1][1]].edited((a - at, b - at, x) for a, b, x in some))
        at = some[-1][1]
        yield
    return Traced.join([*parts, prose[at:]])
