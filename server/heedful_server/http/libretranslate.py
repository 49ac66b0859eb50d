"""LibreTranslate's /translate, /detect and /languages."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import permutations
from typing import Any

from heedful_model.errors import InputError
from heedful_model.tokenizer.language_codes import short_code
from heedful_server.frontend.call import Call
from heedful_server.frontend.gateway import Route
from heedful_server.frontend.languages import language_name, sources_for
from heedful_server.frontend.request import Request, check_item_count
from heedful_server.frontend.results import ModelList, Reply, Translation, Translations
from heedful_server.frontend.status import Status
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
_READ = 1 << 16  # characters of a text, in which to look for words among its markup
_NOT_WORDS = re.compile(
    r"<(script|style)\b.*?(?:</\1|\Z)|<[^<>]*+>|&#?\w++;|\b\w{1,20}://\S+", re.DOTALL | re.I
)
_FEW = 4  # languages. Where more can be read, a text that could be in any is taken for English.
_HAS_SCRIPT = re.compile(r"[-_][A-Za-z]{4}\b")
_LEAST_CONFIDENCE = 0.01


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

    @property
    def _served_languages(self) -> set[str]:
        models = self._gateway.catalog.models.values()
        return {identified_as(code) for served in models for code in served.language_codes}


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
        return self._list_models

    def encode(self, call: Call, reply: Reply) -> Iterator[bytes]:
        served, sample = self._served_languages, _sample(call.request)
        expected = served | {"en"} if len(served) <= _FEW else {"en"}
        best, *others = _guesses(sample, expected, identifier.languages())
        others = [guess for guess in others if guess.probability >= _LEAST_CONFIDENCE]
        yield to_json([_detected(guess) for guess in (best, *others)])

    async def _list_models(self, _: Call) -> ModelList:
        return ModelList(list(self._gateway.catalog.models.values()))


class Translate(_LibreTranslate):
    method = "GenerateDocument"
    _guess: Guess | None = None  # with `auto`
    _is_done = False  # whether the text is in the target language already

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
        target = request.target_language
        self._guess = self._source_of(_sample(request), target)
        is_same = self._guess.language == identified_as(target)
        self._is_done = is_same and not _HAS_SCRIPT.search(target)  # which may be another
        return request._replace(source_language="" if self._is_done else self._guess.language)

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

    def _source_of(self, sample: str, target: str) -> Guess:
        """It leans to a language that can be translated, since any other gets no translation."""
        codes = sources_for(self._gateway.catalog.models.values(), target)
        readable = identifier.languages() if "" in codes else set(map(identified_as, codes))
        expected = readable if len(readable) <= _FEW or "en" not in readable else {"en"}
        likely = readable | self._served_languages
        guess = _guesses(sample, expected, likely)[0]
        # Names may mislead, as in "Angela Merkel met Gerhard Schröder in München".
        others = " ".join(word for word in sample.split() if word.islower())
        if guess.language in readable or " " not in others:
            return guess
        second = _guesses(others, expected, likely)[0]
        is_misled = second.language in readable and not identifier.fits_best(others, guess.language)
        return second if is_misled else guess

    async def _translate(self, call: Call) -> Translations:
        if not self._is_done:
            return await document.translate(call)
        texts, kind = call.request.sources, call.request.format
        return Translations([Translation(str(text), (), (), "translate", kind) for text in texts])


def _texts(q: Any) -> list[str]:
    if not isinstance(q, list):
        return [text_of(q, "q")]
    check_item_count("q", len(q))
    return [text_of(text, f"q[{index}]") for index, text in enumerate(q)]


def _sample(request: Request) -> str:
    """A list is taken to be in one language, as LibreTranslate takes it."""
    joined = "\n".join(str(text)[:_READ] for text in request.sources)[:_READ]
    return " ".join(_NOT_WORDS.sub(" ", joined).split())[: identifier.SAMPLE]


def _guesses(sample: str, expected: Collection[str], likely: Collection[str]) -> list[Guess]:
    if any(map(str.isalpha, sample)):
        return identifier.guesses(sample, expected, likely)
    return [Guess("en" if "en" in expected else min(expected, default="en"), 0)]


def _detected(guess: Guess) -> dict[str, object]:
    return {"confidence": round(100.0 * guess.probability, 1), "language": guess.language}
