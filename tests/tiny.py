"""Small random checkpoints of every family, written by Transformers.

Each is configured as its family's published checkpoints are. The weights are far larger than at
the start of training, so that a wrong switch in the network changes the output.
"""

import json
import warnings
from pathlib import Path

import torch
import transformers

from benchmarks.harness.sized import randomize
from benchmarks.harness.vocabularies import (
    ENGLISH,
    FOREIGN,
    TOKENIZER_CLASSES,
    write_original_tokenizer,
)

FAMILIES = (
    "t5", "flan-t5", "mt5", "bart", "mbart", "mbart50", "pegasus", "marian", "m2m100", "nllb",
    "t5gemma", "t5gemma2",
)  # fmt: skip

GEMMAS = FAMILIES[-2:]
IMAGE_END = 9  # the id of T5Gemma 2's <end_of_image>
WINDOW = 4  # of their sliding layers, which nearly every source and output outgrows

_ONLY_ORIGINAL_FILES = ("mt5", "mbart50", "marian", "m2m100", "byt5")  # with no tokenizer.json


def write_checkpoint(family, folder, **config_overrides):
    """Write a model and its tokenizer to `folder`. The same arguments give the same weights."""
    folder = Path(folder)
    write_original_tokenizer(family, folder)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*sacremoses")  # Marian's asks for it, and never uses it
        tokenizer = getattr(transformers, TOKENIZER_CLASSES[family]).from_pretrained(folder)
    if family not in _ONLY_ORIGINAL_FILES:
        tokenizer.save_pretrained(folder)

    model_type, settings, decoding = _describe(family, tokenizer)
    settings = _overridden(settings, config_overrides)
    config = transformers.AutoConfig.for_model(model_type, **settings)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(_SEEDS[family])
        model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
        if not settings.get("tie_word_embeddings", True):
            output = model.get_output_embeddings()
            output.weight = torch.nn.Parameter(output.weight.clone())
        randomize(model)
        _shape_outputs(model, tokenizer)
    model.generation_config.update(**decoding)
    model.save_pretrained(folder)
    if family in ("flan-t5", "mt5", "byt5"):
        # Transformers saves these as tied, with a newer key for the scaling. The hub has neither.
        saved = json.loads((folder / "config.json").read_text())
        for key in {"tie_word_embeddings", "scale_decoder_outputs"} - config_overrides.keys():
            saved.pop(key, None)
        (folder / "config.json").write_text(json.dumps({"tie_word_embeddings": False} | saved))
    return folder


def _overridden(settings, overrides):
    """A section's overrides change only the keys that they name."""
    sections = {
        key: _overridden(settings[key], value)
        for key, value in overrides.items()
        if key in ("encoder", "decoder", "text_config")
    }
    return settings | overrides | sections


# Picked for greedy outputs that differ by source and end after 5 to 20 tokens.
_SEEDS = {
    "t5": 25, "flan-t5": 0, "mt5": 4, "bart": 3, "mbart": 4,
    "mbart50": 6, "pegasus": 0, "marian": 0, "m2m100": 11, "nllb": 21, "byt5": 0,
    "t5gemma": 0, "t5gemma2": 0,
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
        case "byt5":
            return "t5", gated | {"vocab_size": len(tokenizer)}, {}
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
        case "t5gemma" | "t5gemma2":
            return family, _gemma(family, len(tokenizer)), {}


def _gemma(family, vocab_size):
    """The caps are low enough to matter. The first's stacks differ in every size."""
    stack = {
        "vocab_size": vocab_size,
        "hidden_size": 48,
        "intermediate_size": 77,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "query_pre_attn_scalar": 20,
        "sliding_window": WINDOW,
        "layer_types": ["sliding_attention", "full_attention"],
        "attn_logit_softcapping": 4.0,
        "final_logit_softcapping": 12.0,
    }
    if family == "t5gemma":
        sizes = {"hidden_size": 60, "intermediate_size": 85, "head_dim": 10}
        heads = {"num_attention_heads": 6, "num_key_value_heads": 3}
        layers = {"num_hidden_layers": 3, "layer_types": None}
        return {"encoder": stack | sizes | heads | layers, "decoder": stack}
    stack["rope_parameters"] = {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1000},
        "sliding_attention": {"rope_type": "default", "rope_theta": 100},
    }
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 8, "patch_size": 4}
    images = {"vision_config": vision, "mm_tokens_per_image": 4, "eoi_token_index": IMAGE_END}
    return {
        "encoder": {"text_config": stack} | images,
        "decoder": stack | {"num_key_value_heads": 1},
    }


def _shape_outputs(model, tokenizer):
    """Left alone, a random model repeats a favourite token and never ends, or ends at once."""
    config, rows, seen = model.config, model.get_output_embeddings().weight, []
    hook = model.lm_head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    length = min(16, getattr(config, "max_position_embeddings", 16))
    sources = tokenizer(
        list(ENGLISH + FOREIGN),
        padding=True,
        truncation=True,
        max_length=length,
        return_tensors="pt",
    )
    targets = torch.randint(4, len(rows), (len(ENGLISH + FOREIGN), length))
    targets[:, 0] = getattr(config, "decoder_start_token_id", tokenizer.bos_token_id)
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


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
