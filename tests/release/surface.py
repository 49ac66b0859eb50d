"""Every name that a user's program may depend on. Run as a script, it prints them."""

import dataclasses
import inspect
import typing
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

import heedful
from heedful import cli
from heedful.heatmap import Heatmap
from heedful.v1 import inference_pb2, inference_pb2_grpc
from heedful_model.cli import command as model_command
from heedful_server.cli import command as server_command

PROTOCOLS = {f"__{a}{name}__" for a in ("", "a") for name in ("enter", "exit", "iter", "next")}


def sdk():
    for name in heedful.__all__:
        yield from _members(f"heedful.{name}", getattr(heedful, name))
    yield from _members("heedful.heatmap.Heatmap", Heatmap)
    for module in (inference_pb2, inference_pb2_grpc):
        yield from (f"{module.__name__}.{name}" for name in vars(module) if name[0].isupper())


def _members(path, kind):
    yield path
    if typing.is_typeddict(kind):
        yield from (f"{path}[{key}]" for key in kind.__annotations__)
        return
    yield from (f"{path} is {base.__name__}" for base in kind.__mro__[1:] if _is_public(base))
    if dataclasses.is_dataclass(kind):
        yield from (f"{path}.{field.name}" for field in dataclasses.fields(kind))
    elif kind in (heedful.Client, heedful.AsyncClient):
        yield from _parameters(path, kind.__init__)
    for name in sorted({name for base in kind.__mro__ if _is_ours(base) for name in vars(base)}):
        if not name.startswith("_") or name in PROTOCOLS:
            yield f"{path}.{name}"
            if inspect.isroutine(member := getattr(kind, name)) and name not in PROTOCOLS:
                yield from _parameters(f"{path}.{name}", member)


def _is_ours(kind):
    return kind.__module__.startswith("heedful")


def _is_public(kind):
    return kind.__name__ in heedful.__all__


def _parameters(path, function):
    for signature in typing.get_overloads(function) or [function]:
        for place, parameter in enumerate(inspect.signature(signature).parameters.values()):
            if parameter.kind is parameter.VAR_KEYWORD:
                for options in typing.get_args(parameter.annotation):  # none, if any name will do
                    yield from (f"{path}({key}=)" for key in options.__annotations__)
            elif parameter.kind is parameter.KEYWORD_ONLY:
                yield f"{path}({parameter.name}=)"
            elif parameter.name != "self":
                yield f"{path}({place}: {parameter.name})"


def commands():
    yield from _flags("heedful", cli.main)
    yield from _flags("heedful-model", model_command)
    yield from _flags("heedful-server", server_command)


def _flags(path, command):
    prefix = command.context_settings.get("auto_envvar_prefix")
    for parameter in command.params:
        for flag in (*parameter.opts, *parameter.secondary_opts):
            yield f"{path} {flag}"
            yield from (f"{path} {flag} {x}" for x in getattr(parameter.type, "choices", ()))
        if variable := parameter.envvar or (prefix and f"{prefix}_{parameter.name.upper()}"):
            yield f"{path} ${variable}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _flags(f"{path} {name}", subcommand)


def metrics(url):
    with urllib.request.urlopen(url) as page:
        families = text_string_to_metric_families(page.read().decode())
    for family in families:
        yield f"metric {family.name} is a {family.type}"
        for sample in family.samples:
            yield from (f"metric {sample.name}{{{label}}}" for label in sample.labels)


def surface(server):
    return {*sdk(), *commands(), *metrics(server.metrics_url)}


if __name__ == "__main__":
    from benchmarks.harness.server import Server

    with Server() as running:
        print(*sorted(surface(running)), sep="\n")
