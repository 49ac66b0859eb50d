"""Cuts a document into sentences, and parses a request for each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias

from heedful.v1 import inference_pb2 as pb
from heedful_model.decoding.options import check_ids, invalid_option
from heedful_model.errors import InputError
from heedful_model.segmentation.layout import has_words
from heedful_model.segmentation.sentences import halves, sentences
from heedful_model.tokenizer import Source
from heedful_model.tokenizer.codec import Span
from heedful_server.config import MIB
from heedful_server.documents.bare import Bare
from heedful_server.documents.formats import read_file
from heedful_server.documents.parts import parts
from heedful_server.documents.protection import foreign_words, protect
from heedful_server.documents.segments import (
    CLOSE,
    GAP,
    KEPT,
    MARK,
    OPEN,
    SEEN,
    UNSEEN,
    Rewrite,
    Segment,
    Steps,
)
from heedful_server.documents.traced import Traced
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.validation import ParsedRequest, parse_text, source_parser
from heedful_server.review.evidence import Finding

MAX_SENTENCES = 50_000
MAX_REPLY_BYTES = 128 * MIB
_MAX_PLACES, _QUEUE_SHARE = 32, 4
_SENTENCE_TOKENS = 128  # past this, models trained on sentences begin to leave parts out
_LONGEST_TOKEN = 32  # characters
_MOST_MARKS = 200  # in a sentence, which bounds the time to place them
_MASKS = str.maketrans(UNSEEN + SEEN, " " * len(UNSEEN) + "X" * len(SEEN))
_RUN = re.compile(f"[^{GAP}]+")
_WORD = re.compile(r"[^\W\d_]{2}|[^\W\d_\x00-\u052f]")  # and not a lone letter of an alphabet

_Piece: TypeAlias = tuple[Span, Bare, Source] | None  # None is a place to pause at


class Sentence(NamedTuple):
    bare: Bare
    segment: Segment
    parsed: ParsedRequest
    seam: int | None  # where in the file it meets the one before, if no space is between them


@dataclass
class Document:
    text: str
    is_exact: bool  # whether all that is not prose must survive, which it need not in a summary
    keeps_alignment: bool
    sentences: list[Sentence] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # that belong to no sentence
    places: int = 0  # its share of the queue: how many sentences may be in the engine at once

    @classmethod
    def of(cls, request: pb.GenerateDocumentRequest, task: pb.Task.ValueType) -> Self:
        is_translated = task == pb.TASK_TRANSLATE and request.split != pb.SPLIT_PARTS
        return cls(
            request.text, is_translated or request.format > pb.FORMAT_TEXT, request.output.align
        )


def read_document(
    served: ServedModel, request: pb.GenerateDocumentRequest, document: Document
) -> Steps[None]:
    """Fills in the document, and validates all of it."""
    parse, splitter = source_parser(served, request), _Splitter(served, request, document)
    found = yield from _find_sentences(served, request, document)
    map_bytes, last, last_end = 0, None, 0
    for segment, piece in splitter.pieces(found):
        yield
        if not piece:
            continue
        (start, end), bare, source = piece
        check_ids("the tokenized text", source.ids, served.limits.vocab_size)
        parsed = parse(source)
        if bare.has_marks:
            parsed = parsed._replace(task=parsed.task._replace(align=served.calibration))
        if maps := parsed.task.maps:
            map_bytes += maps.size(len(source.ids), [1] * parsed.task.decoding.results)
            check_size(served, map_bytes, has_maps=True)
        seam = _seam(segment.prose, last_end, start) if last is segment else None
        document.sentences.append(Sentence(bare, segment, parsed, seam))
        _check_count(len(document.sentences))
        last, last_end = segment, end
    document.sentences.sort(key=lambda sentence: sentence.bare.marked.starts[0])
    share = min(_MAX_PLACES, max(1, served.queue.capacity // _QUEUE_SHARE))
    document.places = min(len(document.sentences), share)


def _find_sentences(
    served: ServedModel, request: pb.GenerateDocumentRequest, document: Document
) -> Steps[list[tuple[Segment, Span]]]:
    """Counts them before the slow part, which is tokenizing."""
    language = request.input.source_language or served.tokenizer.default_source_language
    found: list[tuple[Segment, Span]] = []
    for item in read_file(served, request):
        yield
        if isinstance(item, Rewrite):
            document.rewrites.append(item)
        elif isinstance(item, Finding):
            document.findings.append(item)
        elif item and has_words(item.prose.text):
            if document.is_exact:
                prose = yield from protect(item.prose, served.tokenizer, request.decoding.glossary)
                item = item._replace(prose=prose)
            for run in _RUN.finditer(item.prose.text):
                for start, end in sentences(_masked(run[0]), language):
                    found.append((item, (run.start() + start, run.start() + end)))
                    _check_count(len(found))
                    yield
        _check_count(len(document.findings))
    return found


def _masked(text: str) -> str:
    """For finding sentences. Each character keeps its place."""
    return text.translate(_MASKS) if MARK.search(text) else text


def _seam(prose: Traced, end: int, start: int) -> int | None:
    between = prose.text[end:start]
    return None if between.strip(OPEN + CLOSE) else prose.ends[end + between.rfind(CLOSE)]


class _Splitter:
    def __init__(
        self, served: ServedModel, request: pb.GenerateDocumentRequest, document: Document
    ) -> None:
        if request.split not in pb.Split.values():
            raise invalid_option(f"split is {request.split}, which is not a value of Split")
        self._tokenizer, self._how, self._document = served.tokenizer, request.input, document
        self._tag = ""  # an instruction in the text, such as >>fr<<. It holds until the next.
        self._groups, self._limit = request.split == pb.SPLIT_PARTS, served.max_source_tokens
        frame = parse_text(served, "", request.input, served.max_source_tokens)
        if not self._groups:
            self._limit = min(self._limit, len(frame.ids) + _SENTENCE_TOKENS)

    def pieces(self, found: list[tuple[Segment, Span]]) -> Iterator[tuple[Segment, _Piece]]:
        pieces = ((x, piece) for x, span in found for piece in self._fit(x.prose, *span))
        return self._group(pieces) if self._groups else pieces

    def _fit(self, prose: Traced, start: int, end: int) -> Iterator[_Piece]:
        """The sentence, or else its parts, each within the limit, with None before each."""
        yield None
        sentence = prose.text[start:end]
        tag = "" if self._how.prefix else self._tokenizer.instruction_in(sentence)
        self._tag = f"{tag} " if tag else self._tag
        words = sentence[len(tag) :]
        if not has_words(words) or (self._document.is_exact and not _WORD.search(words)):
            self._document.findings += foreign_words(prose[start:end], self._document.text)
            return
        span = _with_partners(prose.text, start, end)
        read = self._read(prose[slice(*span)], self._how.prefix or ("" if tag else self._tag))
        if not read:
            for first, last in halves(_masked(sentence), 0, len(sentence)):
                yield from self._fit(prose, start + first, start + last)
        elif any(read[1].spans):
            yield span, *read

    def _group(self, pieces: Iterator[tuple[Segment, _Piece]]) -> Iterator[tuple[Segment, _Piece]]:
        """Joins sentences into parts, which are read as they stand in the document."""
        whole, spans = Segment(Traced.of(MARK.sub(KEPT, self._document.text))), []
        for _, piece in pieces:
            if piece:
                prose = piece[1].prose
                spans.append(prose.locate(piece[2].start, len(prose)))
            yield whole, None
        prefix = self._how.prefix or self._tag
        for part in parts(spans, lambda span: self._read(whole.prose[slice(*span)], prefix)):
            yield whole, part and (part[0], *part[1])

    def _read(self, marked: Traced, prefix: str) -> tuple[Bare, Source] | None:
        """None if it is too long, and can be split."""
        can_split = len(_masked(marked.text).strip()) > 1
        is_long = len(marked) > _LONGEST_TOKEN * self._limit
        if can_split and (is_long or len(MARK.findall(marked.text)) > _MOST_MARKS):
            return None
        bare = Bare.of(marked, self._document.text)
        try:
            return bare, self._tokenizer.encode_source(
                bare.prose.text,
                prefix=prefix,
                source_language=self._how.source_language,
                target_language=self._how.target_language,
                limit=self._limit,
            )
        except InputError as error:
            if error.reason == "SOURCE_TOO_LONG" and can_split:
                return None
            raise


def _with_partners(text: str, start: int, end: int) -> Span:
    """Widens a sentence to the marks beside it that pair with its own. The others stay put."""
    if end - start > _LONGEST_TOKEN * _SENTENCE_TOKENS:
        return start, end
    unopened = unclosed = 0
    for mark in MARK.findall(text, start, end):
        unopened += mark == CLOSE and not unclosed
        unclosed += (mark == OPEN) - (mark == CLOSE and unclosed > 0)
    before = text[max(0, start - _MOST_MARKS // 4) : start][::-1]
    after = text[end : end + _MOST_MARKS // 4]
    return start - _reach(before, unopened, OPEN), end + _reach(after, unclosed, CLOSE)


def _reach(beside: str, wanted: int, partner: str) -> int:
    """How many of these characters it takes to find that many partners, or all that there are."""
    reach = depth = 0
    for count, character in enumerate(beside, 1):
        if not wanted or character == GAP or not (character in UNSEEN or character.isspace()):
            break
        depth += (character in OPEN + CLOSE) * (-1 if character == partner else 1)
        if depth < 0:
            reach, depth, wanted = count, 0, wanted - 1
    return reach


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
