"""`heedful generate`."""

import io
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from heedful._display.terminal import progress_bar
from heedful.cli import flags, reading
from heedful.cli.report import Report
from heedful.cli.writing import note, open_output
from heedful.client import Client
from heedful.errors import (
    DeadlineExceededError,
    HeedfulError,
    InternalError,
    InvalidArgumentError,
    ResourceExhaustedError,
)
from heedful.options import AttentionSpec

# These can be one line's misfortune. Any other error would befall every line, and ends the run.
LINE_ERRORS = (InvalidArgumentError, DeadlineExceededError, ResourceExhaustedError, InternalError)


@click.command()
@click.argument("text", required=False)
@flags.source_flags
@click.option("--input", "file", type=click.File("rb"), metavar="FILE", help="One source a line.")
@flags.file_flags
@click.option(
    "--concurrency", type=click.IntRange(1), default=32, metavar="N", help="Lines in flight."
)
@click.option("--document", is_flag=True, help="Split into sentences, and keep the layout.")
@click.option("--json", "as_json", is_flag=True, help="Write whole results, one to a line.")
@click.option("--logprobs", is_flag=True, help="With --json, include log-probabilities.")
@click.option("--align", is_flag=True, help="With --json, include the word alignment.")
@click.option("--attention", is_flag=True, help="Draw cross-attention; with --json, include it.")
@click.option("--layers", type=flags.indices, metavar="N,...", help="Only these layers' attention.")
@click.option("--heads", type=flags.indices, metavar="N,...", help="Only these heads' attention.")
@flags.decoding_flags
@click.pass_obj
def generate(
    client: Client,
    /,
    text: str | None,
    file: io.BufferedReader | None,
    path: Path | None,
    encoding: str | None,
    concurrency: int,
    document: bool,
    as_json: bool,
    attention: bool,
    layers: list[int] | None,
    heads: list[int] | None,
    **options: Any,
) -> None:
    """Generate the output for TEXT, or for each line of --input or standard input.

    With --document, the input is prose instead, and each of its sentences is a source.

    Decoding options that are left out take the checkpoint's values.
    """
    for name in ("logprobs", "align"):
        if options[name] and not as_json:
            raise click.UsageError(f"--{name} needs --json.")
    if attention:
        # A heatmap shows the mean, so only that need travel.
        options["attention"] = AttentionSpec(
            layers=layers, heads=heads, mean_layers=not as_json, mean_heads=not as_json
        )
    elif layers or heads:
        raise click.UsageError("--layers and --heads need --attention.")

    source = reading.text_or_file(text, file, path)
    one_text = isinstance(source, str) and not document
    if (options["num_return_sequences"] or 1) > 1 and not (one_text or as_json):
        raise click.UsageError("Several outputs for each line or sentence need --json.")

    with open_output(path) as output:
        report = Report(output, as_json)
        if document:
            text = _document(source, encoding)
            report.document(text, client.generate_document(text, **options))
        elif isinstance(source, str):
            _one_text(client, source, report, options)
        else:
            _each_line(client, source, encoding, report, options | {"concurrency": concurrency})
    if output.failures:
        lines = output.failures + output.results
        raise click.ClickException(f"{output.failures} of {lines} lines failed.")


def _document(source: str | io.BufferedReader, encoding: str | None) -> str:
    if isinstance(source, str):  # Like any other output, its own should end a line.
        return source if source.endswith("\n") else source + "\n"
    if source.isatty():
        note("Type the document. Ctrl-D ends.")
    return reading.whole(source, encoding)


def _one_text(client: Client, text: str, report: Report, options: dict[str, Any]) -> None:
    output = report.output
    if report.as_json or not output.is_terminal:
        report.result(text, client.generate(text, **options))
        return
    begun = False
    try:
        with client.stream(text, **options) as stream:
            for piece in stream:
                begun = True
                output.write(piece.text, end="")
    finally:
        if begun:
            output.write("")
    for runner_up in stream.result.hypotheses[1:]:
        output.write(runner_up.text)
    report.remarks(text, stream.result)


def _each_line(
    client: Client,
    file: io.BufferedReader,
    encoding: str | None,
    report: Report,
    options: dict[str, Any],
) -> None:
    if file.isatty():
        note("Type one source a line. Ctrl-D ends.")
    total = reading.count_lines(file, encoding)
    # Results that scroll by are their own sign of progress, and a bar would get in their way.
    scrolling = report.output.is_terminal or ("attention" in options and not report.as_json)
    show_bar = sys.stderr.isatty() and not scrolling and not file.isatty()

    number = 0
    with progress_bar(total, show_bar) as advance:
        # Finishing each burst before reading on answers a writer that waits for its answers.
        for lines in reading.bursts(reading.chunks(file), encoding):
            sources = filter(str.strip, lines)
            with closing(client.generate_many(sources, return_errors=True, **options)) as outcomes:
                for line in lines:
                    number += 1
                    if not line.strip():
                        report.blank(number)
                    elif not isinstance(outcome := next(outcomes), HeedfulError):
                        report.result(line, outcome, number)
                    elif isinstance(outcome, LINE_ERRORS):
                        report.failure(outcome, number)
                    else:
                        raise outcome
                    advance()
