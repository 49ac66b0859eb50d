"""Vocabularies for the `tokenizers` library, from tokenizer.json or from the older files."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tokenizers import Regex, normalizers

from heedful_model.checkpoint.files import Readable, blaming
from heedful_model.errors import LoadError
from heedful_model.tokenizer.config import TokenizerConfig
from heedful_model.tokenizer.files import read_byte_pairs, read_sentencepiece

Pieces = list[tuple[str, float]]  # text and log-probability, in the order of their ids

_FAIRSEQ_SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")


@dataclass(frozen=True)
class UnigramVocabulary:
    pieces: Pieces
    normalizers: list[normalizers.Normalizer]


@dataclass(frozen=True)
class PairVocabulary:
    ids: dict[str, int]
    merges: list[tuple[str, str]]
    normalizers: list[normalizers.Normalizer]


def read_unigram(
    config: TokenizerConfig, older_file: str, arrange: Callable[[Pieces], Pieces]
) -> UnigramVocabulary:
    """`arrange` puts `older_file`'s pieces in the model's order, as tokenizer.json has them."""
    if config.serialized:
        with blaming(config.folder / "tokenizer.json", KeyError, TypeError, ValueError):
            pieces = [(text, score) for text, score in _saved_vocabulary(config, list)]
        return UnigramVocabulary(pieces, _saved_normalizers(config))
    model = read_sentencepiece(_older_file(config, older_file))
    pieces = arrange([(piece.piece, piece.score) for piece in model.pieces])
    return UnigramVocabulary(pieces, _normalizers(model.normalizer_spec.precompiled_charsmap))


def fairseq_order(pieces: Pieces, codes: tuple[str, ...]) -> Pieces:
    """fairseq has four special tokens where SentencePiece has three, and languages at the end."""
    first = [(token, 0.0) for token in _FAIRSEQ_SPECIALS]
    return first + pieces[3:] + [(token, 0.0) for token in (*codes, "<mask>")]


def read_byte_level(config: TokenizerConfig) -> PairVocabulary:
    if config.serialized:
        return _saved_pairs(config)
    _older_file(config, "vocab.json")
    return PairVocabulary(*read_byte_pairs(config.folder), normalizers=[])


def read_fairseq_pairs(config: TokenizerConfig, older_file: str) -> PairVocabulary:
    if config.serialized:
        return _saved_pairs(config)
    model = read_sentencepiece(_older_file(config, older_file))
    tokens = dict.fromkeys([*_FAIRSEQ_SPECIALS, *(piece.piece for piece in model.pieces)])
    ids = {token: index for index, token in enumerate(tokens)}
    # SentencePiece stores no merges: any two pieces may join, the earliest result first.
    halves = ((token[:cut], token[cut:]) for token in ids for cut in range(1, len(token)))
    merges = [(left, right) for left, right in halves if left in ids and right in ids]
    return PairVocabulary(ids, merges, _normalizers(model.normalizer_spec.precompiled_charsmap))


def _older_file(config: TokenizerConfig, name: str) -> Readable:
    if not (config.folder / name).exists():
        raise LoadError(f"it has neither tokenizer.json nor {name}")
    return config.folder / name


def _saved_vocabulary(config: TokenizerConfig, kind: type) -> Any:
    vocabulary = config.serialized["model"]["vocab"]
    if not isinstance(vocabulary, kind):
        raise LoadError("tokenizer.json holds another kind of model than tokenizer_class uses")
    return vocabulary


def _saved_pairs(config: TokenizerConfig) -> PairVocabulary:
    with blaming(config.folder / "tokenizer.json", KeyError, TypeError, ValueError):
        ids = _saved_vocabulary(config, dict)
        saved = config.serialized["model"]["merges"]
        pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in saved)
        merges = [(left, right) for left, right in pairs]
    return PairVocabulary(ids, merges, _saved_normalizers(config))


def _saved_normalizers(config: TokenizerConfig) -> list[normalizers.Normalizer]:
    """Transformers takes only SentencePiece's character map from the saved steps."""
    saved = config.serialized.get("normalizer") or {}
    for step in saved.get("normalizers", [saved]):
        if step.get("precompiled_charsmap"):
            return _normalizers(base64.b64decode(step["precompiled_charsmap"]))
    return []


def _normalizers(character_map: bytes) -> list[normalizers.Normalizer]:
    if not character_map:
        return []
    mapping = normalizers.Precompiled(character_map)
    # The library shifts all offsets if this step deletes a text's first character. Leading
    # control characters are therefore deleted by a step of their own.
    controls = [*range(0x20), *range(0x7F, 0xA0)]
    deleted = "".join(rf"\x{{{c:x}}}" for c in controls if not mapping.normalize_str(chr(c)))
    return [normalizers.Replace(Regex(rf"\A[{deleted}]+"), ""), mapping] if deleted else [mapping]
