"""A document beside its lines sent one by one: BLEU, how time grows, and how much is kept."""

import time
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks import corpora
from benchmarks.corpora import DATA_HELP, FOLDER, Corpus
from benchmarks.harness.server import Server
from heedful import Client, Document

PREFIX = "translate English to German: "
PARAGRAPH = 10  # lines
ALLOWED_LOSS = 1.0  # BLEU
MOST_KEPT = 0.01  # of the sentences
ROOT = Path(__file__).parents[1]


def paragraphs(lines: Sequence[str]) -> list[str]:
    return [" ".join(lines[at : at + PARAGRAPH]) for at in range(0, len(lines), PARAGRAPH)]


def translate(client: Client, document: str) -> tuple[str, float]:
    began = time.perf_counter()
    text = client.generate_document(document, prefix=PREFIX).text
    return text, time.perf_counter() - began


def kept_share(documents: Sequence[Document]) -> tuple[str, bool]:
    """How many sentences were given up, and whether that is few enough."""
    sentences = sum(len(document.sentences) for document in documents)
    kept = sum(x.kind == "kept" for document in documents for x in document.warnings)
    share = kept / sentences
    return f"{kept} of {sentences} sentences are kept, {share:.2%}", share < MOST_KEPT


def manual(client: Client) -> list[Document]:
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    texts = (page.read_text(encoding="utf-8") for page in pages)
    return [client.generate_document(text, prefix=PREFIX, format="markdown") for text in texts]


@click.command(help=__doc__)
@click.option("--data", type=FOLDER, required=True, help=DATA_HELP)
@click.option("--lines", type=click.IntRange(1), default=300, show_default=True)
@click.option(
    "--times",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    help="How many copies the long document has. 0 leaves it out.",
)
def main(data: Path, lines: int, times: int) -> None:
    corpus = corpora.sentences(data).first(lines)
    sources = paragraphs([source.removeprefix(PREFIX) for source in corpus.sources])
    # A document has no lines to match up, so both outputs are scored by paragraph.
    judge = Corpus(sources, paragraphs(corpus.references), "BLEU").judge
    with Server() as server, Client(server.target, timeout=3600) as client:
        began = time.perf_counter()
        by_line = judge(paragraphs([one.text for one in client.generate_many(corpus.sources)]))
        line_seconds = time.perf_counter() - began
        text, seconds = translate(client, "\n\n".join(sources))
        whole = judge(text.split("\n\n"))
        assert by_line is not None
        assert whole is not None
        click.echo(f"{lines} lines, 32 calls at a time: BLEU {by_line:.2f}, {line_seconds:.1f} s")
        click.echo(f"As one document: BLEU {whole:.2f}, {seconds:.1f} s")
        if times:
            _, longer = translate(client, "\n\n".join(sources * times))
            click.echo(f"{times} times as long: {longer:.1f} s, {longer / seconds:.1f} times")
        claim, is_seldom = kept_share(manual(client))
        click.echo(f"In this project's manual, {claim}")
    if not is_seldom:
        raise click.ClickException(f"more than {MOST_KEPT:.0%} of the manual is kept")
    if whole < by_line - ALLOWED_LOSS:
        raise click.ClickException(f"the document loses more than {ALLOWED_LOSS} BLEU")


if __name__ == "__main__":
    main()
