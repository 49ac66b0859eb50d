"""CommonMark's own examples through a model that only changes the case of letters."""

import html
import json
import re
from pathlib import Path

import click
from markdown_it import MarkdownIt

from benchmarks import corpora
from benchmarks.harness.loading import load
from benchmarks.harness.scripted import Scripted, swap_case
from heedful.v1 import inference_pb2 as pb

MOST_DIFFERENT = 5


def shown(markdown: str) -> str:
    """As a browser would show it, to which an entity is its character and all spaces are one."""
    page = MarkdownIt("commonmark").render(markdown)
    parts = re.split(r"(<pre>.*?</pre>|<[^<>]*>)", page, flags=re.DOTALL)
    parts[::2] = (html.escape(re.sub(r"[ \t\n]+", " ", html.unescape(x))) for x in parts[::2])
    return "".join(parts).casefold()


@click.command(help=__doc__)
@click.option("--data", type=corpora.FOLDER, required=True, help=corpora.DATA_HELP)
def main(data: Path) -> None:
    examples = list(map(json.loads, corpora.read_lines(data / "commonmark/examples.jsonl")))
    pipeline, different, unwarned, kept = (
        Scripted(load("google-t5/t5-small", "int8").served["local"]),
        0,
        0,
        0,
    )
    for example in examples:
        source, how = example["markdown"], {"target_language": "de"}
        reply = pipeline.translate(source, swap_case, format=pb.FORMAT_MARKDOWN, input=how)
        kept += any(warning.kind == pb.WARNING_KIND_KEPT for warning in reply.warnings)
        if shown(reply.text) != shown(source):
            different, unwarned = different + 1, unwarned + (not reply.warnings)
            click.echo(f"Example {example['example']}: {source!r} became {reply.text!r}")
    click.echo(f"{different} of {len(examples)} render differently, {unwarned} with no warning")
    click.echo(f"{kept} have a part that was kept")
    raise SystemExit(different > MOST_DIFFERENT or unwarned > 0)


if __name__ == "__main__":
    main()
