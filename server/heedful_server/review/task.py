"""What an output is meant to be, which is what the checks hold it to."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from heedful_model.tokenizer import Source, Tokenizer
from heedful_server.frontend.languages import language_asked_for
from heedful_server.frontend.parser import Parser
from heedful_server.frontend.request import TaskKind
from heedful_server.review.capitals import LONGEST_ACRONYM, in_ordinary_case, is_headline
from heedful_server.review.identifier import identified_as
from heedful_server.review.prose import is_prose
from heedful_server.review.question import LABELLED_QUESTION, Question, asks_question, find_question

_ASKING: dict[TaskKind, re.Pattern[str]] = {
    "translate": re.compile("translat", re.IGNORECASE),
    "summarize": re.compile("summar|tl;?dr", re.IGNORECASE),
}
_BY_FAMILY: dict[str, TaskKind] = {
    "marian": "translate",
    "m2m_100": "translate",
    "bart": "summarize",
    "pegasus": "summarize",
}


def infer_task(parser: Parser, instruction: str, text: str = "") -> TaskKind:
    """From the languages, else from what the source asks, else from the model's family."""
    served = parser.served
    if target := parser.target_language:
        is_same = target == (parser.source_language or served.tokenizer.default_source_language)
        return "other" if is_same else "translate"
    habit = _BY_FAMILY.get(served.info.architecture.family, "other")
    if habit != "translate" and LABELLED_QUESTION.match(instruction or text):
        return "answer"
    for task, words in _ASKING.items():
        if words.search(instruction):
            return task
    is_asked = habit == "other" and asks_question(instruction, text)
    return "answer" if is_asked else habit


@dataclass(frozen=True)
class Expectation:
    """What is expected of any output for one source. Each part is worked out when first needed."""

    parser: Parser
    source: Source
    given_task: TaskKind | None

    @property
    def tokenizer(self) -> Tokenizer:
        return self.parser.served.tokenizer

    @cached_property
    def instruction(self) -> str:
        return self.source.prefix + self.source.text[: self.source.start]

    @cached_property
    def text(self) -> str:
        """The source, without any instruction that it begins with."""
        return self.source.text[self.source.start :]

    @cached_property
    def read(self) -> str:
        """The source's text, without any end that was cut off."""
        source = self.source
        end = max(filter(None, source.spans), default=(0, 0))[1] if source.truncated else None
        return source.text[:end]

    @cached_property
    def task(self) -> TaskKind:
        text = self.read[self.source.start :]
        return self.given_task or infer_task(self.parser, self.instruction, text)

    @cached_property
    def language(self) -> str:
        """That of a translation, as the identifier names it. It is empty if it cannot be told."""
        asked = self.parser.target_language
        return identified_as(asked or language_asked_for(self.parser.served, self.instruction))

    @cached_property
    def likely_languages(self) -> set[str]:
        """Those that a model falls into: the source's, English, and the few others that it has."""
        source = self.parser.source_language or self.tokenizer.default_source_language
        return set(map(identified_as, chain([source, "en"], *self.tokenizer.pairs)))

    @cached_property
    def question(self) -> Question:
        return find_question(self.source.prefix, self.read, self.parser.source_language)

    @cached_property
    def may_be_copied(self) -> bool:
        """Whether it is not prose, or is as short as POST, which may be a code or a word."""
        is_short = self.text.isupper() and sum(map(str.isalpha, self.text)) <= LONGEST_ACRONYM
        return is_short or not is_prose(self.text, self.tokenizer)

    @cached_property
    def ordinary_text(self) -> str | None:
        """For a text in capitals that is being translated, the same in ordinary case."""
        return in_ordinary_case(self.text, self.tokenizer) if self.task == "translate" else None

    @property
    def is_shouted(self) -> bool:
        """Whether the source has ordinary words in capitals."""
        return bool(self.ordinary_text) and not self.may_be_copied

    @cached_property
    def is_headline(self) -> bool:
        return is_headline(self.text, self.tokenizer)
