"""Presents outcomes: text or JSON on the output, and warnings beside it."""

import json
import re
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import is_dataclass
from typing import Any, Self

import numpy as np
from rich.console import Console

from heedful._display.terminal import CONTROLS
from heedful.cli.writing import Output, note
from heedful.errors import HeedfulError
from heedful.heatmap import Heatmap
from heedful.results import Document, Result

_MOST_SHOWN = 5  # for one output
_ADVICE = {"length": "; see --max-new-tokens"}


class Report:
    """Takes each source's outcome in turn. `line` is None for a text given as an argument."""

    def __init__(self, output: Output, as_json: bool) -> None:
        self.output = output
        self.as_json = as_json
        self._kinds, self._caveats = Counter[str](), set[str]()
        self._outputs = self._warned = self._repaired = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """Counts the warnings of several outputs."""
        if self._outputs > 1 and (self._kinds or self._repaired) and not failure:
            kinds = ", ".join(f"{count} {kind}" for kind, count in self._kinds.most_common())
            counted = f"{self._warned} of {self._outputs} outputs have warnings" + (
                kinds and f": {kinds}"
            )
            note(counted + (f". {self._repaired} repaired." if self._repaired else "."))

    def result(self, result: Result, line: int | None = None, texts: Sequence[str] = ()) -> None:
        """`texts` are the lines to write, if not the hypotheses."""
        # Counted first, so that an interruption cannot find a line written but not counted.
        self.output.results += 1
        if self.as_json:
            self._write_json(line, _record(result))
        else:
            for text in texts or [hypothesis.text for hypothesis in result.hypotheses]:
                self.output.write(text)
        self.remarks(result, line)

    def document(self, source: str, document: Document) -> None:
        self.output.results += 1
        if self.as_json:
            sentences = [_record(sentence) for sentence in document.sentences]
            self._write_json(None, vars(document) | {"sentences": sentences})
        else:
            self.output.write_document(document.text)
        line_ends = [match.end() for match in re.finditer(r"\r\n?|\n", source)]
        for sentence in document.sentences:
            self.remarks(sentence, bisect(line_ends, sentence.source_span[0]) + 1)

    def remarks(self, result: Result, line: int | None = None) -> None:
        """What goes with an output: warnings, and its heatmap if it has a map."""
        if result.caveat and result.caveat not in self._caveats:
            self._caveats.add(result.caveat)
            note(f"Note: {result.caveat}")
        warn(result, line)
        self._kinds.update(warning.kind for warning in result.warnings)
        self._outputs += 1
        self._warned += bool(result.warnings)
        self._repaired += bool(result.repair)
        if result.attention and not self.as_json:
            # Among lines, standard output is kept line for line with the input.
            console = Console(stderr=line is not None)
            console.print("", Heatmap.cross(result), "")

    def failure(self, error: HeedfulError, line: int) -> None:
        self.output.failures += 1
        note(f"Error: line {line}: {error}")
        details = {"code": error.code.name, "reason": error.reason, "message": str(error)}
        self._placeholder(line, {"error": details | {"request_id": error.request_id}})

    def blank(self, line: int) -> None:
        self._placeholder(line, {"text": ""})

    def _placeholder(self, line: int, record: dict[str, Any]) -> None:
        if self.as_json:
            self._write_json(line, record)
        else:
            self.output.write("")

    def _write_json(self, line: int | None, record: dict[str, Any]) -> None:
        record = {"line": line, **record} if line else record
        text = json.dumps(record, ensure_ascii=False, default=_plain)
        # JSON leaves some control codes bare. Escaped, they are as harmless as they are exact.
        self.output.write(CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def warn(result: Result, line: int | None = None) -> None:
    unknown, others = dict[str, None](), list[str]()
    for warning in result.warnings:
        is_source = warning.kind == "unknown_source"
        text, span = (
            (result.source_text, warning.source) if is_source else (result.text, warning.target)
        )
        if warning.kind.startswith("unknown_") and text and span and span[0] < span[1] <= len(text):
            unknown[repr(text[span[0] : span[1]])] = None
        else:
            others.append(warning.message + _ADVICE.get(warning.kind, ""))
    if unknown:
        more = f" and {len(unknown) - _MOST_SHOWN} more" * (len(unknown) > _MOST_SHOWN)
        _warn(f"the model's vocabulary lacks {', '.join([*unknown][:_MOST_SHOWN])}{more}", line)
    for message in others[:_MOST_SHOWN]:
        _warn(message, line)
    if len(others) > _MOST_SHOWN:
        _warn(f"and {len(others) - _MOST_SHOWN} more; --json has them all", line)


def _warn(message: str, line: int | None) -> None:
    note(f"Warning: line {line}: {message}" if line else f"Warning: {message}")


def _record(result: Result) -> dict[str, Any]:
    record = dict(vars(result))
    del record["source_text"]  # The caller has it, and each sentence would repeat its document.
    if len(result.hypotheses) == 1:  # It would only repeat the result's own fields and maps.
        del record["hypotheses"]
    return record


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return vars(value)
    return value.astype(np.float64).round(6).tolist()
