"""Translates a document in this process, with a function in the model's place."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias, cast

from heedful.v1 import inference_pb2 as pb
from heedful_model.tokenizer.codec import Span
from heedful_server.documents.generation import generate_document
from heedful_server.frontend.call import Call
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.validation import ParsedRequest
from heedful_server.monitoring.metrics import Metrics

Links: TypeAlias = Sequence[tuple[Span, Span]]
Answer: TypeAlias = str | tuple[str, Links]
# From a sentence to its output, or to that and its links. Without links, an output as long as its
# source is linked word by word.
Model: TypeAlias = Callable[[str], Answer | Awaitable[Answer]]

_WORD = re.compile(r"\w+|\S")
_UNLIKELY = -8  # the log-probability of each word that the source lacks


class Scripted(Pipeline):
    def __init__(self, served: ServedModel) -> None:
        super().__init__(cast(Any, None), cast(Any, None), Metrics())
        self._served = served

    def translate(self, text: str, model: Model, **fields: Any) -> pb.GenerateDocumentResponse:
        """`fields` are the request's. Nothing is repaired unless they ask for that."""
        self._model = model
        fields["decoding"] = {"repair": False} | fields.get("decoding", {})
        request = pb.GenerateDocumentRequest(text=text, **fields)

        async def answer() -> Reply:
            call = Call(cast(Any, SimpleNamespace(request_id="scripted", size=0)), 1)
            return await generate_document(self, call, self._served, request)

        return cast(pb.GenerateDocumentResponse, asyncio.run(answer()).message)

    async def run(
        self,
        call: Call,
        served: ServedModel,
        parsed: ParsedRequest,
        result: Any,
        *_: Any,
        **__: Any,
    ) -> Reply:
        answer = self._model(source := parsed.source.text)
        answer = await answer if inspect.isawaitable(answer) else answer
        output, links = (
            (answer, [*_in_order(source, answer)]) if isinstance(answer, str) else answer
        )
        hypothesis, known = result.hypotheses.add(text=output), set(_WORD.findall(source.lower()))
        for word in _WORD.finditer(output):
            hypothesis.spans.add(start=word.start(), end=word.end())
            hypothesis.logprobs.append(0 if word[0].lower() in known else _UNLIKELY)
        hypothesis.spans.add()  # the end token's
        hypothesis.logprobs.append(0)
        for (a, b), (c, d) in links:
            spans = {"source": {"start": a, "end": b}, "target": {"start": c, "end": d}}
            hypothesis.alignment.links.add(weight=1, **spans)
        return Reply(result)


def _in_order(source: str, output: str) -> Iterable[tuple[Span, Span]]:
    words = _WORD.finditer(source) if len(output) == len(source) else ()
    return ((word.span(), word.span()) for word in words)


def swap_case(text: str) -> str:
    """A model that changes nothing else. It leaves alone a letter such as ß, which would grow."""
    return "".join(x.swapcase() if len(x.swapcase()) == 1 else x for x in text)
