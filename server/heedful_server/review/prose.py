"""Tells prose from acronyms, codes and patterns, for which the right translation is a copy."""

import regex

from heedful_model.tokenizer import Tokenizer
from heedful_server.review.capitals import LONGEST_ACRONYM, are_words

_FIELD = r"(?:yyyy|yy|YYYY|YY|M{2,5}|d{2,4}|D{2,4}|E{3,5}|L{3,4}|HH|hh|[Hh]:mm|mm:ss)"
_LESSER = r"(?:[MdDEyHhzZ]|Do|mm|ss|SSS|sss|XXX|(?<=(?:mm|ss)\ )[aA])"
_JOINT = r"(?:[-/.:,\ ]{1,2}|\ ?'\w+'\ ?|\ ?\[\w+\]\ ?)"
# How to write a date or a time, such as MM/DD/YYYY or EEE, h:mm a.
DATE_PATTERN = (
    rf"(?<!\w)(?:{_LESSER}{_JOINT}){{0,3}}{_FIELD}"
    rf"(?:(?:{_JOINT}|T)?(?:{_FIELD}|{_LESSER})){{0,12}}(?!\w)"
)

_DATE_PATTERN = regex.compile(DATE_PATTERN)
# Letters that touch a digit or an underscore, or that change case as maxWidth does, are a code.
_PLAIN_WORD = regex.compile(r"(?<!\w)[\p{Lu}\p{Ll}]\p{M}*+(?:\p{Ll}\p{M}*+)++(?!\w)|\p{Lo}")
_CAPITALS = regex.compile(r"(?<!\w)\p{Lu}{2,}+(?!\w)")


def is_prose(text: str, tokenizer: Tokenizer) -> bool:
    """Whether it has a word to translate."""
    text = _DATE_PATTERN.sub(" ", text)
    if _PLAIN_WORD.search(text):
        return True
    capitals = _CAPITALS.findall(text)
    is_long = any(len(word) > LONGEST_ACRONYM for word in capitals)
    return is_long or are_words(" ".join(capitals), tokenizer)
