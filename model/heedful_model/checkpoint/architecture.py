"""The few sizes and switches in which the supported families differ."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Activation: TypeAlias = Literal["relu", "gelu", "gelu_tanh", "silu"]
Side: TypeAlias = Literal["encoder", "decoder"]

# By the names that configs use.
ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}


class Rotary(NamedTuple):
    """Turns each pair of a head's values by its position. Rates fall from 1 towards 1/base."""

    base: float
    stretch: float = 1.0  # divides all of the rates


class Window(NamedTuple):
    """How many keys a query sees on each side of its own."""

    before: int
    after: int


class Attention(NamedTuple):
    """How one layer attends. Positions and the window apply only among the stack's own tokens."""

    scale: float | None = None  # multiplies QKᵀ, in place of 1/√d_k
    cap: float = 0.0  # If there is one, a score becomes cap · tanh(score / cap).
    rotary: Rotary | None = None
    window: Window | None = None
    head_norm: bool = False  # whether each head's Q and K pass through a norm


@dataclass(frozen=True)
class Stack:
    """The encoder or the decoder."""

    layers: int
    heads: int
    d_k: int
    d_ff: int
    d_model: int
    group: int = 1  # how many heads share one K and V
    attention: tuple[Attention, ...] = (Attention(),)  # The layers take these in turn.

    @property
    def width(self) -> int:
        """Of Q, and of the joined heads."""
        return self.heads * self.d_k

    @property
    def kv_width(self) -> int:
        """Of K, and of V."""
        return self.width // self.group


@dataclass(frozen=True)
class Architecture:
    """One encoder-decoder. The defaults are those of "Attention Is All You Need"."""

    family: str
    vocab_size: int
    encoder: Stack
    decoder: Stack
    merged: bool = False  # whether one sublayer of the decoder attends to its past and its source

    # "sinusoidal" is Marian's table and "fairseq" is M2M-100's. "relative" is T5's score bias.
    positions: Literal["sinusoidal", "fairseq", "learned", "relative", "rotary"] = "sinusoidal"
    max_positions: int | None = None  # the length of the position table, where there is one
    trained_positions: int | None = None  # what the config names, where there is no table
    pad_id: int | None = None  # "fairseq" positions start at pad_id + 1, and the pad gets none
    image_end_id: int | None = None  # a token whose vector is stored apart from the embedding
    relative_buckets: int = 0
    relative_reach: int = 0  # distances past this share the last bucket

    norm: Literal["layer", "rms", "rms_from_one"] = "layer"  # The last stores its weights less 1.
    norm_epsilon: float = 1e-5
    pre_norm: bool = False  # norm before each sublayer and after each stack, not after each sum
    output_norm: bool = False  # another norm on each sublayer's output, before the sum
    embedding_norm: bool = False

    activation: Activation = "relu"
    gated: bool = False
    biases: bool = True

    scale_embedding: bool = True  # by √d_model
    scale_output: bool = False  # by 1/√d_model, before the output projection
    logit_cap: float = 0.0  # as `Attention.cap`
    shared_embedding: bool = True  # whether the decoder's may stand in for the encoder's
    tied: bool = True  # whether the embedding may stand in for an output matrix that is not stored
    rotates_labels: bool = False  # scoring starts from the last label, not from the start token

    def stack(self, side: Side) -> Stack:
        return self.encoder if side == "encoder" else self.decoder

    def row_weights(self, side: Side) -> int:
        """The multiply-adds of one token in a stack's layers, without those of attention."""
        stack = self.stack(side)
        width = 2 * stack.width + 2 * stack.kv_width + (3 if self.gated else 2) * stack.d_ff
        if side == "decoder" and not self.merged:
            width += 2 * stack.width  # cross-attention's Q and output
        return stack.layers * stack.d_model * width

    def source_weights(self) -> int:
        """Those of a source's token: the encoder, and the decoder's keys and values."""
        decoder = self.decoder
        cached = decoder.layers * 2 * decoder.kv_width * self.encoder.d_model
        return self.row_weights("encoder") + cached
