"""What came of one line or row, as JSON: whole for --json, and in brief for --resume."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from heedful.errors import HeedfulError
from heedful.results import Citation, Document, Repair, Result, ResultWarning, Sentence

Outcome: TypeAlias = Result | Document | HeedfulError | None  # None if there was nothing to send
R = TypeVar("R", bound=Result)

# All that the count of warnings and the page read of a result.
_BRIEF = "text", "warnings", "risk", "repair", "citations", "extracted", "task", "caveat"
_ORIGIN = "model", "revision", "precision"


def results_of(outcome: Outcome) -> list[Result]:
    if isinstance(outcome, Document):
        return [*outcome.sentences]
    return [outcome] if isinstance(outcome, Result) else []


def origin_of(outcome: Outcome) -> str | None:
    """Names the weights that made it."""
    names = (f"{x.model} at {x.revision[:12]} in {x.precision}" for x in results_of(outcome))
    return next(names, None)


def in_full(outcome: Outcome) -> dict[str, Any]:
    if outcome is None:
        return {"text": ""}
    if isinstance(outcome, HeedfulError):
        details = {"code": outcome.code.name, "reason": outcome.reason, "message": str(outcome)}
        return {"error": details | {"request_id": outcome.request_id}}
    if isinstance(outcome, Document):
        return vars(outcome) | {"sentences": list(map(in_full, outcome.sentences))}
    record = dict(vars(outcome))
    del record["source_text"]  # The caller has it, and each sentence would repeat its document.
    if len(outcome.hypotheses) == 1:  # It would only repeat the result's own fields and maps.
        del record["hypotheses"]
    return record


def plain(value: Any) -> Any:
    """The `default` of `json.dumps`, for the values in either form."""
    if is_dataclass(value):
        return vars(value)
    return value.astype(np.float64).round(6).tolist()


def in_brief(outcome: Outcome) -> dict[str, Any]:
    if outcome is None:
        return {}
    if isinstance(outcome, HeedfulError):
        return {"error": str(outcome)}
    if isinstance(outcome, Result):
        return _some(outcome, "source_text")
    sentences = [_some(x, "source_span", "target_span") for x in outcome.sentences]
    source = outcome.sentences[0].source_text if sentences else None
    return {"source_text": source, "sentences": sentences, "warnings": outcome.warnings}


def from_brief(brief: dict[str, Any]) -> Outcome:
    """The fields that `in_brief` leaves out are None or empty."""
    if "error" in brief:
        return HeedfulError(brief["error"])
    if "sentences" in brief:
        source = {"source_text": brief["source_text"]}
        sentences = [_result(Sentence, x | source) for x in brief["sentences"]]
        return Document("", sentences, "", _warnings(brief))
    return _result(Result, brief) if brief else None


def _some(result: Result, *more: str) -> dict[str, Any]:
    values = {name: getattr(result, name) for name in (*_BRIEF, *_ORIGIN, *more)}
    return {name: value for name, value in values.items() if value not in (None, [])}


def _result(kind: type[R], brief: dict[str, Any]) -> R:
    values: dict[str, Any] = {x.name: brief.get(x.name) for x in fields(kind)}
    values["warnings"] = _warnings(brief)
    values["repair"] = values["repair"] and Repair(**values["repair"])
    values["extracted"] = values["extracted"] and tuple(values["extracted"])
    values["citations"] = [Citation(**x) for x in values["citations"] or ()]
    return kind(**values)


def _warnings(brief: dict[str, Any]) -> list[ResultWarning]:
    return [
        ResultWarning(
            x["kind"], x["message"], *(s and tuple(s) for s in (x["source"], x["target"]))
        )
        for x in brief.get("warnings", ())
    ]
