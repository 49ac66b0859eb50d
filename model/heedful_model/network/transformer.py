"""The Transformer of "Attention Is All You Need", written once for every family and back end.

Activations are [rows, d_model]. The attention function itself is in attention.py.
"""

import math
from collections.abc import Callable
from typing import Generic

import torch

from heedful_model.checkpoint.architecture import Activation, Side
from heedful_model.checkpoint.weights import Part, Weights
from heedful_model.network.ops import B, Heads, Linear, Ops, X


class Builder(Generic[X, B]):
    """Makes a back end's layers from a checkpoint's weights."""

    def __init__(self, ops: Ops[X, B], weights: Weights) -> None:
        self.ops = ops
        self.weights = weights
        self.architecture = weights.architecture

    def linear(
        self, *parts: Part, outputs: int, inputs: int, activation: Activation | None = None
    ) -> Linear[X]:
        """Several parts that read the same input run as one product, their outputs side by side."""
        pairs = [self.weights.linear(part, outputs, inputs) for part in parts]
        weight = torch.cat([weight for weight, _ in pairs]) if parts[1:] else pairs[0][0]
        biases = [bias for _, bias in pairs if bias is not None]
        return self.ops.linear(weight, torch.cat(biases) if biases else None, activation)

    def norm(self, part: Part, *, used: bool = True, gain: float = 1.0) -> Callable[[X], X]:
        if not used:
            return lambda x: x
        weight, bias = self.weights.norm(part)
        bias = None if bias is None else bias * gain
        return self.ops.norm(weight * gain, bias, self.architecture.norm_epsilon)

    def heads(self, part: Part, bias: torch.Tensor | None = None) -> Heads:
        stack = self.architecture.stack(part.side)
        scale = 1 / math.sqrt(stack.d_k) if self.architecture.scale_scores else 1.0
        return Heads(part.layer, stack.heads, stack.d_k, scale, bias)


class Sublayer(Generic[X, B]):
    """Norm(x + Sublayer(x)) as in the paper, or x + Sublayer(Norm(x)) as in most later models.

    A subclass computes `inner`, whose result is projected back to d_model and added to x.
    """

    def __init__(self, build: Builder[X, B], part: Part, output: str, width: int) -> None:
        self.pre_norm = build.architecture.pre_norm
        self.norm = build.norm(part / "norm")
        self.output = build.linear(part / output, outputs=build.architecture.d_model, inputs=width)

    def __call__(self, x: X, batch: B) -> X:
        if self.pre_norm:
            return self.output(self.inner(self.norm(x), batch), plus=x)
        return self.norm(self.output(self.inner(x, batch), plus=x))

    def inner(self, x: X, batch: B) -> X:
        raise NotImplementedError


class SelfAttention(Sublayer[X, B]):
    """MultiHead(x) = Concat(head₁ … headₕ) Wᴼ, where headᵢ = Attention(x Wᵢᑫ, x Wᵢᴷ, x Wᵢⱽ)."""

    def __init__(self, build: Builder[X, B], side: Side, layer: int) -> None:
        part = Part(side, "self_attention", layer)
        heads = build.heads(part, build.weights.relative_bias(side))
        width, d_model = heads.count * heads.d_k, build.architecture.d_model
        super().__init__(build, part, "o", width)
        self.qkv = build.linear(part / "q", part / "k", part / "v", outputs=width, inputs=d_model)
        ops = build.ops
        self.attend = (ops.encoder_attention if side == "encoder" else ops.decoder_attention)(heads)

    def inner(self, x: X, batch: B) -> X:
        return self.attend(self.qkv(x), batch)


class CrossAttention(Sublayer[X, B]):
    """Multi-head attention whose keys and values come, once per source, from the encoder."""

    def __init__(self, build: Builder[X, B], layer: int) -> None:
        part = Part("decoder", "cross_attention", layer)
        heads = build.heads(part)
        width, d_model = heads.count * heads.d_k, build.architecture.d_model
        super().__init__(build, part, "o", width)
        self.q = build.linear(part / "q", outputs=width, inputs=d_model)
        self.kv = build.linear(part / "k", part / "v", outputs=width, inputs=d_model)
        self.store = build.ops.write_kv(heads)
        self.attend = build.ops.cross_attention(heads)

    def write_kv(self, encoded: X, batch: B) -> None:
        self.store(self.kv(encoded), batch)

    def inner(self, x: X, batch: B) -> X:
        return self.attend(self.q(x), batch)


class FeedForward(Sublayer[X, B]):
    """FFN(x) = activation(x W₁) W₂, or (activation(x W₁) · x V) W₂ where it is gated."""

    def __init__(self, build: Builder[X, B], side: Side, layer: int) -> None:
        part, architecture = Part(side, "feed_forward", layer), build.architecture
        d_ff, d_model = architecture.stack(side).d_ff, architecture.d_model
        super().__init__(build, part, "out", d_ff)
        self.hidden = build.linear(
            part / ("gate" if architecture.gated else "in"),
            outputs=d_ff,
            inputs=d_model,
            activation=architecture.activation,
        )
        self.value = None
        if architecture.gated:
            self.value = build.linear(part / "value", outputs=d_ff, inputs=d_model)

    def inner(self, x: X, batch: B) -> X:
        return self.hidden(x, times=self.value(x) if self.value else None)


class Embedding(Generic[X, B]):
    """Each token's vector plus its position's."""

    def __init__(self, build: Builder[X, B], side: Side) -> None:
        architecture, weights = build.architecture, build.weights
        scale = math.sqrt(architecture.d_model) if architecture.scale_embedding else 1.0
        self.look_up = build.ops.embedding(
            weights.embedding(side), scale, weights.positions(side), architecture.pad_id
        )
        self.norm = build.norm(Part(side, "embedding_norm"), used=architecture.embedding_norm)

    def __call__(self, batch: B) -> X:
        return self.norm(self.look_up(batch))


class Transformer(Generic[X, B]):
    """Encode with `embed_source`, each of `encoder` in turn, and `write_kv`; then `decode`.

    The encoder comes in pieces so that a long pass can pause between them.
    """

    def __init__(self, ops: Ops[X, B], weights: Weights) -> None:
        build, architecture = Builder(ops, weights), weights.architecture

        self.embed_source = Embedding(build, "encoder")
        self.encoder: list[Sublayer[X, B]] = []
        for layer in range(architecture.encoder.layers):
            self.encoder += [
                SelfAttention(build, "encoder", layer),
                FeedForward(build, "encoder", layer),
            ]
        self.encoder_norm = build.norm(Part("encoder", "final_norm"), used=architecture.pre_norm)

        self.embed_target = Embedding(build, "decoder")
        self.decoder: list[Sublayer[X, B]] = []
        for layer in range(architecture.decoder.layers):
            self.decoder += [
                SelfAttention(build, "decoder", layer),
                CrossAttention(build, layer),
                FeedForward(build, "decoder", layer),
            ]
        self.decoder_norm = build.norm(
            Part("decoder", "final_norm"),
            used=architecture.pre_norm,
            gain=1 / math.sqrt(architecture.d_model) if architecture.scale_output else 1.0,
        )

    def write_kv(self, x: X, batch: B) -> X:
        """Gives each decoder layer its keys and values, and returns the encoder's last states."""
        encoded = self.encoder_norm(x)
        for sublayer in self.decoder:
            if isinstance(sublayer, CrossAttention):
                sublayer.write_kv(encoded, batch)
        return encoded

    def decode(self, batch: B) -> X:
        """The states that the output projection turns into each row's next-token logits."""
        x = self.embed_target(batch)
        for sublayer in self.decoder:
            x = sublayer(x, batch)
        return self.decoder_norm(x)
