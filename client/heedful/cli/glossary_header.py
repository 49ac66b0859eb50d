"""Which columns of a glossary have the terms and the translations, by the names in its header."""

import re
from collections.abc import Callable
from typing import NamedTuple

import click

from heedful.cli.languages import Direction, is_same_language, language_named

_ROLES = {
    **dict.fromkeys(["source", "src", "term", "terms", "original", "from"], "source"),
    **dict.fromkeys(["target", "tgt", "translation", "translations", "to"], "target"),
}
_FILLER = re.compile(r"(?<=\w)[ _-]+(?:terms?|text|language)$", re.IGNORECASE)
_QUALIFIED = re.compile(r"(.+?) *[(\[](.*)[)\]]|(\w{3,})[ _](.+)")  # as "Target (de)", "term_de"
_ADVICE = "Name the two columns source and target, or by their languages."


class _Name(NamedTuple):
    role: str  # "source", "target" or empty
    language: str  # a tag, or empty


def columns_named(cells: list[str], direction: Callable[[], Direction]) -> tuple[int, int] | None:
    """The columns of the terms and of their translations, or None if this row is itself a term.

    Raises ClickException if the row leaves them in doubt.
    """
    names = list(map(_name, cells))
    if len({name for name in names if any(name)}) < 2 and not _pairs_with_english(cells, names):
        if len(cells) > 2:
            raise _unclear(cells, f"does not say which columns to use. {_ADVICE}")
        return None
    wanted = direction() if any(name.language for name in names) else Direction("", "")
    # The run's own codes name languages too, even those that we have no name for.
    for index, cell in enumerate(cells):
        if any(is_same_language(cell, x) for x in wanted) and not any(names[index]):
            names[index] = _Name("", cell)
    target = _column(cells, names, "target", wanted.target)
    source = _column(cells, names, "source", wanted.source)
    rest = [i for i, name in enumerate(names) if name.language and i not in (source, target)]
    if len(rest) > [source, target].count(None) > 0:
        flag = "--target-language" if target is None else "--source-language"
        raise _unclear(cells, f"has several languages; choose one with {flag}.")
    source = rest.pop(0) if source is None and rest else source
    target = rest.pop(0) if target is None and rest else target
    if source is None or target is None or source == target:
        raise _unclear(cells, f"does not say which columns to use. {_ADVICE}")
    return source, target


def _column(cells: list[str], names: list[_Name], role: str, language: str) -> int | None:
    """The column of this language, or else of this role. None if no name tells."""
    exact = [i for i, x in enumerate(names) if language and _tidy(x.language) == _tidy(language)]
    near = [i for i, x in enumerate(names) if is_same_language(x.language, language)]
    by_role = [i for i, x in enumerate(names) if x.role == role and not (language and x.language)]
    found = exact or near or by_role
    if len(found) > 1:
        raise _unclear(cells, f"has {len(found)} columns that could be the {role}. {_ADVICE}")
    if language and not found:
        raise _unclear(cells, f"has no column for the {role} language, {language!r}. {_ADVICE}")
    return found[0] if found else None


def _name(cell: str) -> _Name:
    cell = _FILLER.sub("", cell)
    if language := language_named(cell):
        return _Name("", language)
    if cell.casefold() in _ROLES or not (parts := _QUALIFIED.fullmatch(cell)):
        return _Name(_ROLES.get(cell.casefold(), ""), "")
    head, tail = (part for part in parts.groups() if part is not None)
    role, language = _ROLES.get(head.casefold(), ""), language_named(tail)
    if parts[1]:
        return _Name(role, language or language_named(head))
    return _Name(role, language) if role and language else _Name("", "")


def _pairs_with_english(cells: list[str], names: list[_Name]) -> bool:
    """Whether the row is English beside what may be a language that we have no name for."""
    is_english = [is_same_language(name.language, "en") for name in names]
    # In the second place, "en" is as likely a French or Spanish word.
    return is_english.count(True) == 1 and (is_english[0] or "english" in map(str.lower, cells))


def _tidy(tag: str) -> str:
    return tag.casefold().replace("_", "-")


def _unclear(cells: list[str], fault: str) -> click.ClickException:
    return click.ClickException(f"its first row, {', '.join(map(repr, cells))[:200]}, {fault}")
