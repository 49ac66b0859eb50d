"""Cuts a document into sentences, and makes a job of each."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple, TypeAlias

from heedful_model.decoding.options import check_ids, invalid_option
from heedful_model.errors import InputError
from heedful_model.segmentation.layout import has_words
from heedful_model.segmentation.scripts import is_unspaced
from heedful_model.segmentation.sentences import halves, sentences
from heedful_model.tokenizer import Source
from heedful_model.tokenizer.codec import Span
from heedful_server.config import MIB
from heedful_server.documents.bare import Bare
from heedful_server.documents.formats import READERS, format_of
from heedful_server.documents.languages import Languages
from heedful_server.documents.marks import CLOSE, GAP, KEPT, MARK, MNEMONIC, OPEN, SEEN, UNSEEN
from heedful_server.documents.parts import parts
from heedful_server.documents.protection import foreign_words, lacking_in, protect
from heedful_server.documents.segments import Finish, Rewrite, Segment
from heedful_server.documents.steps import Steps
from heedful_server.documents.traced import Traced
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.parser import Job, Parser
from heedful_server.frontend.request import Request, TaskKind
from heedful_server.frontend.results import Finding
from heedful_server.review.prose import is_prose

MAX_SENTENCES = 50_000
MAX_REPLY_BYTES = 128 * MIB
_SAMPLE, _SURE = 4000, 1.2  # segments that project a file's count; by what it must pass the limit
_SENTENCE_TOKENS = 128  # past this, models trained on sentences begin to leave parts out
_LONGEST_TOKEN = 32  # characters
_MOST_MARKS = 200  # in a sentence, which bounds the time to place them
_CHARACTERS_A_MARK = 50  # that are read again in the time that one mark takes to place
_MASKS = str.maketrans(UNSEEN + SEEN, " " * len(UNSEEN) + "X" * len(SEEN))
_LETTER = re.compile(r"[^\W\d_]")
_RUN = re.compile(f"[^{GAP}]+")

_Piece: TypeAlias = tuple[Span, Bare, Source] | None  # None is a place to pause at


class Sentence(NamedTuple):
    bare: Bare
    segment: Segment
    job: Job
    seam: int | None  # where in the file it meets the one before, if no space is between them

    @property
    def size(self) -> int:
        """How long its output takes to draft and prove, as a number of characters to read."""
        start, end = (self.bare.marked if self.segment.syntax.is_local else self.segment.prose).span
        return end - start + _CHARACTERS_A_MARK * len(MARK.findall(self.bare.marked.text))


def translates(request: Request, task: TaskKind) -> bool:
    return task == "translate" and request.split != "parts"


def is_exact(request: Request, task: TaskKind) -> bool:
    """Whether all that is not prose must survive, which it need not in a summary."""
    return translates(request, task) or request.format != "text"


class Document:
    """One text of a request. Call `find_segments`, and then `find_sentences`."""

    def __init__(
        self, text: str, request: Request, task: TaskKind, parser: Parser, terms: Container[str]
    ) -> None:
        if request.split == "parts" and request.format != "text":
            raise invalid_option(
                "split is parts, which have no place for markup; set format to text"
            )
        self._request, self._parser, self._served = request, parser, parser.served
        self.task, self.format, self.terms = task, request.format, terms
        self.translates, self.is_exact = translates(request, task), is_exact(request, task)
        self.text = text if self.is_exact else MARK.sub(" ", text)
        self.segments: list[Segment] = []  # that have words
        self.sentences: list[Sentence] = []
        self.rewrites: list[Rewrite] = []
        self.finishes: list[Finish] = []
        self.findings: list[Finding] = []  # that belong to no sentence

    def find_segments(self) -> Steps[None]:
        """Parses the file. Each segment has a sentence at least, so too many are refused here."""
        is_translation = self.task == "translate"
        languages = Languages.of(self._parser, self._request) if is_translation else Languages()
        file = Traced.of(MARK.sub(KEPT, self.text))
        file = file[file.text.startswith("\ufeff") :]
        self.format = format_of(self.format, file.text)
        for item in READERS[self.format](file, languages):
            yield
            if isinstance(item, Rewrite):
                self.rewrites.append(item)
            elif isinstance(item, Finding):
                self.findings.append(item)
                _check_count(len(self.findings))
            elif callable(item):
                self.finishes.append(item)
            elif item and has_words(item.prose.text):
                self.segments.append(item)
                _check_count(len(self.segments))
                if len(self.segments) == _SAMPLE:
                    _check_projection(self.text, self.segments)
        # Finding placeholders is slow, so if a few long segments may hold too many, count first.
        if len(self.segments) + sum(map(self.text.count, ".!?。")) > MAX_SENTENCES:
            yield from self._sentence_spans(self.segments)

    def find_sentences(self) -> Steps[None]:
        """Also validates all of them."""
        served, splitter = self._served, _Splitter(self._parser, self._request, self)
        segments, self.segments, is_lacking = self.segments, [], lacking_in(served.tokenizer)
        for index, segment in enumerate(segments if self.is_exact else ()):
            prose = yield from protect(segment, is_lacking, self.terms)
            segments[index] = segment._replace(prose=prose)
        found = yield from self._sentence_spans(segments)
        map_bytes, last, last_end = 0, None, 0
        for segment, piece in splitter.pieces(found):
            yield
            if not piece:
                continue
            (start, end), bare, source = piece
            check_ids("the tokenized text", source.ids, served.limits.vocab_size)
            job = self._parser.generating(source)
            if maps := job.task.maps:
                map_bytes += maps.size(len(source.ids), [1] * job.task.decoding.results)
                check_size(served, map_bytes, has_maps=True)
            seam = _seam(segment.prose, last_end, start) if last is segment else None
            self.sentences.append(Sentence(bare, segment, job, seam))
            _check_count(len(self.sentences))
            last, last_end = segment, end
        self.sentences.sort(key=lambda sentence: sentence.bare.marked.starts[0])

    def reworded(self, sentence: Sentence, bare: Bare) -> Sentence:
        """The sentence, or a piece of it, as the model is to read it in another attempt."""
        job = self._parser.reworded(sentence.job, bare.prose.text)
        is_first = bare.marked.starts[0] == sentence.bare.marked.starts[0]
        return Sentence(bare, sentence.segment, job, sentence.seam if is_first else None)

    def pieces(self, sentence: Sentence, spans: list[Span]) -> list[Bare]:
        """Those of these stretches of a marked sentence that have something to translate."""
        pieces = (sentence.bare.marked[start:end] for start, end in spans)
        return [Bare.of(piece, self.text) for piece in pieces if self.has_prose(piece.text)]

    def has_prose(self, marked: str) -> bool:
        words = MARK.sub(" ", marked.replace(MNEMONIC, ""))
        return has_words(words) and (not self.is_exact or is_prose(words, self._served.tokenizer))

    def _sentence_spans(self, segments: list[Segment]) -> Steps[list[tuple[Segment, Span]]]:
        """Counts them before the slow part, which is tokenizing."""
        tokenizer, found = self._served.tokenizer, list[tuple[Segment, Span]]()
        language = self._parser.source_language or tokenizer.default_source_language
        for segment in segments:
            for run in _RUN.finditer(segment.prose.text):
                for start, end in sentences(_masked(run[0]), language):
                    found.append((segment, (run.start() + start, run.start() + end)))
                    _check_count(len(found))
                    yield
        return found


def _masked(text: str) -> str:
    """For finding sentences. Each character keeps its place."""
    return text.translate(_MASKS) if MARK.search(text) else text


def _seam(prose: Traced, end: int, start: int) -> int | None:
    between = prose.text[end:start]
    if between.strip(OPEN + CLOSE) or not is_unspaced(
        prose.text[max(0, end - 20) : end].rstrip(CLOSE)[-1:]
    ):
        return None
    return prose.ends[end + between.rfind(CLOSE)]


class _Splitter:
    def __init__(self, parser: Parser, request: Request, document: Document) -> None:
        self._parser, self._prefix, self._document = parser, request.prefix, document
        self._tag = ""  # an instruction in the text, such as >>fr<<. It holds until the next.
        self._groups, served = request.split == "parts", parser.served
        frame = len(parser.tokenize("", request.prefix, truncate=request.truncate).ids)
        wanted = frame + _SENTENCE_TOKENS
        if self._groups:  # A prefix that fills most of the trained length must not leave scraps.
            wanted = max(served.trained_source_tokens, 2 * frame)
        self._limit = min(served.max_source_tokens, wanted)

    def pieces(self, found: list[tuple[Segment, Span]]) -> Iterator[tuple[Segment, _Piece]]:
        pieces = ((x, piece) for x, span in found for piece in self._fit(x.prose, *span))
        return self._group(pieces) if self._groups else pieces

    def _fit(self, prose: Traced, start: int, end: int) -> Iterator[_Piece]:
        """The sentence, or else its parts, each within the limit, with None before each."""
        yield None
        sentence = prose.text[start:end]
        tag = "" if self._prefix else self._parser.served.tokenizer.instruction_in(sentence)
        self._tag = f"{tag} " if tag else self._tag
        if not self._document.has_prose(sentence[len(tag) :]):
            self._document.findings += foreign_words(prose[start:end], self._document.text)
            return
        span = _with_partners(prose.text, start, end)
        read = self._read(prose[slice(*span)], self._prefix or ("" if tag else self._tag))
        if not read:
            for first, last in halves(_masked(sentence), 0, len(sentence)):
                yield from self._fit(prose, start + first, start + last)
        elif any(read[1].spans):
            yield span, *read

    def _group(self, pieces: Iterator[tuple[Segment, _Piece]]) -> Iterator[tuple[Segment, _Piece]]:
        """Joins sentences into parts, which are read as they stand in the document."""
        whole, spans = Segment(Traced.of(self._document.text)), []
        for _, piece in pieces:
            if piece:
                prose = piece[1].prose
                spans.append(prose.locate(piece[2].start, len(prose)))
            yield whole, None
        prefix = self._prefix or self._tag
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
            return bare, self._parser.tokenize(bare.prose.text, prefix, self._limit)
        except InputError as error:
            if error.reason == "SOURCE_TOO_LONG" and can_split:
                return None
            raise


def _with_partners(text: str, start: int, end: int) -> Span:
    """Widens a sentence to the marks beside it that pair with its own. The others stay put."""
    start -= text[start - 1 : start] == MNEMONIC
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


def _check_projection(file: str, segments: list[Segment]) -> None:
    """Refuses a file whose beginning shows that it is too long, since parsing it takes seconds.

    The rest of it is judged by how often it has what most often comes before a segment's words.
    """
    firsts = [
        x.prose.starts[found.start()] for x in segments if (found := _LETTER.search(x.prose.text))
    ]
    [(opening, _)] = Counter(file[max(0, at - 3) : at] for at in firsts).most_common(1)
    marker, read = re.compile(re.escape(opening) + _LETTER.pattern), max(firsts) + 1
    projected = (
        len(segments) * len(marker.findall(file)) / max(1, len(marker.findall(file, 0, read)))
    )
    if projected > _SURE * MAX_SENTENCES:
        raise _too_long(
            f"the document has about {projected:.0f} sentences, and the limit is {MAX_SENTENCES}"
        )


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
