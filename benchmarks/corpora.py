"""The texts to measure on. The public test sets are not in this repository."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import click
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer

T5, FLAN_T5, BART = "google-t5/t5-small", "google/flan-t5-base", "facebook/bart-large-cnn"
BUILD = Path(__file__).parent.parent / "build" / "benchmarks"

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
DATA_HELP = "A folder with wmt14/newstest2014.{en,de} and cnndm/articles.jsonl."


@dataclass(frozen=True)
class Corpus:
    sources: list[str]  # with any task prefix
    references: list[str]
    metric: str

    def first(self, count: int) -> "Corpus":
        return Corpus(self.sources[:count], self.references[:count], self.metric)

    def judge(self, outputs: list[str]) -> float | None:
        """BLEU, or the mean F1 of ROUGE-L, in percent."""
        if not self.references:
            return None
        if self.metric == "BLEU":
            return float(sacrebleu.corpus_bleu(outputs, [self.references]).score)
        scorer = RougeScorer(["rougeL"], use_stemmer=True)
        pairs = zip(self.references, outputs, strict=True)
        scores = [scorer.score(*pair)["rougeL"].fmeasure for pair in pairs]
        return float(100 * sum(scores) / len(scores))


def sentences(data: Path | None) -> Corpus:
    """newstest2014 or, without data, a few sentences of our own that have no references."""
    english = _english(data)
    sources = [f"translate English to German: {line}" for line in read_lines(english)]
    return Corpus(sources, read_lines(english.with_suffix(".de")) if data else [], "BLEU")


def corrections(data: Path | None) -> Corpus:
    """The same sentences, each without its first article, for a model to correct."""
    lines = read_lines(_english(data))
    faulty = (re.sub(r" (the|an?) ", " ", line, count=1) for line in lines)
    return Corpus([f"Fix the grammar of this sentence: {line}" for line in faulty], lines, "BLEU")


def articles(data: Path) -> Corpus:
    rows = [json.loads(line) for line in read_lines(data / "cnndm/articles.jsonl")]
    return Corpus([row["article"] for row in rows], [row["summary"] for row in rows], "ROUGE-L")


def _english(data: Path | None) -> Path:
    return data / "wmt14/newstest2014.en" if data else Path(__file__).with_name("sample.en")


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    except (OSError, UnicodeError) as error:
        raise click.ClickException(f"cannot read {path}: {error}") from error
