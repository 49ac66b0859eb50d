"""The `heedful` command."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from heedful._display.terminal import printable
from heedful._transport import retries
from heedful.cli import flags
from heedful.cli.align import align
from heedful.cli.calibrate import calibrate
from heedful.cli.generate import generate
from heedful.cli.models import models
from heedful.cli.stdio import prepare_standard_streams
from heedful.cli.view import view
from heedful.cli.writing import note
from heedful.client import Client
from heedful.errors import HeedfulError


class _Commands(click.Group):
    """Ends any command that fails with one line, not a traceback."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        prepare_standard_streams()
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:
            raise  # The reader has had enough, and click ends quietly.
        except (HeedfulError, OSError) as error:
            raise click.ClickException(printable(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@flags.connection_flags
@click.pass_context
def main(ctx: click.Context, /, target: str, **options: Any) -> None:
    """Talk to a Heedful server. Start one with `heedful-server`."""
    ctx.with_resource(_notes_on_waiting())
    ctx.obj = ctx.with_resource(Client(target, **options))


@contextmanager
def _notes_on_waiting() -> Iterator[None]:
    """Says why the SDK is waiting for a server, once for each reason."""
    handler, level = _Waiting(), retries.log.level
    retries.log.addHandler(handler)
    retries.log.setLevel(logging.INFO)
    try:
        yield
    finally:
        retries.log.removeHandler(handler)
        retries.log.setLevel(level)


class _Waiting(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._told: set[str | None] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (reason := getattr(record, "reason", None)) not in self._told:
            self._told.add(reason)
            note(f"Waiting: {record.getMessage()}")


main.add_command(generate)
main.add_command(align)
main.add_command(calibrate)
main.add_command(models)
main.add_command(view)
