"""The configs of T5Gemma and T5Gemma 2, which have a section for each stack."""

from collections.abc import Callable
from typing import Any

from heedful_model.checkpoint.architecture import (
    ACTIVATIONS,
    Architecture,
    Attention,
    Rotary,
    Side,
    Stack,
    Window,
)
from heedful_model.checkpoint.settings import Settings

_FULL, _SLIDING = "full_attention", "sliding_attention"
_GELU = "gelu_pytorch_tanh"


def t5gemma(config: Settings) -> Architecture:
    def attention(side: Side, stack: Settings, slides: bool) -> Attention:
        key = "rope_scaling" if stack.values.get("rope_scaling") else "rope_parameters"
        rotary = _rotary(stack, stack.section(key), "rope_theta", 10_000)
        size = stack.integer("sliding_window", 4096)
        window = Window(size, size) if side == "encoder" else Window(size - 1, 0)
        cap = _cap(stack, "attn_logit_softcapping", 50)
        return Attention(_scale(stack), cap, rotary, window if slides else None)

    encoder, decoder = config.section("encoder"), config.section("decoder")
    return _gemma(
        config,
        encoder,
        decoder,
        attention,
        period=2,
        vocab_size=256_000,
        trained_positions=encoder.integer("max_position_embeddings", 8192),
        logit_cap=_cap(decoder, "final_logit_softcapping", 30),
        shared_embedding=False,
    )


def t5gemma_2(config: Settings) -> Architecture:
    """Its scores have no cap: Transformers reads attn_logit_softcapping, and does not apply it."""

    def attention(side: Side, stack: Settings, slides: bool) -> Attention:
        stack.require({"use_bidirectional_attention": False})
        rope = stack.section("rope_parameters").section(_SLIDING if slides else _FULL)
        if not slides:
            if (older := stack.section("rope_scaling")).values:
                rope = Settings(older.file, {**rope.values, **older.values})
            rotary = _rotary(stack, rope, "rope_theta", 1_000_000)
            return Attention(_scale(stack), rotary=rotary, head_norm=True)
        size = stack.integer("sliding_window", 4096)
        window = Window((size - 1) // 2, size // 2) if side == "encoder" else Window(size - 1, 0)
        rotary = _rotary(stack, rope, "rope_local_base_freq", 10_000)
        return Attention(_scale(stack), rotary=rotary, window=window, head_norm=True)

    encoder, decoder = config.section("encoder").section("text_config"), config.section("decoder")
    _require_equal(encoder, decoder, "hidden_size", 2304)
    return _gemma(
        config,
        encoder,
        decoder,
        attention,
        period=6,
        vocab_size=262_208,
        trained_positions=encoder.integer("max_position_embeddings", 131_072),
        logit_cap=_cap(decoder, "final_logit_softcapping", 0),
        merged=True,
        image_end_id=config.section("encoder").integer("eoi_token_index", 256_000, least=0),
    )


def _gemma(
    config: Settings,
    encoder: Settings,
    decoder: Settings,
    attention: Callable[[Side, Settings, bool], Attention],
    *,
    period: int,
    vocab_size: int,
    **switches: Any,
) -> Architecture:
    """Unless the config lists the layers' types, the last of each `period` has no window."""

    def stack(side: Side, own: Settings) -> Stack:
        own.require({"attention_bias": False})
        layers, heads = own.integer("num_hidden_layers", 26), own.integer("num_attention_heads", 8)
        if heads % (kv_heads := own.integer("num_key_value_heads", 4)):
            raise own.refuse("num_key_value_heads", f"it must divide the {heads} heads")
        if (d_k := own.integer("head_dim", 256)) % 2:
            raise own.refuse("head_dim", "rotary positions need an even number")
        every = own.integer("sliding_window_pattern", period)
        usual = [_SLIDING if (layer + 1) % every else _FULL for layer in range(layers)]
        types = own.values.get("layer_types", usual)
        is_listed = isinstance(types, list) and len(types) == layers
        if not is_listed or any(kind not in (_FULL, _SLIDING) for kind in types):
            raise own.refuse("layer_types", f"it must say {_FULL} or {_SLIDING} for each layer")
        kinds = {kind: attention(side, own, kind == _SLIDING) for kind in types}
        sizes = own.integer("intermediate_size", 9216), own.integer("hidden_size", 2304)
        return Stack(layers, heads, d_k, *sizes, heads // kv_heads, tuple(kinds[x] for x in types))

    shared = {"vocab_size": vocab_size, "rms_norm_eps": 1e-6, "hidden_activation": _GELU}
    for key, default in shared.items():
        _require_equal(encoder, decoder, key, default)
    return Architecture(
        family=config.values["model_type"],
        vocab_size=decoder.integer("vocab_size", vocab_size),
        encoder=stack("encoder", encoder),
        decoder=stack("decoder", decoder),
        positions="rotary",
        norm="rms_from_one",
        norm_epsilon=decoder.number("rms_norm_eps", 1e-6),
        pre_norm=True,
        output_norm=True,
        activation=decoder.choice("hidden_activation", _GELU, ACTIVATIONS),
        gated=True,
        biases=False,
        tied=config.flag("tie_word_embeddings", True),
        **switches,
    )


def _require_equal(encoder: Settings, decoder: Settings, key: str, default: object) -> None:
    if encoder.values.get(key, default) != decoder.values.get(key, default):
        raise encoder.refuse(key, "it must be the same as the decoder's")


def _rotary(stack: Settings, rope: Settings, older_key: str, base: float) -> Rotary:
    """Before Transformers 5, the base was in the stack's own section, under `older_key`."""
    for settings in (stack, rope):
        settings.require({"partial_rotary_factor": 1})
    older_type = rope.values.get("type", "default")
    is_stretched = rope.choice("rope_type", older_type, {"default": False, "linear": True})
    base = rope.positive("rope_theta", stack.positive(older_key, base))
    return Rotary(base, rope.positive("factor") if is_stretched else 1.0)


def _scale(stack: Settings) -> float:
    return float(stack.positive("query_pre_attn_scalar", 256) ** -0.5)


def _cap(stack: Settings, key: str, default: float) -> float:
    """Here a null turns the cap off, and only a missing key means the default."""
    if key in stack.values:
        return stack.positive(key)
    return 0 if key in stack.nulls else default
