"""LibreTranslate's /translate and /languages."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import permutations
from typing import Any

from langcodes.registry_parser import parse_registry

from heedful_model.errors import InputError
from heedful_model.tokenizer.language_codes import short_code
from heedful_server.frontend.call import Call
from heedful_server.frontend.gateway import Route
from heedful_server.frontend.languages import own_code
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.request import Request, check_item_count
from heedful_server.frontend.results import ModelList, Reply, Translations
from heedful_server.frontend.status import Status
from heedful_server.http.errors import malformed
from heedful_server.http.exchange import HttpExchange
from heedful_server.http.forms import read_fields
from heedful_server.http.reading import text_of, unknown_field, whole_number
from heedful_server.routes import document
from heedful_server.wire.serialization import to_json

_FIELDS = "q", "source", "target", "format", "alternatives", "api_key", "secret"
_FORMATS = "text", "html"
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
        fields = await read_fields(self, body)
        self._key = text_of(fields.get("api_key") or "", "api_key")
        return {name: value for name, value in fields.items() if value is not None}


class Languages(_LibreTranslate):
    method = "ListModels"

    async def parse(self, body: bytes) -> Request:
        await self._fields(body)
        return Request()

    def encode(self, call: Call, reply: Reply) -> Iterator[bytes]:
        assert isinstance(reply, ModelList)
        targets = defaultdict[str, set[str]](set)
        for tokenizer in (served.tokenizer for served in reply.models):
            pairs = [(short_code(source), short_code(target)) for source, target in tokenizer.pairs]
            for source, target in pairs or permutations(
                set(map(short_code, tokenizer.languages)), 2
            ):
                targets[source].add(target)
        from_any = targets.pop("", set())
        codes = sorted(from_any.union(targets, *targets.values()))
        offers = {code: sorted((targets[code] | from_any) - {code}) for code in codes}
        yield to_json(
            [{"code": x, "name": _names().get(x, x), "targets": offers[x]} for x in codes]
        )


class Translate(_LibreTranslate):
    method = "GenerateDocument"

    async def parse(self, body: bytes) -> Request:
        self._given = given = await self._fields(body)
        if unknown := next((name for name in given if name not in _FIELDS), None):
            raise unknown_field(unknown, _FIELDS)
        if missing := next((name for name in _FIELDS[:3] if not given.get(name)), None):
            raise malformed(f"{missing} is missing")
        texts = _texts(given["q"])
        given["alternatives"] = whole_number(
            given.get("alternatives", 0), range(100), "alternatives"
        )
        kind = text_of(given.get("format") or "text", "format")
        if kind not in _FORMATS:
            raise InputError("UNSUPPORTED_PARAMETER", f"format must be {' or '.join(_FORMATS)}")
        source, target = (text_of(given[name], name)[:40] for name in ("source", "target"))
        return Request(
            texts,
            size=len(body) + len(self.wire.scope["query_string"]),
            source_language="" if source == "auto" else source,
            target_language=target,
            format=kind,
            list_name="q",
        )

    def route(self) -> Route:
        return self._translate

    def encode(self, call: Call, reply: Reply) -> Iterator[bytes]:
        def each(values: list[Any]) -> object:
            return values if isinstance(self._given["q"], list) else values[0]

        assert isinstance(reply, Translations)
        texts = [translation.text for translation in reply.documents]
        answer, count = {"translatedText": each(texts)}, len(texts)
        if self._given["source"] == "auto":  # It is the model's language, and was not detected.
            answer["detectedLanguage"] = each([{"confidence": 0, "language": self._source}] * count)
        if self._given["alternatives"]:
            answer["alternatives"] = each([[]] * count)
        yield to_json(answer)

    async def _translate(self, call: Call) -> Translations:
        request = call.request
        self._source = request.source_language or _only_source(call.served, request.target_language)
        return await document.translate(call)


def _texts(q: Any) -> list[str]:
    if not isinstance(q, list):
        return [text_of(q, "q")]
    check_item_count("q", len(q))
    return [text_of(text, f"q[{index}]") for index, text in enumerate(q)]


def _only_source(served: ServedModel, target: str) -> str:
    """The language that the model reads, or "auto" if it need not be told."""
    tokenizer = served.tokenizer
    if tokenizer.languages and not tokenizer.pairs:
        message = "source is auto, but this server detects no languages; name the text's"
        raise InputError("UNKNOWN_LANGUAGE", message)
    pairs = tokenizer.pairs_for("", own_code(served, target))
    sources = {short_code(source) for source, _ in pairs}
    return (sources.pop() if len(sources) == 1 else "") or "auto"


@cache
def _names() -> dict[str, str]:
    """In English, from IANA's registry, without notes such as "(macrolanguage)"."""
    languages = (entry for entry in parse_registry() if entry.get("Type") == "language")
    return {x["Subtag"]: x["Description"][0].partition(" (")[0] for x in languages}
