"""A program's messages, as PO and JSON hold them."""

import re

import regex

from heedful.v1 import inference_pb2 as pb
from heedful_server.documents.formats.text import passages
from heedful_server.documents.segments import GAP, KEPT, Escape, Reading, Segment
from heedful_server.documents.traced import Traced
from heedful_server.review.evidence import Finding

_COLUMNS = re.compile(r" {3,}")  # as between an option and its help
_CHOICE = re.compile(r"\{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,")
_FORM = r"(?<braces>\{(?:[^{}]++|(?&braces))*+\})"
_WHOLE_CHOICE = regex.compile(rf"\s*+{_CHOICE.pattern}(?:[^{{}}]++(?<form>{_FORM}))++\s*+\}}\s*+")
_LONGEST_CHOICE = 4096  # characters
_NUMBER = re.compile("#")
_SETTING = re.compile(
    r"\s*(?:true|false|null|[a-z]{2,3}[-_][A-Z]\w*|[a-z]+[A-Z]\w*|#?(?=[a-fA-F-]*\d)[\da-fA-F-]+)\s*"
)


def segments(message: Traced, escape: Escape) -> Reading:
    """Its lines stay lines. If it is all one of ICU's choices, each form is a message."""
    if len(message) < _LONGEST_CHOICE and (choice := _WHOLE_CHOICE.fullmatch(message.text)):
        for start, end in choice.spans("form"):
            yield from segments(message[start + 1 : end - 1].sub(_NUMBER, KEPT), escape)
        return
    if inner := _CHOICE.search(message.text):
        doubt = "the forms of a plural or a select in mid-sentence were left untranslated"
        yield Finding(pb.WARNING_KIND_MARKUP, doubt, message.locate(*inner.span()))
    for passage in passages(message, keeps_lines=True):
        yield Segment(passage.sub(_COLUMNS, GAP), escape) if passage else None


def is_setting(text: str) -> bool:
    """Whether a whole value is one for a program to read, such as true, en-US or maxWidth."""
    return len(text) < 100 and bool(_SETTING.fullmatch(text))
