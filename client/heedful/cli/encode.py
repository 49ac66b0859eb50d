"""`heedful encode`."""

import io
from contextlib import ExitStack
from pathlib import Path
from typing import Any, get_args

import click
import numpy as np

from heedful._shared import atomic
from heedful.cli import flags, outcomes, reading
from heedful.cli.lines import run_lines
from heedful.cli.matrix import Matrix, open_matrix
from heedful.cli.report import warn_of_source
from heedful.cli.writing import Output, is_replaceable, note, open_output, to_json
from heedful.client import Client
from heedful.errors import HeedfulError
from heedful.options import Pooling
from heedful.results import Encoding


@click.command()
@click.argument("text", required=False)
@flags.source_flags
@flags.input_file("One source a line.")
@flags.file_flags
@flags.concurrency
@click.option(
    "--pooling",
    type=click.Choice(get_args(Pooling)),
    help="One vector for each source, and not one for each token.",
)
@click.pass_obj
def encode(
    client: Client,
    /,
    text: str | None,
    file: io.BufferedReader | None,
    path: Path | None,
    encoding: str | None,
    concurrency: int,
    **options: Any,
) -> None:
    """Write the encoder's states for TEXT, or for each line of --input or standard input.

    Each source gives a line of JSON. With --output FILE.npy, the states alone go into a NumPy
    file. For lines, that needs --pooling, and has a row for each line.
    """
    source = reading.text_or_file(text, file, path)
    flags.default_priority(options, source)
    if path and path.suffix.lower() == ".npz":
        raise click.UsageError("The states are one array; name the output FILE.npy.")
    npy = path if path and path.suffix.lower() == ".npy" else None
    if isinstance(source, str):
        _one_text(client, source, path, npy, options)
        return
    if npy and not options["pooling"]:
        raise click.UsageError("A .npy file has one vector for each line, so add --pooling mean.")
    if npy and not is_replaceable(npy):
        raise click.UsageError("A .npy file for lines must be a regular file, not a pipe.")
    if source.isatty():
        note("Type one source a line. Ctrl-D ends.")
    with ExitStack() as stack:
        if npy:
            writer = _Writer(Output(io.StringIO()), stack.enter_context(open_matrix(npy)))
        else:
            writer = _Writer(stack.enter_context(open_output(path)))
        run_lines(
            source,
            encoding,
            writer,
            parse=lambda line: line if line.strip() else None,
            send=lambda sources: client.encode_many(
                sources, return_errors=True, concurrency=concurrency, **options
            ),
            describe=lambda *_: "",
        )
    writer.output.check()


def _one_text(
    client: Client, text: str, path: Path | None, npy: Path | None, options: dict[str, Any]
) -> None:
    if npy:
        result, data = client.encode(text, **options), io.BytesIO()
        np.save(data, result.states)
        atomic.save(npy, data.getvalue())
        warn_of_source(result)
    else:
        with open_output(path) as output:
            _Writer(output).add(client.encode(text, **options))


class _Writer:
    """Writes each outcome as a line of JSON or a row of the matrix. `output` counts them all."""

    resumed = 0

    def __init__(self, output: Output, matrix: Matrix | None = None) -> None:
        self.output, self._matrix = output, matrix

    def add(
        self, outcome: Encoding | HeedfulError | None, line: int | None = None, _: str = "", /
    ) -> None:
        self.output.results += isinstance(outcome, Encoding)
        self.output.failures += isinstance(outcome, HeedfulError)
        if self._matrix:
            self._matrix.add(outcome.states if isinstance(outcome, Encoding) else None)
        else:
            record = ({"line": line} if line else {}) | _record(outcome)
            self.output.write_exactly(to_json(record, default=outcomes.plain) + "\n")
        if isinstance(outcome, HeedfulError):
            note(f"Error: line {line}: {outcome}")
        elif outcome:
            warn_of_source(outcome, line)


def _record(outcome: Encoding | HeedfulError | None) -> dict[str, Any]:
    if isinstance(outcome, Encoding):
        return {name: value for name, value in vars(outcome).items() if name != "source_text"}
    return outcomes.in_full(outcome) if outcome else {"states": None}
