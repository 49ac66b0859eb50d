"""Readers for the vocabulary files that are older than tokenizer.json."""

from typing import Any

from google.protobuf.message import DecodeError
from sentencepiece import sentencepiece_model_pb2

from heedful_model.checkpoint.files import Readable, blaming, read_json
from heedful_model.errors import LoadError


def read_sentencepiece(path: Readable) -> Any:
    """The file's `ModelProto`."""
    model = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
    with blaming(path, DecodeError):
        model.ParseFromString(path.read_bytes())
    # A file that is cut between two fields still parses. This field follows the pieces.
    if not model.HasField("normalizer_spec"):
        raise LoadError(f"{path.name} is damaged or cut off (it has no normalizer)")
    return model


def read_byte_pairs(folder: Readable) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """The vocabulary and the merges of a byte-level tokenizer."""
    vocabulary = read_json(folder / "vocab.json")
    with blaming(path := folder / "merges.txt", ValueError):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        pairs = (line.split(" ") for line in lines if line and not line.startswith("#version"))
        merges = [(left, right) for left, right in pairs]
    # The format has no end mark, but each token that opens a word must come from some merge.
    made = {left + right for left, right in merges}
    if any(token[:1] == "Ġ" and token[1:] and token not in made for token in vocabulary):
        raise LoadError("merges.txt is damaged or cut off (it lacks merges that vocab.json needs)")
    return vocabulary, merges
