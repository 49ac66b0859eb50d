"""Small random checkpoints of every family, written by Transformers.

Each is configured as its family's published checkpoints are. The weights are far larger than at
the start of training, so that a wrong switch in the network changes the output.
"""

import functools
import io
import json
import warnings
from pathlib import Path

import sentencepiece
import tokenizers
import torch
import transformers
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

FAMILIES = (
    "t5", "flan-t5", "mt5", "bart", "mbart", "mbart50", "pegasus", "marian", "m2m100", "nllb",
)  # fmt: skip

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


def write_checkpoint(family, folder, **config_overrides):
    """Write a model and its tokenizer to `folder`. The same arguments give the same weights."""
    folder = Path(folder)
    write_original_tokenizer(family, folder)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*sacremoses")  # Marian's asks for it, and never uses it
        tokenizer = getattr(transformers, _TOKENIZER_CLASSES[family]).from_pretrained(folder)
    if family not in _ONLY_ORIGINAL_FILES:
        tokenizer.save_pretrained(folder)

    model_type, settings, decoding = _describe(family, tokenizer)
    config = transformers.AutoConfig.for_model(model_type, **settings | config_overrides)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(_SEEDS[family])
        model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
        if not (settings | config_overrides).get("tie_word_embeddings", True):
            model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
        randomize(model)
        _shape_outputs(model, tokenizer)
    model.generation_config.update(**decoding)
    model.save_pretrained(folder)
    if family in ("flan-t5", "mt5"):
        # Transformers saves these as tied, with a newer key for the scaling. The hub has neither.
        saved = json.loads((folder / "config.json").read_text())
        for key in {"tie_word_embeddings", "scale_decoder_outputs"} - config_overrides.keys():
            saved.pop(key, None)
        _write_json(folder / "config.json", {"tie_word_embeddings": False} | saved)
    return folder


# Models

# Picked for greedy outputs that differ by source and end after 5 to 20 tokens.
_SEEDS = {
    "t5": 25, "flan-t5": 0, "mt5": 4, "bart": 3, "mbart": 4,
    "mbart50": 6, "pegasus": 0, "marian": 0, "m2m100": 11, "nllb": 21,
}  # fmt: skip


def _describe(family, tokenizer):
    """The family's model type, its config and its decoding defaults."""
    pad, end = tokenizer.pad_token_id, tokenizer.eos_token_id
    common = {"vocab_size": len(tokenizer), "d_model": 48, "pad_token_id": pad, "eos_token_id": end}
    t5 = common | {
        "vocab_size": len(tokenizer) + 5,  # spare rows, which no token names
        "num_layers": 3,
        "num_decoder_layers": 2,  # Transformers cannot generate with a deeper decoder than encoder
        "num_heads": 4,
        "d_kv": 12,
        "d_ff": 77,
        "decoder_start_token_id": pad,
    }
    gated = t5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "d_kv": 16}
    bart = common | {
        "encoder_layers": 2,
        "decoder_layers": 3,
        "encoder_attention_heads": 4,
        "decoder_attention_heads": 4,
        "encoder_ffn_dim": 77,
        "decoder_ffn_dim": 85,
        "max_position_embeddings": 128,
        "decoder_start_token_id": end,
    }
    scaled = bart | {"scale_embedding": True}
    relu = scaled | {"activation_function": "relu"}
    forced_end = {"forced_eos_token_id": end}
    match family:
        case "t5":
            return "t5", t5, {}
        case "flan-t5":
            return "t5", gated, {}
        case "mt5":
            return "mt5", gated, {}
        case "bart":
            return "bart", bart, forced_end | {"forced_bos_token_id": tokenizer.bos_token_id}
        case "mbart":
            romanian = tokenizer.convert_tokens_to_ids("ro_RO")
            return "mbart", scaled | {"decoder_start_token_id": romanian}, forced_end
        case "mbart50":
            return "mbart", relu, forced_end
        case "pegasus":
            return "pegasus", relu | {"decoder_start_token_id": pad}, forced_end
        case "marian":
            marian = scaled | {"activation_function": "swish", "decoder_start_token_id": pad}
            banned_pad = {"bad_words_ids": [[pad]], "renormalize_logits": True}
            return "marian", marian, forced_end | banned_pad
        case "m2m100":
            return "m2m_100", relu | {"vocab_size": len(tokenizer) + 8}, {}
        case "nllb":
            return "m2m_100", relu | {"vocab_size": len(tokenizer) + 2}, {}


def randomize(model):
    config = model.config
    is_t5 = config.model_type in ("t5", "mt5")
    scaled_input = getattr(config, "scale_embedding", False)
    for name, parameter in [*model.named_parameters(), *model.named_buffers()]:
        noise = torch.randn(parameter.shape)
        if "embed_positions" in name and config.model_type not in ("bart", "mbart"):
            continue  # sinusoids
        if "norm" in name and name.endswith("weight"):
            # Mixed signs keep a tied output matrix from predicting the token it was just given.
            values = noise.sign() * (1 + 0.2 * torch.randn(parameter.shape))
        elif name.endswith("bias"):
            values = 0.1 * noise
        elif "relative_attention_bias" in name:
            values = noise
        elif name.endswith("shared.weight") and is_t5:
            values = 3 * noise
        elif name.endswith(("shared.weight", "embed_tokens.weight", "lm_head.weight")):
            values = noise * (0.25 if scaled_input else 0.35)
        elif "embed_positions" in name:
            values = noise * (1.0 if scaled_input else 0.35)
        else:
            values = noise / parameter.shape[1] ** 0.5
            if name.endswith(".q.weight"):
                values *= 2 / config.d_kv**0.5  # T5 leaves this division to its weights
            elif name.endswith("q_proj.weight"):
                values *= 2
            elif name.endswith("out_proj.weight"):
                values *= 0.6  # or averaging over positions makes every step alike
            elif name.endswith((".o.weight", ".wo.weight")):
                values *= 2  # to be heard beside T5's large embeddings
        parameter.copy_(values)


def _shape_outputs(model, tokenizer):
    """Left alone, a random model repeats a favourite token and never ends, or ends at once."""
    config, rows, seen = model.config, model.lm_head.weight, []
    hook = model.lm_head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    length = min(16, getattr(config, "max_position_embeddings", 16))
    sources = tokenizer(
        list(ENGLISH + FOREIGN),
        padding=True,
        truncation=True,
        max_length=length,
        return_tensors="pt",
    )
    targets = torch.randint(4, config.vocab_size, (len(ENGLISH + FOREIGN), length))
    targets[:, 0] = config.decoder_start_token_id
    for _ in range(4):  # tied rows are inputs too, so moving them moves the goal
        logits = model(**sources, decoder_input_ids=targets).logits
        states = seen.pop()  # [sentence, step, d_model]
        usual, first = states[:, 1:].mean((0, 1)), states[:, 0].mean(0)
        shortfall = logits.max(-1).values - logits[..., config.eos_token_id]
        # The end token should win one step in twelve, and seldom the first.
        lift = torch.stack([shortfall[:, 1:].quantile(1 / 12), shortfall[:, 0].mean() - 3])
        end_row = rows[config.eos_token_id] + 0.7 * torch.stack([usual, first]).pinverse() @ lift
        rows -= torch.outer(rows @ usual, usual) / usual.dot(usual)  # no favourites
        rows[config.eos_token_id] = end_row
    hook.remove()


# Tokenizers

_TOKENIZER_CLASSES = {
    "t5": "T5Tokenizer",
    "flan-t5": "T5Tokenizer",
    "mt5": "T5Tokenizer",
    "bart": "BartTokenizer",
    "mbart": "MBartTokenizer",
    "mbart50": "MBart50Tokenizer",
    "pegasus": "PegasusTokenizer",
    "marian": "MarianTokenizer",
    "m2m100": "M2M100Tokenizer",
    "nllb": "NllbTokenizer",
}
_ONLY_ORIGINAL_FILES = ("mt5", "mbart50", "marian", "m2m100")  # no tokenizer.json on the hub


def write_original_tokenizer(family, folder):
    """Write the files that the family was first published with: no tokenizer.json."""
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"tokenizer_class": _TOKENIZER_CLASSES[family]}
    t5_ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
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
    _write_json(folder / "tokenizer_config.json", settings)


@functools.cache
def _train(sentences=ENGLISH + FOREIGN, **options):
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


def _pieces(*models):
    """The models' ordinary pieces, in an order of their own, as a separate vocab.json has them."""
    processors = [sentencepiece.SentencePieceProcessor(model_proto=model) for model in models]
    return sorted({p.id_to_piece(i) for p in processors for i in range(3, len(p))})


def _write_byte_pairs(folder):
    trained = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    trained.train_from_iterator(
        ENGLISH + FOREIGN, vocab_size=400, special_tokens=specials, show_progress=False
    )
    trained.save_model(str(folder))
    vocabulary = trained.get_vocab()
    _write_vocabulary(folder, [*sorted(vocabulary, key=vocabulary.get), "<mask>"])


def _write_vocabulary(folder, tokens):
    _write_json(folder / "vocab.json", {token: index for index, token in enumerate(tokens)})


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def _write_json(path, value):
    path.write_text(json.dumps(value, indent=2))
