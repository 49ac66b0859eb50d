"""Our float32 against Transformers on real data, from published and from re-saved checkpoints."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks import corpora
from benchmarks.corpora import BART, DATA_HELP, FOLDER, T5
from benchmarks.harness.oracle import KINDS, Forced, Oracle
from benchmarks.harness.server import Server
from heedful import Client, Result

# For each model: how many sources get which options, and whether their maps are compared.
_Case = tuple[int, dict[str, Any], bool]
_T5_CASES: list[_Case] = [
    (200, {"max_new_tokens": 256}, True),
    (100, {"max_new_tokens": 96, "num_beams": 4}, False),
]
CASES: dict[str, list[_Case]] = {
    T5: _T5_CASES,
    "google/flan-t5-small": _T5_CASES,
    BART: [(10, {}, False)],
}


@dataclass(frozen=True)
class Expected:
    source: list[int]
    ids: list[int]
    score: float | None
    forced: Forced


def transformers_results(
    oracle: Oracle, sources: Sequence[str], batch: int, options: dict[str, Any]
) -> Iterator[Expected]:
    tokenizer, end = oracle.tokenizer, oracle.config.eos_token_id
    for start in range(0, len(sources), batch):
        texts = sources[start : start + batch]
        inputs = tokenizer(
            texts, padding=True, truncation=True, max_length=1024, return_tensors="pt"
        )
        output = oracle.model.generate(
            **inputs, **options, return_dict_in_generate=True, output_scores=True
        )
        for row, sequence in enumerate(output.sequences[:, 1:].tolist()):
            source = inputs.input_ids[row][inputs.attention_mask[row].bool()].tolist()
            ids = sequence[: sequence.index(end) + 1] if end in sequence else sequence
            score = output.sequences_scores[row].item() if "sequences_scores" in output else None
            forced = oracle.force(source, ids)
            if score:  # its maps are not compared, and an article's encoder map takes 800 MB
                forced = forced._replace(encoder=np.empty(0, np.float32))
            yield Expected(source, ids, score, forced)


def compare(label: str, results: Sequence[Result], expected: Sequence[Expected]) -> bool:
    same = [
        (ours, theirs)
        for ours, theirs in zip(results, expected, strict=True)
        if (ours.source_token_ids, ours.token_ids) == (theirs.source, theirs.ids)
    ]
    errors: dict[str, list[float]] = {"logprobs": [], "scores": [], "maps": []}
    for ours, theirs in same:
        errors["logprobs"].append(
            np.abs(np.subtract(theirs.forced.logprobs, ours.logprobs or 0)).max()
        )
        if theirs.score is not None:
            errors["scores"].append(abs(theirs.score - (ours.score or 0)))
        for kind in KINDS if ours.attention else ():
            difference = getattr(ours.attention, kind) - getattr(theirs.forced, kind)
            errors["maps"].append(np.abs(difference).max())
    worst = {name: max(values) for name, values in errors.items() if values}
    within = ", ".join(f"{name} within {error:.1e}" for name, error in worst.items())
    click.echo(f"{label}: {len(same)} of {len(results)} equal; {within}")
    limits = {"logprobs": 1e-3, "scores": 1e-3, "maps": 1e-4}
    return len(same) >= 0.99 * len(results) and all(worst[name] <= limits[name] for name in worst)


@click.command(help=__doc__)
@click.option("--data", type=FOLDER, required=True, help=DATA_HELP)
@click.option(
    "--model", "models", type=click.Choice(list(CASES)), multiple=True, default=list(CASES)
)
def main(data: Path, models: tuple[str, ...]) -> None:
    passed = True
    for model in models:
        corpus = corpora.articles(data) if model == BART else corpora.sentences(data)
        oracle = Oracle(model)
        with tempfile.TemporaryDirectory() as folder:
            oracle.model.save_pretrained(folder)
            oracle.tokenizer.save_pretrained(folder)
            flags = ("--model", model, "--model", f"saved={folder}", "--cache-mib", 8192)
            with (
                Server(*flags, "--precision", "float32") as server,
                Client(server.target, timeout=3600) as client,
            ):
                for count, options, maps in CASES[model]:
                    sources = sorted(corpus.sources[:count], key=len)
                    batch = 2 if model == BART else 10
                    expected = list(transformers_results(oracle, sources, batch, options))
                    for name in (model, "saved"):
                        results = client.generate_many(
                            sources,
                            model=name,
                            logprobs=True,
                            truncate=True,
                            attention="all" if maps else None,
                            **options,
                        )
                        passed &= compare(f"{name} {options}", list(results), expected)
    if not passed:
        raise click.ClickException("some results differ by more than is allowed")


if __name__ == "__main__":
    main()
