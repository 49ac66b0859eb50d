"""Languages as people name them, and the two that a run translates between."""

import re
from typing import Any, NamedTuple

from heedful.client import Client

# Each line has a language's two-letter code, and then its other codes and names.
_NAMES = """
    ar ara arb arabic
    bg bul bulgarian български
    ca cat catalan català
    cs ces czech čeština
    da dan danish dansk
    de deu ger german deutsch allemand alemán
    el ell greek ελληνικά
    en eng english englisch anglais inglés inglese
    es spa spanish español spanisch espagnol
    et est estonian eesti
    fa fas pes persian
    fi fin finnish suomi
    fr fra french français französisch francés
    he heb hebrew
    hi hin hindi
    hr hrv croatian hrvatski
    hu hun hungarian magyar
    it ita italian italiano italienisch italien
    ja jpn japanese 日本語
    ko kor korean 한국어
    lt lit lithuanian
    lv lav lvs latvian
    nb nob norwegian norsk
    nl nld dutch nederlands
    pl pol polish polski
    pt por portuguese português
    ro ron romanian română
    ru rus russian русский
    sk slk slovak
    sl slv slovenian
    sv swe swedish svenska
    th tha thai
    tr tur turkish türkçe
    uk ukr ukrainian українська
    vi vie vietnamese
    zh zho chinese 中文
"""
_CODES = {name: line.split()[0] for line in _NAMES.splitlines() for name in line.split()}
_TAG = re.compile(r"([a-z]{2,3})((?:[-_][a-z\d]{2,4})*)", re.IGNORECASE)
_ASKED = re.compile(r"(\w+) (?:to|into) (\w+)")  # as in "translate English to German: "


class Direction(NamedTuple):
    """Each is empty if it is not known."""

    source: str
    target: str


def language_named(name: str) -> str:
    """The tag for "German", "de" or "de-AT". Empty for a word such as "cat", and any other."""
    if tag := _TAG.fullmatch(name):
        is_code = tag[1].lower() in _CODES and (len(tag[1]) == 2 or len(tag[2]) > 4)
        if is_code or len(name) == 3:
            return name * is_code
    return _CODES.get(name.casefold(), "")


def is_same_language(one: str, other: str) -> bool:
    """Whether two tags differ at most in script and region."""
    tags = [_TAG.fullmatch(tag) for tag in (one, other)]
    return all(tags) and len({_CODES.get(x[1].lower(), x[1].lower()) for x in tags if x}) == 1


def direction_of(client: Client, options: dict[str, Any]) -> Direction:
    """From the flags, or else the words of the prefix, or else the model's only such direction."""
    asked = _ASKED.findall(options["prefix"] or "") or [("", "")]
    source = options["source_language"] or language_named(asked[0][0])
    target = options["target_language"] or language_named(asked[0][1])
    if source and target:
        return Direction(source, target)
    models = client.models()
    if options["model"] or not target:
        models = [x for x in models if x.name == options["model"]] or models[:1]
    pairs = [pair for model in models for pair in model.language_pairs]
    pairs = [pair for pair in pairs if not target or is_same_language(pair[1], target)]
    sources, targets = ({pair[side] for pair in pairs} for side in (0, 1))
    return Direction(source or _only(sources), target or _only(targets))


def _only(codes: set[str]) -> str:
    return codes.pop() if len(codes) == 1 else ""
