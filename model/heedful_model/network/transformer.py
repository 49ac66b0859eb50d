"""The Transformer of "Attention Is All You Need", written once for every family and back end.

Activations are [rows, d_model]. The attention function itself is in attention.py.
"""

import math
from collections.abc import Callable, Iterator
from typing import Generic

from heedful_model.checkpoint.architecture import Side
from heedful_model.checkpoint.weights import Part, Weights
from heedful_model.network.builder import Builder
from heedful_model.network.ops import B, Heads, Ops, X


class Sublayer(Generic[X, B]):
    """Norm(x + Sublayer(x)) as in the paper, or x + Sublayer(Norm(x)) as in most later models.

    Gemma has x + Norm(Sublayer(Norm(x))). A subclass computes `inner`, whose result is projected
    back to d_model.
    """

    def __init__(self, build: Builder[X, B], part: Part, output: str, width: int) -> None:
        architecture = build.architecture
        self.d_model = architecture.stack(part.side).d_model
        self.pre_norm, self.add = architecture.pre_norm, build.ops.add
        self.norm = build.norm(part / "norm")
        self.output = build.linear(width, {part / output: self.d_model})
        self.output_norm = build.norm(part / "output_norm") if architecture.output_norm else None
        # One that attends to the source caches its keys and values, from the encoder's states.
        self.write_kv: Callable[[X, B], None] = lambda encoded, batch: None

    def __call__(self, x: X, batch: B) -> X:
        if not self.pre_norm:
            return self.norm(self.output(self.inner(x, batch), batch, plus=x))
        inner = self.inner(self.norm(x), batch)
        if self.output_norm:
            return self.add(x, self.output_norm(self.output(inner, batch)))
        return self.output(inner, batch, plus=x)

    def inner(self, x: X, batch: B) -> X:
        raise NotImplementedError


class SelfAttention(Sublayer[X, B]):
    """MultiHead(x) = Concat(head₁ … headₕ) Wᴼ, where headᵢ = Attention(x Wᵢᑫ, x Wᵢᴷ, x Wᵢⱽ)."""

    def __init__(self, build: Builder[X, B], side: Side, layer: int) -> None:
        self.part = part = Part(side, "self_attention", layer)
        self.heads = heads = build.own_heads(part)
        super().__init__(build, part, "o", heads.width)
        widths = {part / "q": heads.width, part / "k": heads.kv_width, part / "v": heads.kv_width}
        self.qkv = build.linear(self.d_model, widths)
        self.head_norm = build.head_norm(part, q=heads.count, k=heads.kv_count)
        self.rotate = build.rotation(part, heads)
        ops = build.ops
        self.attend = (ops.encoder_attention if side == "encoder" else ops.decoder_attention)(heads)

    def inner(self, x: X, batch: B) -> X:
        return self.attend(self.rotate(self.head_norm(self.qkv(x, batch)), batch), batch)


class CrossAttention(Sublayer[X, B]):
    """Multi-head attention whose keys and values come, once per source, from the encoder."""

    def __init__(self, build: Builder[X, B], layer: int) -> None:
        part = Part("decoder", "cross_attention", layer)
        heads = build.cross_heads(part)
        super().__init__(build, part, "o", heads.width)
        self.q = build.linear(self.d_model, {part / "q": heads.width})
        self.write_kv = _source_kv(build, part, heads)
        self.attend = build.ops.cross_attention(heads)

    def inner(self, x: X, batch: B) -> X:
        return self.attend(self.q(x, batch), batch)


class MergedAttention(SelfAttention[X, B]):
    """T5Gemma 2's two in one: the same heads attend to the past and the source, in one softmax."""

    def __init__(self, build: Builder[X, B], layer: int) -> None:
        super().__init__(build, "decoder", layer)
        self.write_kv = _source_kv(build, self.part, self.heads)


def _source_kv(build: Builder[X, B], part: Part, heads: Heads) -> Callable[[X, B], None]:
    widths = {part / "k": heads.kv_width, part / "v": heads.kv_width}
    kv = build.linear(build.architecture.encoder.d_model, widths)
    head_norm, store = build.head_norm(part, k=heads.kv_count), build.ops.write_kv(heads)
    return lambda encoded, batch: store(head_norm(kv(encoded, batch)), batch)


class FeedForward(Sublayer[X, B]):
    """FFN(x) = activation(x W₁) W₂, or (activation(x W₁) · x V) W₂ where it is gated."""

    def __init__(self, build: Builder[X, B], side: Side, layer: int) -> None:
        part, architecture = Part(side, "feed_forward", layer), build.architecture
        d_ff, gated = architecture.stack(side).d_ff, architecture.gated
        super().__init__(build, part, "out", d_ff)
        hidden = part / ("gate" if gated else "in")
        self.hidden = build.linear(self.d_model, {hidden: d_ff}, architecture.activation)
        self.value = build.linear(self.d_model, {part / "value": d_ff}) if gated else None

    def inner(self, x: X, batch: B) -> X:
        return self.hidden(x, batch, times=self.value(x, batch) if self.value else None)


class Embedding(Generic[X, B]):
    """Each token's vector plus its position's."""

    def __init__(self, build: Builder[X, B], side: Side) -> None:
        architecture, weights = build.architecture, build.weights
        scale = math.sqrt(architecture.stack(side).d_model) if architecture.scale_embedding else 1.0
        table = weights.embedding(side)
        fixed = weights.fixed_token(side, table, scale)
        self.look_up = build.ops.embedding(table, scale, weights.positions(side), fixed)
        self.norm = build.norm(Part(side, "embedding_norm"), used=architecture.embedding_norm)

    def __call__(self, batch: B) -> X:
        return self.norm(self.look_up(batch))


def sublayers(build: Builder[X, B], side: Side) -> Iterator[Sublayer[X, B]]:
    """Those of one stack, in order. Each reads its weights only when it is reached."""
    for layer in range(build.architecture.stack(side).layers):
        if side == "encoder":
            yield SelfAttention(build, side, layer)
        elif build.architecture.merged:
            yield MergedAttention(build, layer)
        else:
            yield SelfAttention(build, side, layer)
            yield CrossAttention(build, layer)
        yield FeedForward(build, side, layer)


def final_norm(build: Builder[X, B], side: Side) -> Callable[[X], X]:
    architecture = build.architecture
    is_scaled = side == "decoder" and architecture.scale_output
    gain = 1 / math.sqrt(architecture.decoder.d_model) if is_scaled else 1.0
    return build.norm(Part(side, "final_norm"), used=architecture.pre_norm, gain=gain)


class Transformer(Generic[X, B]):
    """Encode with `embed_source`, each of `encoder` in turn, and `write_kv`; then `decode`.

    The encoder comes in pieces so that a long pass can pause between them.
    """

    def __init__(self, ops: Ops[X, B], weights: Weights) -> None:
        build = Builder(ops, weights)
        self.embed_source = Embedding(build, "encoder")
        self.encoder = list(sublayers(build, "encoder"))
        self.encoder_norm = final_norm(build, "encoder")
        self.embed_target = Embedding(build, "decoder")
        self.decoder = list(sublayers(build, "decoder"))
        self.decoder_norm = final_norm(build, "decoder")
        self.sites = build.sites

    def write_kv(self, x: X, batch: B) -> X:
        """Gives each decoder layer its keys and values, and returns the encoder's last states."""
        encoded = self.encoder_norm(x)
        for sublayer in self.decoder:
            sublayer.write_kv(encoded, batch)
        return encoded

    def decode(self, batch: B) -> X:
        """The states that the output projection turns into each row's next-token logits."""
        x = self.embed_target(batch)
        for sublayer in self.decoder:
            x = sublayer(x, batch)
        return self.decoder_norm(x)
