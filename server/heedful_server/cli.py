"""The heedful-server command."""

import asyncio
import logging
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from heedful_server.config import Config, ModelSource
from heedful_server.cores import usable_cores
from heedful_server.errors import ServerError


class _ModelSource(click.ParamType[ModelSource]):
    name = "[NAME=]HUB_ID[@REVISION] | [NAME=]FOLDER"
    envvar_list_splitter = ","

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> ModelSource:
        text = value.strip()
        name, named, source = text.partition("=")
        if os.path.isdir(text):  # noqa: PTH112 (Path.is_dir raises where it has no permission)
            name = source = text
        elif not named:
            name, source = text.partition("@")[0], text
        if not name or not source:
            self.fail(f"{value!r} is not {self.name}", param, ctx)
        return ModelSource(name, source)


class _NamedFile(click.ParamType[tuple[str | None, Path]]):
    name = "[NAME=]FILE"
    envvar_list_splitter = ","

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str | None, Path]:
        text = value.strip()
        name, named, path = text.partition("=")
        is_file = os.path.isfile(text)  # noqa: PTH113 (as above)
        return (name, Path(path)) if named and not is_file else (None, Path(text))


def _count(least: int = 1, most: int = 2**31 - 1) -> dict[str, Any]:
    return {"type": click.IntRange(least, most), "metavar": "N"}


@click.command(
    context_settings={
        "auto_envvar_prefix": "HEEDFUL",
        "show_default": True,
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
    }
)
@click.option(
    "--model",
    type=_ModelSource(),
    multiple=True,
    default=["google-t5/t5-small"],
    help="A model to serve. Of several, the first is the default.",
)
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", **_count(0, 65535), default=50051, help="For gRPC. 0 takes a free one.")
@click.option(
    "--metrics-port", **_count(0, 65535), default=9464, help="For /metrics, /healthz and /readyz."
)
@click.option(
    "--device",
    type=click.Choice(["auto", "cpu"]),
    default="auto",
    expose_value=False,
    help="Where to run. Both mean the CPU.",
)
@click.option(
    "--threads",
    **_count(1, 1024),
    default=usable_cores,
    show_default="the usable cores",
    help="Threads that compute.",
)
@click.option(
    "--precision",
    type=click.Choice(["auto", "int8", "float32", "bfloat16", "float16"]),
    default="auto",
    help="auto is int8 on the native back end, or float32 without it. Floats run on torch.",
)
@click.option(
    "--isa",
    type=click.Choice(["avx2", "avx512-bw", "avx512-vnni", "neon-dot"]),
    help="Use these native kernels instead of the fastest.",
)
@click.option("--require-fast-backend", is_flag=True, help="Exit instead of falling back to torch.")
@click.option("--max-queue", **_count(), default=1024, help="The most requests that may wait.")
@click.option(
    "--max-source-tokens", **_count(), help="At most the model's position table. For T5, 4096."
)
@click.option(
    "--max-new-tokens", **_count(), help="At most the model's position table. For T5, 1024."
)
@click.option("--max-beams", **_count(1, 256), default=16, help="The most beams or samples.")
@click.option(
    "--max-attention-mib", **_count(1, 2000), default=512, help="The most maps in one result."
)
@click.option(
    "--cache-mib",
    **_count(1, 1 << 22),
    default=2048,
    help="The key-value cache, split evenly between models. Only what is used takes memory.",
)
@click.option(
    "--drain-seconds",
    type=click.FloatRange(0),
    metavar="N",
    default=30,
    help="How long accepted calls may go on after SIGTERM.",
)
@click.option(
    "--alignment",
    type=_NamedFile(),
    multiple=True,
    help="Heads from `heedful calibrate`, for the default model or the one named.",
)
@click.version_option(package_name="heedful")
def command(**flags: Any) -> None:
    """Serve encoder-decoder Transformers, and their attention, over gRPC.

    Each flag can also be set as HEEDFUL_<FLAG>, with commas between repeated values.
    """
    config = Config(**flags)
    names = [name for name, _ in config.model]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise click.UsageError(f"two models are named {twice}; give one as NAME={twice}")
    if unknown := next((name for name, _ in config.alignment if name not in (None, *names)), None):
        raise click.UsageError(
            f"--alignment names {unknown}, but the models are {', '.join(names)}"
        )
    if config.precision not in ("auto", "int8") and (config.require_fast_backend or config.isa):
        flag = "--isa" if config.isa else "--require-fast-backend"
        raise click.UsageError(f"{flag} needs int8, but --precision is {config.precision}")

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("heedful_server").setLevel(logging.INFO)
    try:
        from heedful_server.lifecycle import serve  # torch takes seconds, which --help is spared
    except ModuleNotFoundError as error:
        raise ServerError(
            f"{error.name} is missing; install Heedful with its server extra, '.[server]'"
        ) from error
    asyncio.run(serve(config))


def main() -> NoReturn:
    status, message = 0, ""
    try:
        command.main(prog_name="heedful-server", standalone_mode=False)
    except click.ClickException as error:
        status, message = error.exit_code, error.format_message()
    except ServerError as error:
        status, message = 1, str(error)
    except click.Abort:
        status = 130
    if message:
        click.echo(f"heedful-server: {' '.join(message.split())}", err=True)
    # A model may still be loading, and finalizing the interpreter under native code can crash it.
    sys.stdout.flush()
    os._exit(status)
