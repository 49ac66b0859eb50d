"""`heedful calibrate`."""

import io
import sys
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click

from heedful._display.terminal import progress_bar
from heedful.cli import flags, reading
from heedful.cli.lines import is_own_fault
from heedful.cli.survey import Survey
from heedful.cli.writing import note, open_output
from heedful.client import Client
from heedful.errors import HeedfulError
from heedful.options import AttentionSpec

_FEWEST_ANCHORS, _ENOUGH_ANCHORS = 20, 200


@click.command()
@flags.source_flags
@flags.input_file("One source a line.")
@flags.file_flags
@click.option(
    "--lines",
    type=click.IntRange(1),
    default=1000,
    metavar="N",
    show_default=True,
    help="Use at most this many.",
)
@flags.decoding_flags
@click.pass_obj
def calibrate(
    client: Client,
    /,
    file: io.BufferedReader | None,
    path: Path | None,
    encoding: str | None,
    lines: int,
    **options: Any,
) -> None:
    """Find the heads that align a model's words, for the server's --alignment.

    Give it a few hundred plain sources that have names and numbers in them, as news has.
    """
    file = reading.input_file(file, path)
    flags.default_priority(options, file)
    numbered = enumerate(chain.from_iterable(reading.bursts(reading.chunks(file), encoding)), 1)
    sources = dict(islice(((n, line) for n, line in numbered if line.strip()), lines))
    if options["num_beams"] is None and options["num_return_sequences"] is None:
        options["num_beams"] = 1  # beams would only take longer

    with open_output(path) as output:
        survey = _survey(client, sources, options)
        found = f"{survey.anchors} anchors in {survey.sentences} lines"
        advice = "give more lines with names and numbers, which the output will repeat"
        if survey.anchors < _FEWEST_ANCHORS:
            raise click.ClickException(f"found {found}, and need {_FEWEST_ANCHORS}; {advice}.")
        [model] = (model for model in client.models() if model.name == survey.model)
        output.results += 1
        output.write_exactly(survey.calibration(model))
    if survey.anchors < _ENOUGH_ANCHORS:
        note(f"Warning: found only {found}; for a surer choice, {advice}.")
    else:
        note(f"Chose the heads from {found}. Give the file to heedful-server --alignment.")


def _survey(client: Client, sources: dict[int, str], options: dict[str, Any]) -> Survey:
    survey = Survey()
    outcomes = client.generate_many(
        sources.values(),
        attention=AttentionSpec(dtype="float16"),
        align=True,
        return_errors=True,
        **options,
    )
    failure = None
    with closing(outcomes), progress_bar(len(sources), sys.stderr.isatty()) as advance:
        for (number, source), outcome in zip(sources.items(), outcomes, strict=True):
            if not isinstance(outcome, HeedfulError):
                survey.add(source, outcome)
            elif is_own_fault(outcome):
                failure = outcome
                note(f"Warning: skipped line {number}: {outcome}")
            else:
                raise outcome
            advance()
    if failure and not survey.sentences:
        raise failure
    return survey
