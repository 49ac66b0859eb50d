"""Presents outcomes: text or JSON on the output, and warnings beside it."""

import json
import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from rich.console import Console

from heedful._display.terminal import CONTROLS
from heedful.cli.writing import Output, note
from heedful.errors import HeedfulError
from heedful.heatmap import Heatmap
from heedful.results import Document, Result

_MOST_UNKNOWNS = 5


class Report:
    """Takes each source's outcome in turn. `line` is None for a text given as an argument."""

    def __init__(self, output: Output, as_json: bool) -> None:
        self.output = output
        self.as_json = as_json

    def result(self, source: str, result: Result, line: int | None = None) -> None:
        # Counted first, so that an interruption cannot find a line written but not counted.
        self.output.results += 1
        if self.as_json:
            self._write_json(line, _record(result))
        else:
            for hypothesis in result.hypotheses:
                self.output.write(hypothesis.text)
        self.remarks(source, result, line)

    def document(self, source: str, document: Document) -> None:
        self.output.results += 1
        if self.as_json:
            sentences = [_record(sentence) for sentence in document.sentences]
            self._write_json(None, vars(document) | {"sentences": sentences})
        else:
            self.output.write_document(document.text)
        line_ends = [match.end() for match in re.finditer(r"\r\n?|\n", source)]
        for sentence in document.sentences:
            self.remarks(source, sentence, bisect(line_ends, sentence.source_span[0]) + 1)

    def remarks(self, source: str, result: Result, line: int | None = None) -> None:
        """What goes with an output: warnings, and its heatmap if it has a map."""
        warn(source, result, line)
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


def warn(source: str, result: Result, line: int | None = None, target: str = "") -> None:
    """`target` is the text that was scored, if it was aligned too."""
    for warning in _warnings(source, target, result):
        note(f"Warning: line {line}: {warning}" if line else f"Warning: {warning}")


def _warnings(source: str, target: str, result: Result) -> Iterator[str]:
    unknown = [source[start:end] for start, end in result.unknown_spans]
    if target and result.spans:
        places = zip(result.tokens, result.spans, strict=True)
        unknown += (target[slice(*span)] for token, span in places if span and token == "<unk>")
    if unknown := list(dict.fromkeys(unknown)):
        shown = ", ".join(map(repr, unknown[:_MOST_UNKNOWNS]))
        if len(unknown) > _MOST_UNKNOWNS:
            shown += f" and {len(unknown) - _MOST_UNKNOWNS} more"
        yield f"the model's vocabulary lacks {shown}"
    if result.truncated:
        yield f"the source was cut to its first {len(result.source_token_ids)} tokens"
    if cut := [output for output in result.hypotheses if output.finish_reason == "length"]:
        length = len(cut[0].token_ids)
        yield f"the output stopped at the limit of {length} tokens; see --max-new-tokens"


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
