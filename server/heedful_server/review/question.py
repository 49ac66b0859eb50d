"""Finds the question in a source, and the passage that it is about."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heedful_model.tokenizer.codec import Span
from heedful_server.review.evidence import sentence_spans

# T5 was trained on "question: ... context: ...", and Flan on many wordings. For T5's task qnli, the
# output is a label.
_QUESTION = r"(?<!qnli )\b(?:question|(?-i:Q))\s?:"
_CONTEXT = r"\b(?:context|passage|article|paragraph|text)\s?:"
_LABEL = re.compile(
    rf"(?P<question>{_QUESTION})|(?P<context>{_CONTEXT})|\b(?:answer|(?-i:A))\s?:\s*\Z",
    re.IGNORECASE,
)
LABELLED_QUESTION = re.compile(rf"\s*{_QUESTION}", re.IGNORECASE)
_ASKS_FOR_ANSWER = re.compile(r"\banswer\b.{0,40}\b(?:question|based on)|\bquestion about", re.I)
_LEADS_IN = re.compile(r"[\w ]{0,30}\b(?:answer|read)\b[\w ]{0,30}", re.IGNORECASE)
_OTHER_INSTRUCTION = re.compile(r"[^.?!:]{1,60}:(?!\S)")
_QUESTION_MARK = re.compile(r"[?？؟]\W{0,2}$")


class Question(NamedTuple):
    text: str  # empty if none was found
    passage: list[Span]  # the sentences of the source's text that may hold the answer
    is_asked: bool  # whether the source clearly asks it, and does not only have a question mark


class _Sentence(NamedTuple):
    span: Span
    text: str
    label: str  # "question" or "context" if it comes straight after such a label

    @property
    def is_question(self) -> bool:
        return bool(_QUESTION_MARK.search(self.text[-3:]))


def find_question(prefix: str, text: str, language: str) -> Question:
    """The question may be in the prefix or in the text, and before the passage or after it."""
    sentences = list(_sentences(prefix, text, language))
    if not sentences:
        return Question("", [], is_asked=False)
    first = sentences[0]
    has_request = not first.label and bool(_ASKS_FOR_ANSWER.search(first.text))
    asking = _labelled(sentences)
    is_asked = bool(asking) or has_request
    if not asking:
        in_prefix = [x for x in sentences if x.span[0] < 0]
        places = [*in_prefix, sentences[-1], *sentences]
        asking = [x for x in places if x.is_question][:1] or in_prefix
    others = [x for x in sentences[has_request:] if x not in asking]
    passage = [x.span for x in others if x.span[0] >= 0]
    if not is_asked and passage and asking and asking[0].is_question:
        is_alone = not (prefix or (_OTHER_INSTRUCTION.match(text) and not first.label))
        is_asked = asking[0].span[0] < 0 or (is_alone and asking[0] in (first, sentences[-1]))
    return Question(" ".join(x.text for x in asking), passage, is_asked)


def _labelled(sentences: list[_Sentence]) -> list[_Sentence]:
    """The question that has a label. Of several, the last is asked and the others are examples."""
    starts = [index for index, x in enumerate(sentences) if x.label == "question"]
    if not starts:
        return []
    start = starts[0] if sentences[starts[0]].span[0] < 0 else starts[-1]
    asking = sentences[start : start + 1]
    for sentence in sentences[start + 1 :]:
        if sentence.label == "context":
            return asking
        if asking[-1].is_question:
            break
        asking.append(sentence)
    return asking if asking[-1].is_question else asking[:1]


def _sentences(prefix: str, text: str, language: str) -> Iterator[_Sentence]:
    """Without the labels. Those of the prefix have negative places."""
    label = ""
    for part, offset in ((prefix, -len(prefix)), (text, 0)):
        at = 0
        for found in [*_LABEL.finditer(part), None]:
            end = found.start() if found else len(part)
            for first, last in _cut_at_lines(part, (at, end), language):
                # As in "Now answer this question:", the words before a label may belong to it.
                if not (found and end - last <= 1 and _LEADS_IN.fullmatch(part, first, last)):
                    yield _Sentence((first + offset, last + offset), part[first:last], label)
                label = ""
            if found:
                at, label = found.end(), found.lastgroup or ""


def _cut_at_lines(text: str, extent: Span, language: str) -> Iterator[Span]:
    """A question has its own line, even after a passage that has no full stop."""
    for first, last in sentence_spans(text, extent, language):
        cut = text.rfind("\n", first, last)
        if cut > 0 and _QUESTION_MARK.search(text, last - 3, last) and text[cut + 1].isupper():
            yield from ((first, cut), (cut + 1, last))
        else:
            yield first, last
