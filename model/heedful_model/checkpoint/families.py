"""Each family as a mapping: from its config to an Architecture, and from our tensor names to its.

Defaults for keys that a config leaves out are Transformers' own.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from heedful_model.checkpoint import gemma
from heedful_model.checkpoint.architecture import ACTIVATIONS, Architecture, Attention, Side, Stack
from heedful_model.checkpoint.settings import Settings


@dataclass(frozen=True)
class Family:
    classes: tuple[str, ...]  # what `architectures` may say in config.json
    architecture: Callable[[Settings], Architecture]
    names: Mapping[str, str]  # our name for a part → theirs, with {side} and {layer} to fill in


def _t5(config: Settings) -> Architecture:
    family = config.values["model_type"]
    multilingual = family == "mt5"
    projections = {name: (False, name) for name in ACTIVATIONS}
    projections |= {f"gated-{name}": (True, name) for name in ACTIVATIONS}
    projections["gated-gelu"] = (True, "gelu_new")
    gated, activation = config.choice(
        "feed_forward_proj", "gated-gelu" if multilingual else "relu", projections
    )
    encoder = Stack(
        layers=config.integer("num_layers", 8 if multilingual else 6),
        heads=config.integer("num_heads", 6 if multilingual else 8),
        d_k=config.integer("d_kv", 64),
        d_ff=config.integer("d_ff", 1024 if multilingual else 2048),
        d_model=config.integer("d_model", 512),
        attention=(Attention(scale=1.0),),
    )
    tied = config.flag("tie_word_embeddings", True)
    buckets = config.integer("relative_attention_num_buckets", 32, least=4)
    return Architecture(
        family=family,
        vocab_size=config.integer("vocab_size", 250112 if multilingual else 32128),
        encoder=encoder,
        decoder=replace(encoder, layers=config.integer("num_decoder_layers", encoder.layers)),
        positions="relative",
        relative_buckets=buckets,
        relative_reach=config.integer(
            "relative_attention_max_distance", 128, least=buckets // 2 + 1
        ),
        norm="rms",
        norm_epsilon=config.number("layer_norm_epsilon", 1e-6),
        pre_norm=True,
        activation=config.choice("dense_act_fn", activation, ACTIVATIONS),
        gated=config.flag("is_gated_act", gated),
        biases=False,
        scale_embedding=False,
        # A re-saved Flan-T5 says that it is tied, and sets scale_decoder_outputs to false.
        scale_output=not multilingual and config.flag("scale_decoder_outputs", tied),
        tied=tied,
    )


def _bart_like(config: Settings, vocab_size: int, **switches: Any) -> Architecture:
    family = config.values["model_type"]
    fairseq = switches["positions"] == "fairseq"
    d_model = config.integer("d_model", 1024)

    def stack(side: Side) -> Stack:
        heads = config.integer(f"{side}_attention_heads", 16)
        if d_model % heads:
            raise config.refuse(f"{side}_attention_heads", f"it must divide d_model, {d_model}")
        layers, d_ff = config.integer(f"{side}_layers", 12), config.integer(f"{side}_ffn_dim", 4096)
        return Stack(layers, heads, d_model // heads, d_ff, d_model)

    architecture = Architecture(
        family=family,
        vocab_size=config.integer("vocab_size", vocab_size),
        encoder=stack("encoder"),
        decoder=stack("decoder"),
        max_positions=config.integer("max_position_embeddings", 1024),
        pad_id=config.integer("pad_token_id", 1, least=0) if fairseq else None,
        activation=config.choice("activation_function", "relu" if fairseq else "gelu", ACTIVATIONS),
        scale_embedding=config.flag("scale_embedding", fairseq),
        tied=config.flag("tie_word_embeddings", True),
        **switches,
    )
    config.require(
        {
            "share_encoder_decoder_embeddings": True,
            "decoder_vocab_size": architecture.vocab_size,
            # Old configs state these switches, which Transformers now fixes for each family.
            "normalize_before": architecture.pre_norm,
            "add_final_layer_norm": architecture.pre_norm,
            "normalize_embedding": architecture.embedding_norm,
            "static_position_embeddings": architecture.positions != "learned",
        }
    )
    return architecture


_T5_LAYER = "{side}.block.{layer}.layer"
_T5_FEED_FORWARD = _T5_LAYER + ".{last}"  # the encoder's is sublayer 1, the decoder's 2
_T5_NAMES = {
    "relative_bias": "{side}.block.0.layer.0.SelfAttention.relative_attention_bias",
    "final_norm": "{side}.final_layer_norm",
    **{f"self_attention.{x}": f"{_T5_LAYER}.0.SelfAttention.{x}" for x in "qkvo"},
    "self_attention.norm": f"{_T5_LAYER}.0.layer_norm",
    **{f"cross_attention.{x}": f"{_T5_LAYER}.1.EncDecAttention.{x}" for x in "qkvo"},
    "cross_attention.norm": f"{_T5_LAYER}.1.layer_norm",
    "feed_forward.in": f"{_T5_FEED_FORWARD}.DenseReluDense.wi",
    "feed_forward.gate": f"{_T5_FEED_FORWARD}.DenseReluDense.wi_0",
    "feed_forward.value": f"{_T5_FEED_FORWARD}.DenseReluDense.wi_1",
    "feed_forward.out": f"{_T5_FEED_FORWARD}.DenseReluDense.wo",
    "feed_forward.norm": f"{_T5_FEED_FORWARD}.layer_norm",
}

_BART_LAYER = "{side}.layers.{layer}"
_BART_PROJECTIONS = {"q": "q_proj", "k": "k_proj", "v": "v_proj", "o": "out_proj"}
_BART_NAMES = {
    "positions": "{side}.embed_positions",
    "embedding_norm": "{side}.layernorm_embedding",
    "final_norm": "{side}.layer_norm",
    **{f"self_attention.{x}": f"{_BART_LAYER}.self_attn.{y}" for x, y in _BART_PROJECTIONS.items()},
    "self_attention.norm": f"{_BART_LAYER}.self_attn_layer_norm",
    **{
        f"cross_attention.{x}": f"{_BART_LAYER}.encoder_attn.{y}"
        for x, y in _BART_PROJECTIONS.items()
    },
    "cross_attention.norm": f"{_BART_LAYER}.encoder_attn_layer_norm",
    "feed_forward.in": f"{_BART_LAYER}.fc1",
    "feed_forward.out": f"{_BART_LAYER}.fc2",
    "feed_forward.norm": f"{_BART_LAYER}.final_layer_norm",
}

_GEMMA_LAYER = "{side}.layers.{layer}"
_GEMMA_NAMES = {
    "final_norm": "{side}.norm",
    **{f"self_attention.{x}": f"{_GEMMA_LAYER}.self_attn.{x}_proj" for x in "qkvo"},
    **{f"self_attention.{x}_norm": f"{_GEMMA_LAYER}.self_attn.{x}_norm" for x in "qk"},
    "self_attention.norm": f"{_GEMMA_LAYER}.pre_self_attn_layernorm",
    "self_attention.output_norm": f"{_GEMMA_LAYER}.post_self_attn_layernorm",
    **{f"cross_attention.{x}": f"{_GEMMA_LAYER}.cross_attn.{x}_proj" for x in "qkvo"},
    "cross_attention.norm": f"{_GEMMA_LAYER}.pre_cross_attn_layernorm",
    "cross_attention.output_norm": f"{_GEMMA_LAYER}.post_cross_attn_layernorm",
    "feed_forward.gate": f"{_GEMMA_LAYER}.mlp.gate_proj",
    "feed_forward.value": f"{_GEMMA_LAYER}.mlp.up_proj",
    "feed_forward.out": f"{_GEMMA_LAYER}.mlp.down_proj",
    "feed_forward.norm": f"{_GEMMA_LAYER}.pre_feedforward_layernorm",
    "feed_forward.output_norm": f"{_GEMMA_LAYER}.post_feedforward_layernorm",
}


def _like_bart(*classes: str, **switches: Any) -> Family:
    return Family(classes, partial(_bart_like, **switches), _BART_NAMES)


FAMILIES = {
    "t5": Family(("T5ForConditionalGeneration", "T5WithLMHeadModel"), _t5, _T5_NAMES),
    "mt5": Family(("MT5ForConditionalGeneration", "T5ForConditionalGeneration"), _t5, _T5_NAMES),
    "bart": _like_bart(
        "BartForConditionalGeneration",
        "BartModel",
        vocab_size=50265,
        positions="learned",
        embedding_norm=True,
    ),
    "mbart": _like_bart(
        "MBartForConditionalGeneration",
        vocab_size=50265,
        positions="learned",
        embedding_norm=True,
        pre_norm=True,
        rotates_labels=True,
    ),
    "pegasus": _like_bart(
        "PegasusForConditionalGeneration", vocab_size=50265, positions="sinusoidal", pre_norm=True
    ),
    "marian": _like_bart("MarianMTModel", vocab_size=58101, positions="sinusoidal"),
    "m2m_100": _like_bart(
        "M2M100ForConditionalGeneration", vocab_size=128112, positions="fairseq", pre_norm=True
    ),
    "t5gemma": Family(("T5GemmaForConditionalGeneration",), gemma.t5gemma, _GEMMA_NAMES),
    "t5gemma2": Family(("T5Gemma2ForConditionalGeneration",), gemma.t5gemma_2, _GEMMA_NAMES),
}


def family_of(config: Settings) -> Family:
    family = config.choice("model_type", None, FAMILIES)
    classes = config.values.get("architectures", [])
    if not isinstance(classes, list) or any(name not in family.classes for name in classes):
        raise config.refuse("architectures", f"Heedful serves {family.classes[0]}")
    config.require({"is_encoder_decoder": True, "auto_map": {}, "quantization_config": {}})
    return family
