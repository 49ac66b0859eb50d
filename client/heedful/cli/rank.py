"""`heedful rank`."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from heedful.cli import flags, reading
from heedful.cli.report import Report
from heedful.cli.writing import note, open_output
from heedful.client import Client


@click.command()
@click.argument("text")
@click.argument("candidates", nargs=-1)
@flags.source_flags
@flags.input_file("One candidate a line.")
@flags.file_flags
@flags.json_output
@flags.top_logprobs
@flags.mask_heads
@click.pass_obj
def rank(
    client: Client,
    /,
    text: str,
    candidates: Sequence[str],
    file: io.BufferedReader | None,
    path: Path | None,
    encoding: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Score CANDIDATES, or the lines of --input or standard input, as outputs for TEXT.

    Writes a line for each, the likeliest first: its log-probability, its share of the probability
    of them all, and its text, with tabs between. With --json, they stay in the order given.
    """
    flags.check_top_logprobs(options, as_json)
    if candidates and file:
        raise click.UsageError("Give CANDIDATES or --input, not both.")
    if not candidates:
        bursts = reading.bursts(reading.chunks(reading.input_file(file, path)), encoding)
        candidates = [line.strip() for lines in bursts for line in lines if line.strip()]
    with open_output(path) as output:
        results = client.rank(text, candidates, **options)
        if as_json:
            report = Report(output, as_json)
            for result in results:
                report.add(result)
            return
        scores = np.array([result.score for result in results])
        shares = np.exp(scores - np.logaddexp.reduce(scores))
        for index in np.argsort(-scores, kind="stable"):
            output.results += 1
            output.write(f"{scores[index]:.3f}\t{shares[index]:.3f}\t{candidates[index]}")
    for warning in dict.fromkeys(x.message for result in results for x in result.warnings):
        note(f"Warning: {warning}")
