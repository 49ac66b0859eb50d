"""What an output is meant to be, when the caller does not say."""

import re

from heedful.v1 import inference_pb2 as pb
from heedful_server.frontend.models import ServedModel

_ASKING = {
    pb.TASK_TRANSLATE: re.compile("translat", re.IGNORECASE),
    pb.TASK_SUMMARIZE: re.compile("summar|tl;?dr", re.IGNORECASE),
}
_BY_FAMILY = {
    "marian": pb.TASK_TRANSLATE,
    "m2m_100": pb.TASK_TRANSLATE,
    "bart": pb.TASK_SUMMARIZE,
    "pegasus": pb.TASK_SUMMARIZE,
}


def infer_task(served: ServedModel, how: pb.InputOptions, instruction: str) -> pb.Task.ValueType:
    """From the languages, else the words of an instruction, else what its family is made for."""
    tokenizer = served.tokenizer
    if how.target_language:
        is_same = how.target_language == (how.source_language or tokenizer.default_source_language)
        return pb.TASK_OTHER if is_same else pb.TASK_TRANSLATE
    for task, words in _ASKING.items():
        if words.search(instruction):
            return task
    return _BY_FAMILY.get(served.info.architecture.family, pb.TASK_OTHER)
