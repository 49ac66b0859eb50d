"""`heedful check`."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import click

from heedful.cli import flags, reading
from heedful.cli.lines import run_lines
from heedful.cli.pairs import parse_pair
from heedful.cli.report import Report
from heedful.cli.writing import open_output
from heedful.client import Client
from heedful.results import Result


@click.command()
@flags.source_flags
@flags.input_file("`source ||| output` lines, or two columns with a tab between.")
@flags.file_flags
@flags.concurrency
@flags.review_flags
@flags.json_output
@click.pass_obj
def check(
    client: Client,
    /,
    file: io.BufferedReader | None,
    path: Path | None,
    encoding: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Judge each `source ||| output` line of --input or standard input.

    Any system may have made the outputs. Writes a line for each: its risk, from 0 to 1, and after
    a tab the kinds of its warnings.
    """
    if options["cite"] and not as_json:
        raise click.UsageError("--cite needs --json.")
    file = reading.input_file(file, path)
    flags.default_priority(options, file)
    with open_output(path) as output, Report(output, as_json) as report:
        run_lines(
            file,
            encoding,
            report,
            parse=partial(parse_pair, allow_no_target=True),
            send=lambda pairs: client.score_many(pairs, check=True, return_errors=True, **options),
            write=lambda _, result, line: report.result(result, line, [_verdict(result)]),
        )


def _verdict(result: Result) -> str:
    if result.risk is None:
        raise click.ClickException("the server is too old to check outputs; upgrade it")
    return f"{result.risk:.3f}\t" + ",".join(dict.fromkeys(x.kind for x in result.warnings))
