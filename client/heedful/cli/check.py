"""`heedful check`."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import click

from heedful.cli import flags, reading
from heedful.cli.job import open_report, review_options
from heedful.cli.lines import run_lines
from heedful.cli.pairs import parse_pair
from heedful.client import Client
from heedful.results import Result


@click.command()
@flags.source_flags
@flags.input_file("`source ||| output` lines, or two columns with a tab between.")
@flags.file_flags
@flags.job_flags
@flags.concurrency
@flags.review_flags
@flags.json_output
@flags.top_logprobs
@flags.mask_heads
@click.pass_obj
def check(
    client: Client,
    /,
    file: io.BufferedReader | None,
    path: Path | None,
    encoding: str | None,
    resume: bool,
    page: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Judge each `source ||| output` line of --input or standard input.

    Any system may have made the outputs. Writes a line for each: its risk, from 0 to 1, and after
    a tab the kinds of its warnings.
    """
    flags.check_top_logprobs(options, as_json)
    options = review_options(options, as_json, page) | {"check": True}
    file = reading.input_file(file, path)
    flags.default_priority(options, file)
    with open_report(file, path, page, resume, as_json) as report:
        run_lines(
            file,
            encoding,
            report,
            parse=partial(parse_pair, allow_no_target=True),
            send=lambda pairs: client.score_many(pairs, return_errors=True, **options),
            describe=lambda _, result: _verdict(result),
        )


def _verdict(result: Result) -> str:
    return f"{result.risk:.3f}\t" + ",".join(dict.fromkeys(x.kind for x in result.warnings))
