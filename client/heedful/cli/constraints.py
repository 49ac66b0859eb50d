"""The constraints: reading their flags, and keeping a cut output from passing for a match."""

import json
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from heedful.cli import reading
from heedful.client import Client
from heedful.errors import HeedfulError, InvalidArgumentError
from heedful.results import Result

NAMES = "choices", "regex", "json_schema", "extractive"


def given(options: dict[str, Any]) -> list[str]:
    """The names of the constraints among the options."""
    return [name for name in NAMES if options.get(name) not in (None, False)]


def read_choices(_: click.Context, __: click.Parameter, values: Sequence[str]) -> list[str] | None:
    """A repeated flag gives one choice each time, exactly. A lone flag lists them all."""
    choices = _listed(values[0]) if len(values) == 1 else list(values)
    if not all(map(str.strip, choices)):
        raise click.BadParameter("a choice cannot be empty")
    if values and len(choices) < 2:  # In `--choices yes no`, the second word would be TEXT.
        raise click.BadParameter(
            "give two or more, as --choices yes,no or as --choices yes --choices no"
        )
    return choices or None


def _listed(text: str) -> list[str]:
    """The items of a JSON list, or else what lies between commas."""
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(text, parse_int=str, parse_float=str), list):
            return [item if isinstance(item, str) else json.dumps(item) for item in items]
    choices = [part.strip() for part in text.split(",")]
    if len(choices) > 1 and text.lstrip().startswith(("['", '["', '"')):
        raise click.BadParameter(
            """a list with quotation marks must be JSON, such as '["yes, often", "no"]'"""
        )
    return choices


def read_schema(context: click.Context, _: click.Parameter, name: str | None) -> str | None:
    """The JSON text in the file. A value that starts with a brace is the schema itself."""
    if name is None:
        return None
    try:
        text = name if name.lstrip().startswith("{") else _schema_file(Path(name), context)
        if not text.strip():
            raise click.BadParameter(f"{name} is empty")
        json.loads(text, parse_int=str)  # The server judges the rest, but knows of no file.
    except OSError as error:
        raise click.BadParameter(f"cannot read {name}: {error.strerror}") from None
    except reading.EncodingError as error:
        raise click.BadParameter(f"{error.fault}. Save it as JSON in UTF-8.") from None
    except json.JSONDecodeError as error:
        near = error.doc[error.pos :].partition("\n")[0][:30]
        raise click.BadParameter(
            f"it is not JSON at line {error.lineno}, column {error.colno}"
            f" ({repr(near) if near else 'the end'}): {error.msg.removesuffix(' at')}"
        ) from None
    except RecursionError:
        raise click.BadParameter("it is nested too deeply") from None
    return text


def _schema_file(path: Path, context: click.Context) -> str:
    written = (context.params.get(name) for name in ("path", "page"))
    if any(isinstance(x, Path) and x.exists() and x.samefile(path) for x in written):
        raise click.UsageError("--output or --report is the schema; name another file.")
    bursts = reading.bursts([path.read_bytes()], None)
    return "\n".join(line for lines in bursts for line in lines).rstrip()


def cut_short(result: Result) -> InvalidArgumentError:
    """The error that stands for an output which the length limit ended."""
    return InvalidArgumentError(
        f"the output was cut at the limit of {len(result.token_ids)} tokens, so it is not a match"
        " and is left out; raise --max-new-tokens, or see it with --json",
        request_id=result.request_id,
    )


def generate_many(
    client: Client, as_json: bool, sources: Iterable[str], /, **options: Any
) -> Generator[Result | HeedfulError, None, None]:
    """As the SDK's, but under a constraint a cut output is an error.

    In a line or a cell, nothing would tell it from a match. JSON has its `finish_reason`.
    """
    must_finish = bool(given(options)) and not as_json
    with closing(client.generate_many(sources, return_errors=True, **options)) as outcomes:
        for outcome in outcomes:
            if must_finish and isinstance(outcome, Result) and outcome.finish_reason == "length":
                yield cut_short(outcome)
            else:
                yield outcome
