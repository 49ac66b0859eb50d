"""Learns one SentencePiece vocabulary for both languages, and writes it as Marian's tokenizer."""

import io
import json
import math
import random
import re
import tempfile
import unicodedata
from collections.abc import Sequence

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer, sentencepiece_model_pb2

from heedful_model.training.corpus import Pair
from heedful_model.training.recipe import MAX_TOKENS, TrainingError

END, UNKNOWN = 0, 1  # as in every Marian vocabulary, where <pad> comes last
_MOST_SENTENCES = 1_000_000
_LONGEST = 1000  # characters; SentencePiece skips a sentence of more than 4,192 bytes
_LANGUAGE_TAG = re.compile(r">>[\w-]+<<")  # Marian reads one at the start as a single token


def learn_vocabulary(pairs: Sequence[Pair], size: int | None) -> dict[str, bytes]:
    """The tokenizer's files, by name. A corpus with too few pieces gets fewer than `size`."""
    texts = [text[:_LONGEST] for pair in pairs for text in pair]
    if len(texts) > _MOST_SENTENCES:
        texts = random.Random(0).sample(texts, _MOST_SENTENCES)
    characters = set(" ").union(*texts)
    tags = {tag[0] for source, _ in pairs if (tag := _LANGUAGE_TAG.match(source))}
    added = [*sorted(tags), "<pad>"]
    least = len(characters) + len(added) + 2  # with </s> and <unk>
    if size is None:
        # Distinct words grow about as the root of a text's length (Heaps' law).
        size = least + min(max(3 * math.isqrt(sum(map(len, texts))), 500), 32_000)
    elif size < least:
        raise TrainingError(f"--vocab-size is {size}, but the corpus's characters need {least}")

    model = _train(texts, size - len(added), _normalization(characters))
    processor = SentencePieceProcessor(model_proto=model)
    pieces = [*map(processor.id_to_piece, range(len(processor))), *added]
    settings = {
        "tokenizer_class": "MarianTokenizer",
        "model_max_length": MAX_TOKENS,
        "clean_up_tokenization_spaces": False,
    }
    return {
        "source.spm": model,
        "target.spm": model,
        "vocab.json": json.dumps({piece: index for index, piece in enumerate(pieces)}).encode(),
        "tokenizer_config.json": json.dumps(settings, indent=2).encode(),
    }


def _train(texts: list[str], size: int, rules: str) -> bytes:
    model = io.BytesIO()
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as table:
        print(rules, file=table, flush=True)
        SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_tsv=table.name,
            eos_id=END,
            unk_id=UNKNOWN,
            bos_id=-1,
            minloglevel=2,
        )
    proto = sentencepiece_model_pb2.ModelProto.FromString(model.getvalue())  # type: ignore[attr-defined]
    proto.normalizer_spec.ClearField("normalization_rule_tsv")  # the temporary file's path
    return bytes(proto.SerializeToString())


def _normalization(characters: set[str]) -> str:
    """Rules that normalize a request like the corpus: to NFC, with one kind of space.

    SentencePiece's own are NFKC, under which a model could never write ㅋㅋ, m² or a Chinese comma.
    """
    rules = {unicodedata.normalize("NFD", character): character for character in characters}
    rules |= {space: " " for space in map(chr, range(0x3001)) if space.isspace()}
    return "\n".join(
        f"{' '.join(f'{ord(part):X}' for part in written)}\t{ord(read):X}"
        for written, read in sorted(rules.items())
        if written != read
    )
