"""What an output is meant to be, when the caller does not say."""

import re

from heedful_server.frontend.parser import Parser
from heedful_server.frontend.request import TaskKind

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


def infer_task(parser: Parser, instruction: str) -> TaskKind:
    """From the languages, else the words of an instruction, else what its family is made for."""
    served = parser.served
    if target := parser.target_language:
        is_same = target == (parser.source_language or served.tokenizer.default_source_language)
        return "other" if is_same else "translate"
    for task, words in _ASKING.items():
        if words.search(instruction):
            return task
    return _BY_FAMILY.get(served.info.architecture.family, "other")
