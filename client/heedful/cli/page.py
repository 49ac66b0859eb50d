"""The page that --report writes."""

from typing import Any

from heedful import viewer
from heedful.errors import HeedfulError
from heedful.results import Result, ResultWarning
from heedful.viewer import texts

_WARNED = 0.5  # the risk that places an output which has warnings, but was not checked


class Page:
    """Takes a file's outcomes in order, and keeps only their texts and findings.

    `line` is None for a text that came from no file.
    """

    def __init__(self) -> None:
        self._rows: list[dict[str, Any]] = []
        self._models: set[str] = set()
        self._caveats: set[str] = set()

    def add(self, result: Result, line: int | None) -> None:
        self._add_row(line, **texts.in_brief(result._content()))
        self._models.add(f"{result.model} ({result.precision})")
        if result.caveat:
            self._caveats.add(result.caveat)

    def add_warning(self, warning: ResultWarning, line: int | None) -> None:
        """For a document's warning that belongs to none of its sentences."""
        self._add_row(line, warnings=[{"kind": warning.kind, "message": warning.message}])

    def add_failure(self, error: HeedfulError, line: int | None) -> None:
        self._add_row(line, error=str(error))

    def html(self) -> str:
        rows = sorted(self._rows, key=_urgency, reverse=True)  # Ties stay in the file's order.
        return viewer.report(rows, sorted(self._models), sorted(self._caveats))

    def _add_row(self, line: int | None, **fields: Any) -> None:
        self._rows.append({"index": len(self._rows), "line": line, **fields})


def _urgency(row: dict[str, Any]) -> tuple[bool, bool, float, int]:
    """Failures, then the warnings of no sentence, then outputs by their risk."""
    warnings = len(row.get("warnings", ()))
    risk = row.get("risk", _WARNED if warnings else 0)
    return "error" in row, "output" not in row, risk, warnings
