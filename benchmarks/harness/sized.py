"""Random checkpoints of published sizes, made with no network.

Every output has the same length, so that all engines do the same work on them.
"""

import json
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.harness.vocabularies import write_original_tokenizer

OUTPUT_TOKENS = 64
CONFIGS = {
    "t5-small": transformers.T5Config(decoder_start_token_id=0),  # the defaults are their sizes
    "bart-large": transformers.BartConfig(normalize_before=False),  # which CTranslate2 reads
}
_SMALL: dict[str, Any] = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 8}
_SMALL |= {"num_key_value_heads": 8, "head_dim": 64, "query_pre_attn_scalar": 64}
_270M: dict[str, Any] = {"hidden_size": 640, "intermediate_size": 2048, "num_hidden_layers": 18}
_270M |= {"num_attention_heads": 4, "num_key_value_heads": 1, "sliding_window": 512}
_270M |= {"vocab_size": 262_144}
_NO_VISION = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
GEMMA_CONFIGS = {
    "t5gemma-s-s": transformers.T5GemmaConfig(encoder=_SMALL, decoder=_SMALL),
    "t5gemma-2-270m-270m": transformers.T5Gemma2Config(
        encoder={"text_config": _270M, "vision_config": _NO_VISION}, decoder=_270M
    ),
}


def write_sized(name: str, folder: Path) -> Path:
    config = {**CONFIGS, **GEMMA_CONFIGS}[name]
    write_original_tokenizer(config.model_type, folder)
    if (path := folder / "vocab.json").exists():  # CTranslate2 wants a token for each row
        tokens = json.loads(path.read_text())
        spare = {f"Ġ{index}": index for index in range(len(tokens), config.vocab_size)}
        path.write_text(json.dumps(tokens | spare))
    transformers.AutoTokenizer.from_pretrained(folder, config=config).save_pretrained(folder)

    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = transformers.AutoModelForSeq2SeqLM.from_config(config)
        if name in CONFIGS:  # Gemma's norms make each part count as it is.
            randomize(model)
        if config.model_type == "bart":
            model.lm_head.weight *= 0.25  # or logits grow with the width
    model.generation_config.update(min_length=OUTPUT_TOKENS + 1, max_length=OUTPUT_TOKENS + 1)
    model.save_pretrained(folder)
    return folder


def write_narrow(folder: Path) -> None:
    """A T5 so small that running it leaves only the host's work to measure."""
    folder.mkdir(parents=True)
    write_original_tokenizer("t5", folder)
    sizes: dict[str, Any] = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_heads": 2, "num_layers": 1}
    config = transformers.T5Config(decoder_start_token_id=0, **sizes)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, config=config)
    config.vocab_size = len(tokenizer)
    torch.manual_seed(0)
    for part in (tokenizer, transformers.AutoModelForSeq2SeqLM.from_config(config)):
        part.save_pretrained(folder)


def randomize(model: Any) -> None:
    """Weights far larger than at the start of training, so that every part affects the output."""
    config = model.config
    is_t5 = config.model_type in ("t5", "mt5")
    is_gemma = config.model_type.startswith("t5gemma")
    scaled_input = getattr(config, "scale_embedding", is_gemma)
    for name, parameter in [*model.named_parameters(), *model.named_buffers()]:
        noise = torch.randn(parameter.shape)
        if "embed_positions" in name and config.model_type not in ("bart", "mbart"):
            continue  # sinusoids
        if "inv_freq" in name or "embed_scale" in name or "vision_tower" in name:
            continue  # constants, and what only images pass through
        if "norm" in name and name.endswith("weight"):
            # Mixed signs keep a tied output matrix from predicting the token it was just given.
            values = noise.sign() * (1 + 0.2 * torch.randn(parameter.shape))
            values -= int(is_gemma)  # It adds the 1 back.
        elif name.endswith(("bias", "eoi_embedding")):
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
                values *= 2  # or they vanish beside T5's large embeddings
        parameter.copy_(values)
