"""LibreTranslate's /translate, /detect and /languages."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import Any

from heedful_model.errors import InputError
from heedful_model.tokenizer.language_codes import short_code
from heedful_server.frontend.call import Call
from heedful_server.frontend.gateway import Route
from heedful_server.frontend.languages import language_name
from heedful_server.frontend.request import Request, check_item_count
from heedful_server.frontend.results import ModelList, Reply, Translation, Translations
from heedful_server.frontend.status import Status
from heedful_server.http import detection
from heedful_server.http.errors import malformed
from heedful_server.http.exchange import HttpExchange
from heedful_server.http.forms import read_fields
from heedful_server.http.reading import text_of, unknown_field, whole_number
from heedful_server.review import identifier
from heedful_server.review.identifier import Guess, identified_as
from heedful_server.routes import document
from heedful_server.wire.serialization import to_json

_FIELDS = "q", "source", "target", "format", "alternatives", "api_key", "secret"
_FORMATS = "text", "html"
_THEIR_NAMES = {"source_language": "source", "target_language": "target"}
_HAS_SCRIPT = re.compile(r"[-_][A-Za-z]{4}\b")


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
        yield to_json([{"code": x, "name": language_name(x), "targets": offers[x]} for x in codes])


class Detect(_LibreTranslate):
    method = "Detect"

    async def parse(self, body: bytes) -> Request:
        if not (q := (await self._fields(body)).get("q")):
            raise malformed("q is missing")
        await identifier.load()
        return Request(_texts(q))

    def route(self) -> Route:
        return self._gateway.list_models

    def encode(self, call: Call, reply: Reply) -> Iterator[bytes]:
        assert isinstance(reply, ModelList)
        guesses = detection.likeliest_languages(call.request, reply.models)
        yield to_json(list(map(_detected, guesses)))


class Translate(_LibreTranslate):
    method = "GenerateDocument"
    _guess: Guess | None = None  # with `auto`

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
        if source == "auto":
            await identifier.load()
        return Request(
            texts,
            size=len(body) + len(self.wire.scope["query_string"]),
            source_language="" if source == "auto" else source,
            target_language=target,
            format=kind,
            list_name="q",
        )

    def read(self) -> Request:
        """Detects the language here, after the key was checked and before a model is chosen."""
        request = super().read()
        if request.source_language:
            return request
        self._guess = detection.source_language(request, self._gateway.catalog.models.values())
        source, target = self._guess.language, request.target_language
        # A text that is in the target language already is left with no source language.
        is_done = source == identified_as(target) and not _HAS_SCRIPT.search(target)
        return request if is_done else request._replace(source_language=source)

    def route(self) -> Route:
        return self._translate

    def error(self, status: Status) -> object:
        if self._guess and status.reason == "UNKNOWN_LANGUAGE" and "target_" not in status.message:
            reason = status.message.replace("source_language", "source")
            return {
                "error": f"the text seems to be in {language_name(self._guess.language)}: {reason}"
            }
        return super().error(status)

    def encode(self, call: Call, reply: Reply) -> Iterator[bytes]:
        def each(values: list[Any]) -> object:
            return values if isinstance(self._given["q"], list) else values[0]

        assert isinstance(reply, Translations)
        texts = [translation.text for translation in reply.documents]
        answer, count = {"translatedText": each(texts)}, len(texts)
        if self._guess:
            answer["detectedLanguage"] = each([_detected(self._guess)] * count)
        if self._given["alternatives"]:
            answer["alternatives"] = each([[]] * count)
        yield to_json(answer)

    async def _translate(self, call: Call) -> Translations:
        if call.request.source_language:
            return await document.translate(call)
        texts, kind = call.request.sources, call.request.format
        return Translations([Translation(str(text), (), (), "translate", kind) for text in texts])


def _texts(q: Any) -> list[str]:
    if not isinstance(q, list):
        return [text_of(q, "q")]
    check_item_count("q", len(q))
    return [text_of(text, f"q[{index}]") for index, text in enumerate(q)]


def _detected(guess: Guess) -> dict[str, object]:
    return {"confidence": round(100.0 * guess.probability, 1), "language": guess.language}
