"""LibreTranslate's /translate and /languages."""

from collections import defaultdict
from functools import cache
from itertools import permutations
from typing import Any

from google.protobuf.message import Message
from langcodes.registry_parser import parse_registry

from heedful.v1 import inference_pb2 as pb
from heedful_model.errors import InputError
from heedful_model.tokenizer.language_codes import short_code
from heedful_server.frontend.call import Call
from heedful_server.frontend.gateway import Route
from heedful_server.frontend.languages import own_code
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.status import Status
from heedful_server.http.errors import malformed
from heedful_server.http.exchange import HttpExchange
from heedful_server.http.forms import read_fields
from heedful_server.http.reading import text_of, unknown_field, whole_number
from heedful_server.http.writing import to_json
from heedful_server.routes import ROUTES
from heedful_server.routes.batch import MAX_ITEMS
from heedful_server.routes.several import Several

_FIELDS = "q", "source", "target", "format", "alternatives", "api_key", "secret"
_FORMATS = {"text": pb.FORMAT_TEXT, "html": pb.FORMAT_HTML}
_THEIR_NAMES = {"source_language": "source", "target_language": "target"}


class _LibreTranslate(HttpExchange):
    key_may_be_in_body = True
    _key = ""

    def header(self, name: str) -> str:
        return (
            f"Bearer {self._key}" if name == "authorization" and self._key else super().header(name)
        )

    def error(self, status: Status) -> object:
        if status.reason == "MISSING_KEY":
            return {"error": "send an API key as api_key"}
        first, space, rest = status.message.partition(" ")
        return {"error": _THEIR_NAMES.get(first, first) + space + rest}

    async def _fields(self, body: bytes) -> dict[str, Any]:
        fields = await read_fields(self.wire, body)
        self._key = text_of(fields.get("api_key") or "", "api_key")
        return {name: value for name, value in fields.items() if value is not None}


class Languages(_LibreTranslate):
    method = "ListModels"

    async def parse(self, body: bytes) -> Message:
        await self._fields(body)
        return pb.ListModelsRequest()

    async def encode(self, reply: Reply) -> bytes:
        assert isinstance(reply.message, pb.ListModelsResponse)
        targets = defaultdict[str, set[str]](set)
        for model in reply.message.models:
            pairs = [(short_code(x.source), short_code(x.target)) for x in model.language_pairs]
            for source, target in pairs or permutations(set(map(short_code, model.languages)), 2):
                targets[source].add(target)
        from_any = targets.pop("", set())
        codes = sorted(from_any.union(targets, *targets.values()))
        offers = {code: sorted((targets[code] | from_any) - {code}) for code in codes}
        return to_json(
            [{"code": x, "name": _names().get(x, x), "targets": offers[x]} for x in codes]
        )


class Translate(_LibreTranslate):
    method = "GenerateDocument"

    async def parse(self, body: bytes) -> Message:
        self._given = given = await self._fields(body)
        if unknown := next((name for name in given if name not in _FIELDS), None):
            raise unknown_field(unknown, _FIELDS)
        if missing := next((name for name in _FIELDS[:3] if not given.get(name)), None):
            raise malformed(f"{missing} is missing")
        self._texts = _texts(given["q"])
        given["alternatives"] = whole_number(
            given.get("alternatives", 0), range(100), "alternatives"
        )
        kind = text_of(given.get("format") or "text", "format")
        if kind not in _FORMATS:
            raise InputError("UNSUPPORTED_PARAMETER", f"format must be {' or '.join(_FORMATS)}")
        source, target = (text_of(given[name], name)[:40] for name in ("source", "target"))
        how = pb.InputOptions(
            source_language="" if source == "auto" else source, target_language=target
        )
        return pb.GenerateDocumentRequest(
            text="\n".join(self._texts), input=how, format=_FORMATS[kind]
        )

    def route(self) -> Route:
        return self._translate

    async def encode(self, reply: Reply) -> bytes:
        def each(values: list[Any]) -> object:
            return values if isinstance(self._given["q"], list) else values[0]

        answer, count = {"translatedText": each(self._outputs)}, len(self._outputs)
        if self._given["source"] == "auto":  # It is the model's language, and was not detected.
            answer["detectedLanguage"] = each([{"confidence": 0, "language": self._source}] * count)
        if self._given["alternatives"]:
            answer["alternatives"] = each([[]] * count)
        return to_json(answer)

    async def _translate(
        self, pipeline: Pipeline, call: Call, served: ServedModel, whole: pb.GenerateDocumentRequest
    ) -> Reply:
        self._source = whole.input.source_language or _only_source(served, whole.input)
        self._outputs = [""] * len(self._texts)

        def request(index: int) -> Message:
            return pb.GenerateDocumentRequest(
                text=self._texts[index], input=whole.input, format=whole.format
            )

        async def on_reply(index: int, response: pb.GenerateDocumentResponse) -> None:
            self._outputs[index] = response.text

        texts = Several("q", len(self._texts), request, ROUTES[self.method], on_reply)
        await texts.answer(pipeline, call, served)
        return Reply(whole)


def _texts(q: Any) -> list[str]:
    if not isinstance(q, list):
        return [text_of(q, "q")]
    if len(q) > MAX_ITEMS:
        raise InputError("BATCH_TOO_LARGE", f"q has {len(q)} texts, and the limit is {MAX_ITEMS}")
    return [text_of(text, f"q[{index}]") for index, text in enumerate(q)]


def _only_source(served: ServedModel, how: pb.InputOptions) -> str:
    """The language that the model reads, or "auto" if it need not be told."""
    tokenizer = served.tokenizer
    if tokenizer.languages and not tokenizer.pairs:
        message = "source is auto, but this server detects no languages; name the text's"
        raise InputError("UNKNOWN_LANGUAGE", message)
    pairs = tokenizer.pairs_for("", own_code(served, how.target_language))
    sources = {short_code(source) for source, _ in pairs}
    return (sources.pop() if len(sources) == 1 else "") or "auto"


@cache
def _names() -> dict[str, str]:
    """In English, from IANA's registry, without notes such as "(macrolanguage)"."""
    languages = (entry for entry in parse_registry() if entry.get("Type") == "language")
    return {x["Subtag"]: x["Description"][0].partition(" (")[0] for x in languages}
