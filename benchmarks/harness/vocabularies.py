"""Small tokenizers of every family, trained on a few sentences."""

import functools
import io
import json
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers
import transformers
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

ENGLISH = (
    "The old bridge is closed for repairs.",
    "Yesterday my sister did not want to return the borrowed bicycle.",
    "Good night, and thanks for the quick answer!",
    "Bus 12 was late, so we waited 30 minutes in the rain.",
    "Is room 7 free? Bring 4 chairs; the talk starts at 9.",
    "I'm sure it's here, but they don't know what we've done or where you're going.",
    "The pump failed again on Monday: 5 of its 68 valves were (very) lazy.",
    "translate English to German: I am a student.",
    "summarize: Write a << b to shift, then save the file.",
    'Hello there, said Jack. "Keep your X-ray next to the quiz box."',
)
FOREIGN = (
    "Die alte Brücke ist wegen Bauarbeiten geschlossen.",
    "Gestern wollte meine Schwester das geliehene Fahrrad nicht zurückgeben.",
    "Gute Nacht, und vielen Dank für die schnelle Antwort!",
    "Le vieux pont est fermé pour travaux.",
    "Où est la salle 7 ? Il n'y a que 4 chaises près de la fenêtre.",
    "Старый мост закрыт.",
    "다리 공사 중.",
)

TOKENIZER_CLASSES = {
    "t5": "T5Tokenizer",
    "flan-t5": "T5Tokenizer",
    "mt5": "T5Tokenizer",
    "byt5": "ByT5Tokenizer",
    "bart": "BartTokenizer",
    "mbart": "MBartTokenizer",
    "mbart50": "MBart50Tokenizer",
    "pegasus": "PegasusTokenizer",
    "marian": "MarianTokenizer",
    "m2m100": "M2M100Tokenizer",
    "nllb": "NllbTokenizer",
    "t5gemma": "GemmaTokenizer",
    "t5gemma2": "GemmaTokenizer",
}


def write_original_tokenizer(family: str, folder: Path) -> None:
    """Write the files that the family was first published with. Only Gemma has tokenizer.json."""
    folder.mkdir(parents=True, exist_ok=True)
    settings: dict[str, object] = {"tokenizer_class": TOKENIZER_CLASSES[family]}
    t5_ids: dict[str, Any] = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    match family:
        case "t5" | "flan-t5":
            (folder / "spiece.model").write_bytes(_train(**t5_ids))
            settings["clean_up_tokenization_spaces"] = family == "t5"
        case "mt5":
            (folder / "spiece.model").write_bytes(_train(**t5_ids, byte_fallback=True))
            settings["extra_ids"] = 0
        case "pegasus":
            (folder / "spiece.model").write_bytes(_train(**t5_ids, user_defined_symbols="<n>"))
        case "bart":
            _write_byte_pairs(folder)
        case "mbart" | "mbart50":
            (folder / "sentencepiece.bpe.model").write_bytes(_train())  # unigram, despite the name
        case "nllb":
            (folder / "sentencepiece.bpe.model").write_bytes(_train(model_type="bpe"))
            codes = transformers.models.nllb.tokenization_nllb.FAIRSEQ_LANGUAGE_CODES
            settings["extra_special_tokens"] = codes
        case "marian":
            source, target = _train(ENGLISH), _train(FOREIGN)
            (folder / "source.spm").write_bytes(source)
            (folder / "target.spm").write_bytes(target)
            tags = [">>fr<<", ">>de<<", ">>ru<<"]
            _write_vocabulary(folder, ["</s>", "<unk>", *tags, *_pieces(source, target), "<pad>"])
        case "m2m100":
            model = _train(model_type="bpe")
            (folder / "sentencepiece.bpe.model").write_bytes(model)
            _write_vocabulary(folder, ["<s>", "<pad>", "</s>", "<unk>", *_pieces(model)])
            codes = [f"__{code}__" for code in FAIRSEQ_LANGUAGE_CODES["m2m100"]]
            _write_json(folder / "special_tokens_map.json", {"additional_special_tokens": codes})
        case "t5gemma" | "t5gemma2":
            _write_gemma(folder, opens=family == "t5gemma2")
    _write_json(folder / "tokenizer_config.json", settings)


@functools.cache
def _train(sentences: tuple[str, ...] = ENGLISH + FOREIGN, **options: Any) -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        vocab_size=560 if options.get("byte_fallback") else 300,
        hard_vocab_limit=False,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def _pieces(*models: bytes) -> list[str]:
    """The models' ordinary pieces, in an order of their own, as a separate vocab.json has them."""
    processors = [sentencepiece.SentencePieceProcessor(model_proto=model) for model in models]
    return sorted({p.id_to_piece(i) for p in processors for i in range(3, len(p))})


def _write_byte_pairs(folder: Path) -> None:
    trained = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    trained.train_from_iterator(
        ENGLISH + FOREIGN, vocab_size=400, special_tokens=specials, show_progress=False
    )
    trained.save_model(str(folder))
    vocabulary = trained.get_vocab()
    _write_vocabulary(folder, [*sorted(vocabulary, key=vocabulary.__getitem__), "<mask>"])


def _write_gemma(folder: Path, *, opens: bool) -> None:
    """Pairs of characters, which fall back on bytes. If it `opens`, a text begins with <bos>."""
    trained = tokenizers.SentencePieceBPETokenizer(add_prefix_space=False)
    first = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *(f"<0x{x:02X}>" for x in range(256))]
    trained.train_from_iterator(
        ENGLISH + FOREIGN, vocab_size=560, special_tokens=first, show_progress=False
    )
    model = json.loads(trained.to_str())["model"]
    merges = [*map(tuple, model["merges"])]
    tokenizer = transformers.GemmaTokenizer(model["vocab"], merges, add_bos_token=opens)
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))


def _write_vocabulary(folder: Path, tokens: list[str]) -> None:
    _write_json(folder / "vocab.json", {token: index for index, token in enumerate(tokens)})


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2))
