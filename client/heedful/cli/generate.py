"""`heedful generate`."""

import io
from pathlib import Path
from typing import Any

import click

from heedful.cli import flags, reading
from heedful.cli.lines import run_lines
from heedful.cli.report import Report
from heedful.cli.writing import note, open_output
from heedful.client import Client
from heedful.options import AttentionSpec

_BY_SENTENCE = (
    "Warning: each sentence was summarised by itself, which is likely a mistake. To summarise the"
    " whole text, add --split parts."
)


@click.command()
@click.argument("text", required=False)
@flags.source_flags
@flags.input_file("One source a line.")
@flags.file_flags
@flags.concurrency
@click.option("--document", is_flag=True, help="Split into sentences, and keep the layout.")
@click.option(
    "--split",
    type=click.Choice(["sentences", "parts"]),
    help="With --document: parts, as long as the model reads, are for summaries.",
)
@click.option("--check", is_flag=True, default=None, help="Warn of outputs that look wrong.")
@flags.review_flags
@flags.json_output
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
    split: Any,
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
    for name in ("logprobs", "align", "cite"):
        if options[name] and not as_json:
            raise click.UsageError(f"--{name} needs --json.")
    if attention:
        # A heatmap shows the mean, so the server averages before it sends.
        options["attention"] = AttentionSpec(
            layers=layers, heads=heads, mean_layers=not as_json, mean_heads=not as_json
        )
    elif layers or heads:
        raise click.UsageError("--layers and --heads need --attention.")

    if split and not document:
        raise click.UsageError("--split needs --document.")

    source = reading.text_or_file(text, file, path)
    flags.default_priority(options, source)
    one_text = isinstance(source, str) and not document
    if (options["num_return_sequences"] or 1) > 1 and not (one_text or as_json):
        raise click.UsageError("Several outputs for each line or sentence need --json.")

    with open_output(path) as output, Report(output, as_json) as report:
        if document:
            text = _document(source, encoding)
            answer = client.generate_document(text, split=split, **options)
            report.document(text, answer)
            if not split and len(answer.sentences) > 1 and answer.task == "summarize":
                note(_BY_SENTENCE)
        elif isinstance(source, str):
            _one_text(client, source, report, options)
        else:
            _each_line(client, source, encoding, report, concurrency=concurrency, **options)


def _document(source: str | io.BufferedReader, encoding: str | None) -> str:
    if isinstance(source, str):  # The output copies this line end.
        return source if source.endswith("\n") else source + "\n"
    if source.isatty():
        note("Type the document. Ctrl-D ends.")
    return reading.whole(source, encoding)


def _one_text(client: Client, text: str, report: Report, options: dict[str, Any]) -> None:
    output = report.output
    if report.as_json or not output.is_terminal:
        report.result(client.generate(text, **options))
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
    report.remarks(stream.result)


def _each_line(
    client: Client, file: io.BufferedReader, encoding: str | None, report: Report, **options: Any
) -> None:
    if file.isatty():
        note("Type one source a line. Ctrl-D ends.")
    run_lines(
        file,
        encoding,
        report,
        parse=lambda line: line if line.strip() else None,
        send=lambda sources: client.generate_many(sources, return_errors=True, **options),
        write=lambda _, result, line: report.result(result, line),
        show_bar="attention" not in options or report.as_json,  # Heatmaps go to standard error.
    )
