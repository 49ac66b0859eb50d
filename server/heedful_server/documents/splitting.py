"""Cuts a document into sentences, and parses a request for each."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from heedful.v1 import inference_pb2 as pb
from heedful_model.decoding.options import check_ids, invalid_option
from heedful_model.errors import InputError
from heedful_model.segmentation.layout import Passage, has_words, passages_in_steps
from heedful_model.segmentation.sentences import halves, sentences
from heedful_model.tokenizer import Source
from heedful_model.tokenizer.codec import Span
from heedful_server.config import MIB
from heedful_server.documents.parts import parts
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.validation import ParsedRequest, parse_text, source_parser
from heedful_server.frontend.workers import Workers
from heedful_server.messages import Origin

MAX_SENTENCES = 50_000
MAX_REPLY_BYTES = 128 * MIB
_MAX_PLACES, _QUEUE_SHARE = 32, 4
_SLICE_SECONDS = 0.002
_SENTENCE_TOKENS = 128  # past this, models trained on sentences begin to leave parts out
_LONGEST_TOKEN = 32  # characters

_Piece: TypeAlias = tuple[Span, Source] | None


class Sentence(NamedTuple):
    passage: Passage
    start: int  # in the passage
    end: int
    parsed: ParsedRequest

    def locate(self, start: int, end: int) -> Span:
        """From a place in the sentence to its place in the document."""
        return self.passage.locate(self.start + start, self.start + end)


@dataclass(frozen=True)
class Document:
    text: str
    sentences: list[Sentence]
    places: int  # its share of the queue: how many sentences may be in the engine at once


async def read_document(
    served: ServedModel, request: pb.GenerateDocumentRequest, workers: Workers, origin: Origin
) -> Document:
    """Splits and validates in slices, so that documents take turns and can be cancelled."""
    steps, found = _sentences(served, request), list[Sentence]()

    def read_some() -> bool:
        until = time.monotonic() + _SLICE_SECONDS
        for sentence in steps:
            found.extend([sentence] if sentence else [])
            if time.monotonic() > until:
                return True
        return False

    while await workers.run(origin, read_some):
        pass
    share = min(_MAX_PLACES, max(1, served.queue.capacity // _QUEUE_SHARE))
    return Document(request.text, found, min(len(found), share))


def _sentences(
    served: ServedModel, request: pb.GenerateDocumentRequest
) -> Iterator[Sentence | None]:
    """None marks a place to pause at, in work that has found no sentence yet."""
    parse, splitter = source_parser(served, request), _Splitter(served, request)
    language = request.input.source_language or served.tokenizer.default_source_language
    found: list[tuple[Passage, Span]] = []
    for passage in passages_in_steps(request.text):
        yield None
        if passage:
            for span in sentences(passage.text, language):
                found.append((passage, span))
                _check_count(len(found))  # before the slow part, which is tokenizing
                yield None

    count = map_bytes = 0
    pieces = ((x, part) for x, span in found for part in splitter.fit(x.text, *span))
    is_grouped = request.split == pb.SPLIT_PARTS
    for passage, part in splitter.group(request.text, pieces) if is_grouped else pieces:
        if not part:
            yield None
            continue
        (start, end), source = part
        _check_count(count := count + 1)
        check_ids("the tokenized text", source.ids, served.limits.vocab_size)
        parsed = parse(source)
        if maps := parsed.task.maps:
            map_bytes += maps.size(len(source.ids), [1] * parsed.task.decoding.results)
            check_size(served, map_bytes, has_maps=True)
        yield Sentence(passage, start, end, parsed)


class _Splitter:
    def __init__(self, served: ServedModel, request: pb.GenerateDocumentRequest) -> None:
        if request.split not in pb.Split.values():
            raise invalid_option(f"split is {request.split}, which is not a value of Split")
        self._tokenizer, self._how = served.tokenizer, (how := request.input)
        self._tag = ""  # an instruction in the text, such as >>fr<<. It holds until the next.
        frame = parse_text(served, "", how, served.max_source_tokens)
        self._limit = min(served.max_source_tokens, len(frame.ids) + _SENTENCE_TOKENS)
        if request.split == pb.SPLIT_PARTS:
            self._limit = served.max_source_tokens

    def fit(self, text: str, start: int, end: int) -> Iterator[_Piece]:
        """The sentence, or else its parts, each within the limit, with None before each."""
        yield None
        sentence = text[start:end]
        tag = "" if self._how.prefix else self._tokenizer.instruction_in(sentence)
        self._tag = f"{tag} " if tag else self._tag
        if not has_words(sentence[len(tag) :]):
            return
        prefix = self._how.prefix or ("" if tag else self._tag)
        source = self._read(sentence, prefix)
        if not source:
            for half in halves(text, start, end):
                yield from self.fit(text, *half)
        elif any(source.spans):
            yield (start, end), source

    def group(
        self, text: str, pieces: Iterable[tuple[Passage, _Piece]]
    ) -> Iterator[tuple[Passage, _Piece]]:
        """Joins sentences into parts, which are read as they stand in the document."""
        whole, spans = Passage(text, [(0, 0)]), []
        for passage, piece in pieces:
            if piece:
                start, end = piece[0]
                spans.append(passage.locate(start + piece[1].start, end))
            yield whole, None
        prefix = self._how.prefix or self._tag
        for part in parts(spans, lambda span: self._read(text[slice(*span)], prefix)):
            yield whole, part

    def _read(self, sentence: str, prefix: str) -> Source | None:
        """None if it is too long, and can be split."""
        if len(sentence) > _LONGEST_TOKEN * self._limit:
            return None
        try:
            return self._tokenizer.encode_source(
                sentence,
                prefix=prefix,
                source_language=self._how.source_language,
                target_language=self._how.target_language,
                limit=self._limit,
            )
        except InputError as error:
            if error.reason == "SOURCE_TOO_LONG" and len(sentence) > 1:
                return None
            raise


def _check_count(sentences: int) -> None:
    if sentences > MAX_SENTENCES:
        raise _too_long(f"the document has more than {MAX_SENTENCES} sentences")


def check_size(served: ServedModel, size: int, *, has_maps: bool) -> None:
    if has_maps and size > (limit := min(MAX_REPLY_BYTES, served.max_attention_bytes)):
        raise InputError(
            "ATTENTION_TOO_LARGE",
            f"with its attention maps, the document's reply passes the limit of {limit / MIB:g}"
            " MiB; send it in parts, or ask for align, mean_layers or mean_heads",
        )
    if size > MAX_REPLY_BYTES:
        raise _too_long(f"the document's reply passes the limit of {MAX_REPLY_BYTES // MIB} MiB")


def _too_long(message: str) -> InputError:
    return InputError("DOCUMENT_TOO_LONG", f"{message}; send it in parts")
