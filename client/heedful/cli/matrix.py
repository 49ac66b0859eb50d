"""A NumPy file that is written a row at a time, so that no run has to hold all of its rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click
import numpy as np
from numpy.typing import NDArray

from heedful._shared import atomic
from heedful.cli.writing import create_partial, note


class Matrix:
    """Rows of float32. Their width is that of the first vector."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.width = self._rows = 0

    def add(self, vector: NDArray[np.float32] | None) -> None:
        """Without a vector, the row is NaN."""
        if vector is not None and not self.width:
            self.width = len(vector)
            self.write_header()
            for _ in range(self._rows):
                self._write_row(None)
        if self.width:
            self._write_row(vector)
        self._rows += 1

    def write_header(self) -> None:
        """NumPy pads the header, so its length does not depend on the number of rows."""
        self._file.seek(0)
        header = {"descr": "<f4", "fortran_order": False, "shape": (self._rows, self.width)}
        np.lib.format.write_array_header_1_0(self._file, header)

    def _write_row(self, vector: NDArray[np.float32] | None) -> None:
        row = np.full(self.width, np.nan) if vector is None else vector
        self._file.write(row.astype("<f4").tobytes())


@contextmanager
def open_matrix(path: Path) -> Iterator[Matrix]:
    """Replaces `path` only after a whole run, and only if something came of that run."""
    path = path.resolve()
    partial, matrix = create_partial(path).path, None

    def keep_finished_rows() -> bool:
        if finished := bool(matrix and matrix.width):
            note(f"Stopped early. The finished rows are in {partial}")
        return finished

    with atomic.replacing(path, partial, keep_finished_rows) as file:
        matrix = Matrix(file)
        try:
            yield matrix
        finally:
            matrix.write_header()
        if not matrix.width:
            raise click.ClickException(f"no line was encoded, so {path} was not written.")
