"""Presents outcomes: text or JSON on the output, and warnings beside it and on the page."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from rich.console import Console

from heedful.attention import Span
from heedful.cli import outcomes
from heedful.cli.outcomes import Outcome
from heedful.cli.page import Page
from heedful.cli.resume import State
from heedful.cli.writing import Output, note, to_json
from heedful.errors import HeedfulError
from heedful.heatmap import Heatmap
from heedful.results import Document, Encoding, Result, ResultWarning

_MOST_SHOWN = 5  # for one output


class Report:
    """Takes each source's outcome in turn. `line` is None for a text given as an argument.

    The page shows the citations of summaries and answers, and with `cite` those of all outputs.
    """

    def __init__(
        self,
        output: Output,
        as_json: bool,
        state: State | None = None,
        page: Page | None = None,
        cite: bool = False,
    ) -> None:
        self.output, self.as_json = output, as_json
        self._state, self._page, self._cite = state, page, cite
        self._caveats = set[str]()
        self._kinds = Counter[str]()  # of the outputs' warnings
        self._own_kinds = Counter[str]()  # of the warnings that belong to no output
        self._outputs = self._warned = self._repaired = 0
        self.resumed = state.records if state else 0  # how many outcomes need not be added again
        self._is_replaying = True
        for outcome, line in state.finished() if state else ():
            self._count(outcome)
            self._remark(outcome, line)
        self._is_replaying = False

    def add(
        self, outcome: Outcome, line: int | None = None, text: str = "", source: str = ""
    ) -> None:
        """Writes `text` exactly, or else JSON. A whole document has a `source`, and no `line`."""
        if self.as_json:
            record = ({"line": line} if line else {}) | outcomes.in_full(outcome)
            text = to_json(record, default=outcomes.plain) + "\n"
        if self._state and line:
            self._state.add(outcome, line, text)
        # Counted first, so that an interruption cannot find a line written but not counted.
        is_blank_file = isinstance(outcome, Document) and not (line or source.strip())
        if not is_blank_file:
            self._count(outcome)
        self.output.write_exactly(text)
        self._remark(outcome, line, source)

    def _remark(self, outcome: Outcome, line: int | None, source: str = "") -> None:
        """All that goes with an output, once that is written."""
        if isinstance(outcome, HeedfulError):
            note(f"Error: line {line}: {outcome}")
            if self._page:
                self._page.add_failure(outcome, line)
        elif isinstance(outcome, Document):
            self._document(outcome, (lambda _: line) if line else _line_finder(source))
        elif outcome:
            self._result(outcome, line)

    def summarize(self) -> None:
        """Counts the warnings of several outputs, and those of their documents."""
        is_several = self._outputs + self._own_kinds.total() > 1
        if not (is_several and (self._kinds or self._repaired or self._own_kinds)):
            return
        counts = [f"{self._warned} of {self._outputs} outputs have warnings{_listed(self._kinds)}."]
        if self._repaired:
            counts.append(f"{self._repaired} repaired.")
        if self._own_kinds:
            counts.append(f"The rest of the file has warnings{_listed(self._own_kinds)}.")
        note(" ".join(counts))

    def _count(self, outcome: Outcome) -> None:
        self.output.failures += isinstance(outcome, HeedfulError)
        self.output.results += isinstance(outcome, Result | Document)

    def _document(self, document: Document, line_of: Callable[[Span | None], int | None]) -> None:
        for sentence in document.sentences:
            self._result(sentence, line_of(sentence.source_span))
        of_sentences = {warning for x in document.sentences for warning in x.warnings}
        for warning in document.warnings:
            if warning not in of_sentences:
                self._own_warning(warning, line_of(warning.source))

    def _own_warning(self, warning: ResultWarning, line: int | None) -> None:
        self._own_kinds[warning.kind] += 1
        if not self._is_replaying:
            _warn(warning.message, line)
        if self._page:
            self._page.add_warning(warning, line)

    def _result(self, result: Result, line: int | None) -> None:
        if result.caveat and result.caveat not in self._caveats:
            self._caveats.add(result.caveat)
            note(f"Note: {result.caveat}")
        if not self._is_replaying:
            warn(result, line)
        self._kinds.update(warning.kind for warning in result.warnings)
        self._outputs += 1
        self._warned += bool(result.warnings)
        self._repaired += bool(result.repair)
        if self._page:
            is_cited = self._cite or result.task in ("summarize", "answer")
            self._page.add(result if is_cited else replace(result, citations=None), line)
        if result.attention and not self.as_json:
            # Among lines, standard output is kept line for line with the input.
            console = Console(stderr=line is not None)
            console.print("", Heatmap.cross(result), "")


def _listed(kinds: Counter[str]) -> str:
    return ": " * bool(kinds) + ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())


def _line_finder(text: str) -> Callable[[Span | None], int | None]:
    line_ends = [match.end() for match in re.finditer(r"\r\n?|\n", text)]
    return lambda span: bisect(line_ends, span[0]) + 1 if span else None


def warn(result: Result, line: int | None = None) -> None:
    unknown, others = dict[str, None](), list[str]()
    for warning in result.warnings:
        is_source = warning.kind == "unknown_source"
        text, span = (
            (result.source_text, warning.source) if is_source else (result.text, warning.target)
        )
        if warning.kind.startswith("unknown_") and text and span and span[0] < span[1] <= len(text):
            unknown[repr(text[span[0] : span[1]])] = None
        elif warning.kind == "length":
            is_forced = span and span[0] < span[1]  # The span of a cut has no length.
            flag = "--min-new-tokens" if is_forced else "--max-new-tokens"
            others.append(f"{warning.message}; see {flag}")
        else:
            others.append(warning.message)
    _warn_of_unknown([*unknown], line)
    for message in others[:_MOST_SHOWN]:
        _warn(message, line)
    if len(others) > _MOST_SHOWN:
        _warn(f"and {len(others) - _MOST_SHOWN} more; --json has them all", line)


def warn_of_source(encoding: Encoding, line: int | None = None) -> None:
    """An encoding has no warnings, so they are made from what it says of its source."""
    text = encoding.source_text or ""
    _warn_of_unknown([*dict.fromkeys(repr(text[a:b]) for a, b in encoding.unknown_spans)], line)
    if encoding.truncated:
        _warn(f"the source was cut to its first {len(encoding.source_token_ids)} tokens", line)


def _warn_of_unknown(texts: list[str], line: int | None) -> None:
    if texts:
        more = f" and {len(texts) - _MOST_SHOWN} more" * (len(texts) > _MOST_SHOWN)
        _warn(f"the model's vocabulary lacks {', '.join(texts[:_MOST_SHOWN])}{more}", line)


def _warn(message: str, line: int | None) -> None:
    note(f"Warning: line {line}: {message}" if line else f"Warning: {message}")
