"""Sentence pairs, from two files as people save them."""

import random
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from heedful._shared.encoding import encoding_of
from heedful_model.training.recipe import TrainingError

Pair: TypeAlias = tuple[str, str]

_FEWEST_TO_HOLD_OUT_FROM = 500
_LINE_END = re.compile(r"\r\n?|\n")  # str.splitlines also cuts at U+2028, which misaligns files


@dataclass(frozen=True)
class Corpus:
    pairs: list[Pair]
    blank: int  # pairs left out because a side was blank


def read_corpus(source: Path, target: Path, encoding: str = "utf-8") -> Corpus:
    sources, targets = read_lines(source, encoding), read_lines(target, encoding)
    shared = min(len(sources), len(targets))
    if any(sources[shared:] + targets[shared:]):  # blank lines at the very end misalign nothing
        raise TrainingError(
            f"{source} has {len(sources):,} lines, but {target} has {len(targets):,};"
            " each line of one must pair with the same line of the other"
        )
    pairs = [pair for pair in zip(sources, targets, strict=False) if all(pair)]
    if not pairs:
        raise TrainingError(f"{source} and {target} have no line with text in both")
    return Corpus(pairs, max(len(sources), len(targets)) - len(pairs))


def read_lines(path: Path, encoding: str) -> list[str]:
    """In NFC, with single spaces. A byte-order mark outranks `encoding`."""
    data = path.read_bytes()
    encoding = encoding_of(data, encoding)
    try:
        text, whole = data.decode(encoding), True
    except LookupError:
        raise TrainingError(f"--encoding is {encoding!r}, which is no text encoding") from None
    except UnicodeDecodeError as error:
        text, whole = error.object[: error.start].decode(encoding), False
    text, nul, _ = text.partition("\0")  # valid in UTF-8, but a sign of UTF-16 with no mark
    # Files that were joined have a mark where each began.
    lines = _LINE_END.split(unicodedata.normalize("NFC", text.replace("\ufeff", "")))
    if nul or not whole:
        fault = "has a NUL byte" if nul else f"is not {encoding} text"
        raise TrainingError(
            f"line {len(lines):,} of {path} {fault};"
            " name its encoding with --encoding, such as cp1252, cp949 or utf-16-le"
        )
    return [" ".join(line.split()) for line in (lines if lines[-1] else lines[:-1])]


def hold_out(pairs: list[Pair], seed: int) -> tuple[list[Pair], list[Pair]]:
    """Pairs to train on, and another 2% to validate on. A tiny corpus is all trained on."""
    distinct = list(dict.fromkeys(pairs))
    if len(distinct) < _FEWEST_TO_HOLD_OUT_FROM:
        return pairs, []
    held = random.Random(seed).sample(distinct, min(len(distinct) // 50, 2000))
    taken = set(held)
    return [pair for pair in pairs if pair not in taken], held
