"""How well tags are placed, and how often a glossary's terms are used."""

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias, TypeVar
from xml.etree import ElementTree

import click
import sacrebleu

from benchmarks import corpora
from benchmarks.documents import kept_share
from benchmarks.harness.server import Server
from heedful import Client, Document

T = TypeVar("T")
Verdicts: TypeAlias = Iterator[tuple[str, bool]]


def markup(client: Client, data: Path) -> Verdicts:
    rows = _rows(data / "markup/ende.jsonl")

    def translate(text: str, **options: Any) -> Document:
        return client.generate_document(text, target_language="de", **options)

    documents = _each(lambda row: translate(row["source"], format="xml"), rows)
    outputs = [document.text for document in documents]
    bare = _each(lambda row: translate("".join(_tree(row["source"]).itertext())).text, rows)
    yield kept_share(documents)
    well_formed = sum(map(_is_well_formed, outputs))
    yield f"{well_formed} of {len(rows)} outputs are well formed", well_formed == len(rows)
    ours, theirs = [*map(_tree, outputs)], [_tree(row["target"]) for row in rows]
    is_right = [_shape(a) == _shape(b) for a, b in zip(ours, theirs, strict=True)]
    share = sum(is_right) / len(rows)
    yield f"{share:.1%} have the reference's structure", share >= 0.98
    references = ["".join(tree.itertext()) for tree in theirs]
    tagged = _bleu(["".join(tree.itertext()) for tree in ours], references)
    plain = _bleu(bare, references)
    yield f"BLEU is {tagged:.2f}, and {plain:.2f} for the bare text", tagged >= plain - 0.3
    runs = [
        pair
        for a, b, right in zip(ours, theirs, is_right, strict=True)
        for pair in zip(_runs(a) if right else [""] * len(_runs(b)), _runs(b), strict=True)
    ]
    within = _bleu(*zip(*runs, strict=True))
    yield f"within tags it is {within:.2f}, {within / plain:.2f} of that", within >= 0.95 * plain


def glossary(client: Client, data: Path) -> Verdicts:
    rows = _rows(data / "glossary/iate.jsonl")

    def run(terms: Callable[[Any], dict[str, str] | None]) -> tuple[float, float]:
        outputs = _each(
            lambda x: client.generate(x["source"], target_language="de", glossary=terms(x)).text,
            rows,
        )
        used = [
            term.lower() in output.lower()
            for row, output in zip(rows, outputs, strict=True)
            for term in row["terms"].values()
        ]
        return sum(used) / len(used), _bleu(outputs, [row["target"] for row in rows])

    (by_chance, plain), (share, bleu) = run(lambda _: None), run(lambda row: row["terms"])
    yield f"{share:.1%} of the terms are used, and {by_chance:.1%} without", share >= 0.97
    yield f"BLEU is {bleu:.2f}, and {plain:.2f} without", bleu >= plain

    text, seconds = "\n\n".join(row["source"] for row in rows[:100]), {10: 0.0, 10_000: 0.0}
    for size in [*seconds] * 2:
        began, terms = time.perf_counter(), {f"term {n}": f"Begriff {n}" for n in range(size)}
        client.generate_document(text, target_language="de", glossary=terms)
        seconds[size] += time.perf_counter() - began
    times = seconds[10_000] / seconds[10]
    yield f"on 100 lines, 10,000 terms take {times:.2f} times as long as ten", times < 1.2


def _rows(path: Path) -> list[Any]:
    return list(map(json.loads, corpora.read_lines(path)))


def _each(translate: Callable[[Any], T], rows: Sequence[Any]) -> list[T]:
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(translate, rows))


def _bleu(outputs: Sequence[str], references: Sequence[str]) -> float:
    return float(sacrebleu.corpus_bleu(outputs, [references]).score)


def _tree(text: str) -> ElementTree.Element:
    return ElementTree.fromstring(f"<root>{text}</root>")


def _is_well_formed(text: str) -> bool:
    try:
        _tree(text)
    except ElementTree.ParseError:
        return False
    return True


def _shape(element: ElementTree.Element) -> object:
    return element.tag, [*map(_shape, element)]


def _runs(element: ElementTree.Element) -> list[str]:
    """The texts between its tags."""
    return re.split("<[^>]*>", ElementTree.tostring(element, "unicode", short_empty_elements=False))


@click.command(help=__doc__)
@click.option("--data", type=corpora.FOLDER, required=True, help=corpora.DATA_HELP)
@click.option("--only", type=click.Choice(["markup", "glossary"]))
def main(data: Path, only: str | None) -> None:
    failed = False
    with Server() as server, Client(server.target, timeout=600) as client:
        for part in (markup, glossary):
            for claim, holds in part(client, data) if only in (None, part.__name__) else ():
                click.echo(f"- {'ok' if holds else 'FAILED'}: {claim}")
                failed |= not holds
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
