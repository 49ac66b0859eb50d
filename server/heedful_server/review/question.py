"""Finds the question in a source, and the passage that it is about."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heedful_model.tokenizer.codec import Span
from heedful_server.review.evidence import citable_spans

# T5 was trained on "question: ... context: ...", and Flan on many wordings.
_QUESTION = r"\b(?:question|(?-i:Q))\s?:"
LABELLED_QUESTION = re.compile(rf"\s*{_QUESTION}", re.IGNORECASE)
_LABEL = re.compile(
    rf"(?P<question>{_QUESTION})|\b(?P<context>context|passage|article|paragraph|text)\s?:"
    r"|\b(?P<options>options|choices)\s?:|\b(?:answer|(?-i:A))\s?:\s*+\Z",
    re.IGNORECASE,
)
# What may stand before a label: the end of a sentence, and then words such as "Now answer this".
_BEFORE_LABEL = re.compile(
    r"(?:^|[.?!\n])\W{0,3}(?P<lead>(?:[\w ]{0,30}\b(?:answer|read)\b[\w ]{0,30})?)\Z", re.IGNORECASE
)
_LOOK_BACK = 80  # characters, which is more than that can match
_ASKS_FOR_ANSWER = re.compile(r"\banswer\b.{0,40}\b(?:question|based on)|\bquestion about", re.I)
_OTHER_INSTRUCTION = re.compile(r"[^.?!:\n]{1,60}:\s|\W*(?:\w+ )?(?:translat|summar)", re.I)
_FIELDS = re.compile(r"(?:[^:\n]{1,30}: .*\n){2}")  # as in a record: "Name: Ann", "Age: 34"
_QUESTION_MARK = re.compile(r"[?？؟]\W{0,2}$")
_SIGN_OF_QUESTION = re.compile(rf"[?？؟]|question|answer|{_QUESTION}", re.IGNORECASE)
_SHORTEST_PASSAGE = 25  # characters. Less, before a question mark, is more likely small talk.


class Question(NamedTuple):
    text: str  # with any options. It is empty if none was found.
    has_options: bool
    passage: list[Span]  # the sentences of the source's text that may hold the answer
    is_asked: bool  # whether the source clearly asks it, and does not only have a question mark


class _Sentence(NamedTuple):
    span: Span  # negative in the prefix
    text: str
    label: str  # the kind of the last label before it
    section: int  # how many labels come before it

    @property
    def is_question(self) -> bool:
        return bool(_QUESTION_MARK.search(self.text[-3:]))

    @property
    def is_in_prefix(self) -> bool:
        return self.span[0] < 0


def asks_question(prefix: str, text: str) -> bool:
    """Most sources have no sign of one, and need not be cut into sentences."""
    has_sign = _SIGN_OF_QUESTION.search(prefix) or _SIGN_OF_QUESTION.search(text)
    return bool(has_sign) and find_question(prefix, text, "").is_asked


def find_question(prefix: str, text: str, language: str) -> Question:
    """The question may be in the prefix or in the text, and before the passage or after it."""
    everything = list(_sentences(prefix, text, language))
    options = [x for x in everything if x.label == "options"]
    if not (sentences := [x for x in everything if x.label != "options"]):
        return Question("", False, [], is_asked=False)
    first, last = sentences[0], sentences[-1]
    request = [first] if not first.label and _ASKS_FOR_ANSWER.search(first.text) else []
    labelled = _labelled(sentences)
    in_prefix = [x for x in sentences if x.is_in_prefix]
    marked = [x for x in (*in_prefix, last, *sentences) if x.is_question][:1]
    asking = labelled or marked or in_prefix
    taken = {*request, *asking, *in_prefix}
    passage = [x.span for x in sentences if x not in taken]

    is_asked = bool(labelled or request)
    if marked and not is_asked and sum(end - start for start, end in passage) >= _SHORTEST_PASSAGE:
        is_told = prefix or (_OTHER_INSTRUCTION.match(text) and not _FIELDS.match(text))
        is_alone = marked[0] in (first, last) and (bool(first.label) or not is_told)
        is_asked = marked[0].is_in_prefix or is_alone
    return Question(" ".join(x.text for x in (*asking, *options)), bool(options), passage, is_asked)


def _labelled(sentences: list[_Sentence]) -> list[_Sentence]:
    """The question that has a label. Of several, the last is asked and the others are examples."""
    questions = [x for x in sentences if x.label == "question"]
    before_context = {x.section - 1 for x in sentences if x.label == "context"}
    if whole := [x for x in questions if x.section in before_context]:
        return [x for x in whole if x.section == whole[-1].section]
    questions = [x for x in questions if x.is_in_prefix] or questions
    # With no label after it, the passage may follow the question mark.
    asking = [x for x in questions if x.section == questions[-1].section]
    return asking[: next((count for count, x in enumerate(asking, 1) if x.is_question), 1)]


def _sentences(prefix: str, text: str, language: str) -> Iterator[_Sentence]:
    """Without the labels, and without words that only lead up to one."""
    label, section, seen = "", 0, set[str]()
    for part, offset in ((prefix, -len(prefix)), (text, 0)):
        at = 0
        for found in (*_LABEL.finditer(part), None):
            end = _label_start(found, label, seen) if found else len(part)
            if end is None:
                continue
            for first, last in _cut_at_questions(part, (at, max(at, end)), language):
                yield _Sentence((first + offset, last + offset), part[first:last], label, section)
            if found:
                at, label, section = found.end(), found.lastgroup or "", section + 1
                seen.add(label)


def _label_start(found: re.Match[str], previous: str, seen: set[str]) -> int | None:
    """Where a label begins, with its leading words. None if it is the passage's own wording."""
    start = found.start()
    before = found.string[max(0, start - _LOOK_BACK) : start]
    if {"question", "context"} <= seen and found.lastgroup:
        return start if before.rstrip(" ")[-1:] in ("", "\n") and start else None
    if leading := _BEFORE_LABEL.search(before):
        return start - len(leading["lead"])
    return start if {previous, found.lastgroup} == {"question", "context"} else None


def _cut_at_questions(text: str, extent: Span, language: str) -> Iterator[Span]:
    """A question has its own line, even after a passage that has no full stop."""
    for first, last in citable_spans(text, extent, language):
        cut = text.rfind("\n", first, last)
        if cut > 0 and _QUESTION_MARK.search(text, last - 3, last) and text[cut + 1].isupper():
            yield from ((first, cut), (cut + 1, last))
        else:
            yield first, last
