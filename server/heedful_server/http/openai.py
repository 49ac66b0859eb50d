"""OpenAI's /v1/completions and /v1/models."""

import asyncio
import re
import time
from itertools import accumulate, cycle, islice
from typing import Any

from google.protobuf.message import Message

from heedful.v1 import inference_pb2 as pb
from heedful_server.frontend.call import Call
from heedful_server.frontend.gateway import Route
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.status import Status
from heedful_server.http.exchange import HttpExchange, off_loop
from heedful_server.http.openai_parameters import OUR_NAMES, PARAMETERS, read_parameters
from heedful_server.http.writing import to_json
from heedful_server.routes import ROUTES
from heedful_server.routes.several import Several

_ERROR_TYPES = {
    "UNAUTHENTICATED": "authentication_error",
    "RESOURCE_EXHAUSTED": "rate_limit_error",
    "UNAVAILABLE": "server_error",
    "INTERNAL": "server_error",
}
_ERROR_CODES = {"UNKNOWN_MODEL": "model_not_found", "WRONG_KEY": "invalid_api_key"}
_STARTED = int(time.time())


class _OpenAi(HttpExchange):
    def error(self, status: Status) -> object:
        message = status.message
        for theirs, ours in OUR_NAMES.items():
            message = re.sub(rf"^{ours}\b", theirs, message)
        first = re.split(r"\W", message)[0]  # A message about a parameter begins with its name.
        return {
            "error": {
                "message": message,
                "type": _ERROR_TYPES.get(status.code, "invalid_request_error"),
                "param": first if first in PARAMETERS or "is not a field" in message else None,
                "code": _ERROR_CODES.get(status.reason, status.reason.lower()),
            }
        }


class Models(_OpenAi):
    method = "ListModels"

    async def parse(self, body: bytes) -> Message:
        return pb.ListModelsRequest()

    async def encode(self, reply: Reply) -> bytes:
        assert isinstance(reply.message, pb.ListModelsResponse)
        about = {"object": "model", "created": _STARTED, "owned_by": "heedful"}
        data = [{"id": model.name, **about} for model in reply.message.models]
        return to_json({"object": "list", "data": data})


class Completions(_OpenAi):
    """One prompt is streamed piece by piece. Of several, each choice is sent whole as it ends."""

    method = "Generate"

    async def parse(self, body: bytes) -> Message:
        self._asked = asked = await off_loop(read_parameters, body)
        if len(asked.sources) > 1:
            self.method = "GenerateBatch"
        elif asked.stream:
            self.method = "StreamGenerate"
        self._choices: list[dict[str, Any]] = []  # that are yet to be sent
        self._usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        self._text, self._sent = "", 0  # of the first choice, while it streams
        request = pb.GenerateBatchRequest(sources=asked.sources)
        request.MergeFrom(asked.options)
        return request

    def route(self) -> Route:
        return self._complete

    async def write(self, reply: Reply) -> None:
        if isinstance(reply.message, pb.StreamGenerateResponse):
            if reply.message.HasField("result"):
                self._add_choices(0, reply.message.result)
            else:
                self._add_piece(reply.message.piece.text)
        while self._choices:
            await self.wire.event(self._completion([self._choices.pop(0)]))

    async def encode(self, reply: Reply) -> bytes:
        choices = sorted(self._choices, key=lambda choice: choice["index"])
        if len(choices) > 16:
            return await asyncio.to_thread(self._completion, choices, self._usage)
        return self._completion(choices, self._usage)

    async def finish(self) -> None:
        usage = [self._completion([], self._usage)] if self._asked.stream_usage else []
        await self.wire.end_events(*usage, b"[DONE]")

    async def _complete(
        self, pipeline: Pipeline, call: Call, served: ServedModel, request: Message
    ) -> Reply | None:
        self._served, self._created, asked = served, int(time.time()), self._asked

        def request_for(index: int, kind: Any = pb.GenerateRequest) -> Any:
            parts = asked.options, asked.sources[index]  # whose fields have the same numbers
            return kind.FromString(b"".join(part.SerializeToString() for part in parts))

        async def on_reply(index: int, response: pb.GenerateResponse) -> None:
            self._add_choices(index, response.result)
            if self.method == "GenerateBatch":
                pipeline.journal.request_ended(call)
            if asked.stream:
                await call.send(Reply(response))

        if self.method == "StreamGenerate":
            streamed = request_for(0, pb.StreamGenerateRequest)
            return await ROUTES[self.method](pipeline, call, served, streamed)
        prompts = Several("prompt", len(asked.sources), request_for, ROUTES["Generate"], on_reply)
        await prompts.answer(pipeline, call, served)
        return None if asked.stream else Reply(request)

    def _add_piece(self, text: str) -> None:
        """Holds back what may turn out to begin a stop sequence."""
        self._text += text
        held = max(map(len, self._asked.stops), default=1) - 1
        if (end := min(self._stop_in(self._text), len(self._text) - held)) > self._sent:
            self._choices.append(_choice(0, self._text[self._sent : end]))
            self._sent = end

    def _add_choices(self, prompt: int, result: pb.Result) -> None:
        self._count("prompt_tokens", len(result.source_token_ids))
        count = self._asked.choices
        for index, output in enumerate(islice(cycle(result.hypotheses), count), prompt * count):
            end, kept = self._stop_in(output.text), len(output.token_ids)
            is_stopped, logprobs = end < len(output.text), None
            if is_stopped or self._asked.logprobs is not None:
                starts = self._token_starts(output)
                kept = sum(start < end for start in starts) if is_stopped else kept
                logprobs = self._logprobs(output, starts[:kept], end)
            is_cut = output.finish_reason == pb.FINISH_REASON_LENGTH and not is_stopped
            text = output.text[0 if index else self._sent : end]
            self._choices.append(_choice(index, text, "length" if is_cut else "stop", logprobs))
            self._count("completion_tokens", kept)

    def _stop_in(self, text: str) -> int:
        return min((text.index(x) for x in self._asked.stops if x in text), default=len(text))

    def _token_starts(self, output: pb.Hypothesis) -> list[int]:
        """Each token begins where the last one ended, so it has the space before it."""
        spans = self._served.tokenizer.output_spans(list(output.token_ids), output.text)
        return list(accumulate((span[1] if span else 0 for span in spans[:-1]), max, initial=0))

    def _logprobs(self, output: pb.Hypothesis, starts: list[int], end: int) -> object:
        if self._asked.logprobs is None:
            return None
        tokens = [output.text[a:b] for a, b in zip(starts, [*starts[1:], end], strict=False)]
        values = output.logprobs[: len(starts)]
        top = [{token: value} for token, value in zip(tokens, values, strict=True)]
        return {
            "tokens": tokens,
            "token_logprobs": values,
            "top_logprobs": top,
            "text_offset": starts,
        }

    def _count(self, name: str, tokens: int) -> None:
        self._usage[name] += tokens
        self._usage["total_tokens"] += tokens

    def _completion(self, choices: list[dict[str, Any]], usage: object = None) -> bytes:
        info = self._served.info
        about = {"id": f"cmpl-{self.request_id}", "object": "text_completion"}
        model = {"model": info.name, "system_fingerprint": info.revision}
        return to_json(
            {**about, "created": self._created, **model, "choices": choices, "usage": usage}
        )


def _choice(
    index: int, text: str, reason: str | None = None, logprobs: object = None
) -> dict[str, Any]:
    return {"index": index, "text": text, "logprobs": logprobs, "finish_reason": reason}
