"""From a pattern in Python's syntax to a grammar.

llguidance reads Rust's syntax, in which the same text can mean something else, such as [a&&b] or
a*+. So Python's own parser reads the pattern, and we write out the tree that it gives.
"""

import re
import string
from collections.abc import Iterable
from functools import lru_cache
from re import _constants as sre  # type: ignore[attr-defined]
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from heedful_model.constraints.grammar import Grammar, grammar_of, invalid_constraint

MAX_PATTERN = 8192  # characters
ANYTHING = r"[\x{0}-\x{10ffff}]"

_CLASSES = {
    sre.CATEGORY_DIGIT: "[0-9]",
    sre.CATEGORY_NOT_DIGIT: "[^0-9]",
    sre.CATEGORY_WORD: "[0-9A-Za-z_]",
    sre.CATEGORY_NOT_WORD: "[^0-9A-Za-z_]",
    sre.CATEGORY_SPACE: r"[ \t-\r]",
    sre.CATEGORY_NOT_SPACE: r"[^ \t-\r]",
}
_EXAMPLES = {sre.CATEGORY_DIGIT: b"0", sre.CATEGORY_WORD: b"a", sre.CATEGORY_SPACE: b" "}
_STARTS, _ENDS = (sre.AT_BEGINNING, sre.AT_BEGINNING_STRING), (sre.AT_END, sre.AT_END_STRING)
_UNSUPPORTED = {
    **dict.fromkeys([sre.ASSERT, sre.ASSERT_NOT, sre.FAILURE], "a lookahead or a lookbehind"),
    sre.GROUPREF: "a backreference",
    sre.GROUPREF_EXISTS: "a conditional group",
    sre.ATOMIC_GROUP: "an atomic group",
    sre.POSSESSIVE_REPEAT: "a possessive quantifier",
}


class Pattern(NamedTuple):
    """A regular expression in llguidance's syntax."""

    text: str
    characters: str  # that it names

    def grammar(self, option: str) -> Grammar:
        return grammar_of(option, f"start: / (?:{self.text})/", self.characters)


def one_of(texts: Iterable[str]) -> Pattern:
    texts = list(texts)
    escaped = ("".join(_escaped(ord(character)) for character in text) for text in texts)
    return Pattern("|".join(escaped), "".join(texts))


@lru_cache(maxsize=64)
def read_pattern(regex: str) -> Pattern:
    """It matches what `re.fullmatch` does with `re.ASCII`. Raises InputError."""
    if len(regex) > MAX_PATTERN:
        raise invalid_constraint(f"regex has {len(regex)} characters; the limit is {MAX_PATTERN}")
    try:
        tree, writer = _parser.parse(regex, re.ASCII), _Writer()
        text = writer.sequence(tree, tree.state.flags, is_first=True, is_last=True)
    except RecursionError:
        raise invalid_constraint("regex has too many groups within groups") from None
    except (re.error, OverflowError) as error:
        raise invalid_constraint(f"regex is not a valid pattern: {error}") from None
    except _Unsupported as error:
        raise invalid_constraint(f"regex has {error}, which cannot be enforced") from None
    except ValueError:
        raise invalid_constraint("regex has the flag u, but its classes are ASCII") from None
    return Pattern(text, "".join(map(chr, writer.named)))


class _Unsupported(Exception):
    pass


class _Writer:
    def __init__(self) -> None:
        self.named: set[int] = set()

    def sequence(self, nodes: Any, flags: int, *, is_first: bool, is_last: bool) -> str:
        """`is_first` and `is_last` say whether the whole pattern begins and ends with it."""
        return "".join(
            self._node(kind, value, flags, is_first and at == 0, is_last and at == len(nodes) - 1)
            for at, (kind, value) in enumerate(nodes)
        )

    def _node(self, kind: Any, value: Any, flags: int, is_first: bool, is_last: bool) -> str:
        edges = {"is_first": is_first, "is_last": is_last}
        match kind:
            case sre.LITERAL:
                return self._class([(kind, value)], flags)
            case sre.NOT_LITERAL:
                return self._class([(sre.NEGATE, None), (sre.LITERAL, value)], flags)
            case sre.IN:
                return self._class(value, flags)
            case sre.ANY:
                return ANYTHING if flags & re.DOTALL else r"[^\n]"
            case sre.BRANCH:
                return f"(?:{'|'.join(self.sequence(x, flags, **edges) for x in value[1])})"
            case sre.SUBPATTERN:
                _, added, removed, nodes = value
                if added & re.UNICODE:
                    raise _Unsupported("the flag u")
                return self.sequence(nodes, (flags | added) & ~removed, **edges)
            case sre.MAX_REPEAT | sre.MIN_REPEAT:
                least, most, nodes = value
                repeated = self.sequence(nodes, flags, is_first=False, is_last=False)
                return f"(?:{repeated}){{{least},{'' if most == sre.MAXREPEAT else most}}}"
            case sre.AT if (is_first and value in _STARTS) or (is_last and value in _ENDS):
                return ""  # The whole output is matched anyway.
            case sre.AT if value in (*_STARTS, *_ENDS):
                raise _Unsupported("an anchor, ^ or $, that is not at its very start or end")
            case sre.AT:
                raise _Unsupported(r"a word boundary, \b or \B")
        raise _Unsupported(_UNSUPPORTED.get(kind, str(kind)))

    def _class(self, items: Any, flags: int) -> str:
        is_negated, parts = items[0][0] is sre.NEGATE, []
        for kind, value in items[is_negated:]:
            if kind is sre.CATEGORY:
                parts.append(_CLASSES[value])
                self.named.update(b"" if is_negated else _EXAMPLES.get(value, b""))
                continue
            low, high = value if kind is sre.RANGE else (value, value)
            parts.append(_escaped(low) if low == high else f"{_escaped(low)}-{_escaped(high)}")
            self.named.update(() if is_negated else (low, high))
            if flags & re.IGNORECASE:
                parts += (x.swapcase() for x in string.ascii_letters if low <= ord(x) <= high)
        return f"[{'^' * is_negated}{''.join(parts)}]"


def _escaped(code: int) -> str:
    return rf"\x{{{code:x}}}"
