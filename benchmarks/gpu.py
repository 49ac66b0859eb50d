"""Heedful through gRPC, beside Transformers and CTranslate2 in-process, on the same GPU.

It needs no network: the models have random weights, and all outputs are equally long.
"""

import asyncio
import shutil
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from itertools import cycle, islice

import click
import torch

from benchmarks import corpora
from benchmarks.corpora import BUILD, Corpus
from benchmarks.harness.sized import OUTPUT_TOKENS, write_sized
from benchmarks.speed import Entry, Track, race, track
from benchmarks.work import Work

_SENTENCES = {"t5-small": 1, "bart-large": 8}  # in a source
_STREAMS = 2  # the most that CTranslate2 is tried with
_SERVER = ("--require-fast-backend", "--cache-mib", "4096")  # the rivals need memory too


@click.command(help=__doc__)
@click.option(
    "--device",
    type=click.Choice(["cuda", "cpu"]),
    default="cuda",
    help="cpu only rehearses the benchmark.",
)
@click.option("--only", type=click.Choice(list(_SENTENCES)), help="Run just this model.")
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
@click.option(
    "--lines",
    type=click.IntRange(1),
    default=256,
    show_default=True,
    help="Sources for many clients; a sixteenth as many for one.",
)
def main(device: str, only: str | None, rounds: int, lines: int) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise click.ClickException("torch finds no GPU")
    names = [name for name in ("ctranslate2", "transformers", "torch", "triton") if find_spec(name)]
    click.echo(
        f"{torch.cuda.get_device_name() if device == 'cuda' else 'A rehearsal on the CPU'};"
        f" {OUTPUT_TOKENS} tokens an output. {', '.join(f'{n} {version(n)}' for n in names)}."
    )
    for name in [only] if only else _SENTENCES:
        many = Work(_checkpoint(name), _sources(lines, _SENTENCES[name]), clients=64, beams=1)
        one = replace(many, corpus=many.corpus.first(-(-lines // 16)), clients=1)
        with asyncio.Runner() as runner, track(runner, _STREAMS, device, _SERVER) as contenders:
            for clients, greedy in (("one client", one), ("64 clients", many)):
                for search, work in (("greedy", greedy), ("beam 4", replace(greedy, beams=4))):
                    entries = _entries(contenders, work, device)
                    race(f"As large as {name}, {clients}, {search}", work, entries, rounds)


def _entries(contenders: Track, work: Work, device: str) -> list[Entry]:
    """The baseline is Transformers for one client, and CTranslate2 for many."""
    ours, rivals = contenders.heedful(work, precision="auto"), []
    if find_spec("ctranslate2"):
        try:
            rivals.append(contenders.rival(work, "float16" if device == "cuda" else "float32"))
        except (RuntimeError, ValueError) as error:  # it may be built for another CUDA than torch
            click.echo(f"CTranslate2 cannot run here: {error}", err=True)
    rivals.insert(0 if work.clients == 1 else 1, contenders.rival(work, "transformers"))
    return [rivals[0], ours, *rivals[1:]]


def _checkpoint(name: str) -> str:
    if not (folder := BUILD / f"random-{name}").exists():
        shutil.rmtree(draft := folder.with_suffix(".draft"), ignore_errors=True)
        write_sized(name, draft).rename(folder)
    return str(folder)


def _sources(count: int, sentences: int) -> Corpus:
    lines = cycle(line.partition(": ")[2] for line in corpora.sentences(None).sources)
    return Corpus([" ".join(islice(lines, sentences)) for _ in range(count)], [], "")


if __name__ == "__main__":
    main()
