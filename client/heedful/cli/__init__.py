"""The `heedful` command."""

import io
import sys
from typing import Any

import click

from heedful.cli.generate import generate
from heedful.cli.models import models
from heedful.client import Client
from heedful.endpoint import DEFAULT_TARGET, DEFAULT_TIMEOUT
from heedful.errors import HeedfulError
from heedful.terminal import printable


class _Commands(click.Group):
    """Ends any command that fails with one line, not a traceback."""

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
@click.option(
    "--target",
    default=DEFAULT_TARGET,
    envvar="HEEDFUL_TARGET",
    metavar="HOST:PORT",
    show_default=True,
    show_envvar=True,
    help="The server's address.",
)
@click.option(
    "--timeout",
    default=DEFAULT_TIMEOUT,
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    show_default=True,
    help="How long each call may take.",
)
@click.pass_context
def main(ctx: click.Context, target: str, timeout: float) -> None:
    """Talk to a Heedful server. Start one with `heedful-server`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Files and pipes get UTF-8 whatever the locale. A terminal shows what it can.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    ctx.obj = ctx.with_resource(Client(target, timeout=timeout))


main.add_command(generate)
main.add_command(models)
