"""Readers for a tokenizer's files. A file that is missing or damaged is refused by name."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sentencepiece import sentencepiece_model_pb2

from heedful_model.errors import LoadError

TOKENIZER_FILES = (
    "config.json",  # may name the tokenizer's class
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "tokenizer.json",
    "spiece.model",
    "sentencepiece.bpe.model",
    "source.spm",
    "target.spm",
    "vocab.json",
    "merges.txt",
)


@contextmanager
def blaming(culprit: Path | str) -> Iterator[None]:
    """Report any failure inside as a fault of `culprit`."""
    try:
        yield
    except LoadError:
        raise
    except FileNotFoundError:
        raise LoadError(f"{culprit} is missing") from None
    except Exception as error:  # `tokenizers` raises nothing narrower
        detail = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise LoadError(f"{culprit} is damaged or cut off ({detail})") from error


def read_json(path: Path) -> dict[str, Any]:
    with blaming(path):
        content = json.loads(path.read_bytes())
    if not isinstance(content, dict):
        raise LoadError(f"{path} does not hold a JSON object")
    return content


def read_optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def read_sentencepiece(path: Path) -> Any:
    """The file's `ModelProto`."""
    model = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
    with blaming(path):
        model.ParseFromString(path.read_bytes())
    # A file that is cut between two fields still parses. This field follows the pieces.
    if not model.HasField("normalizer_spec"):
        raise LoadError(f"{path} is damaged or cut off (it has no normalizer)")
    return model


def read_byte_pairs(folder: Path) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """The vocabulary and the merges of a byte-level tokenizer."""
    vocabulary = read_json(folder / "vocab.json")
    path = folder / "merges.txt"
    with blaming(path):
        lines = path.read_text(encoding="utf-8").splitlines()
        pairs = (line.split(" ") for line in lines if not line.startswith("#version"))
        merges = [(left, right) for left, right in pairs]
    # The format has no end mark, but each token that opens a word must come from some merge.
    made = {left + right for left, right in merges}
    if any(token[0] == "Ġ" and token[1:] and token not in made for token in vocabulary):
        raise LoadError(f"{path} is damaged or cut off (it lacks merges that vocab.json needs)")
    return vocabulary, merges
