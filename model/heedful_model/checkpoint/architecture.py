"""The few sizes and switches in which the supported families differ."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Activation: TypeAlias = Literal["relu", "gelu", "gelu_tanh", "silu"]
Side: TypeAlias = Literal["encoder", "decoder"]


@dataclass(frozen=True)
class Stack:
    """The sizes of the encoder or of the decoder."""

    layers: int
    heads: int
    d_k: int
    d_ff: int


@dataclass(frozen=True)
class Architecture:
    """One encoder-decoder. The defaults are those of "Attention Is All You Need"."""

    family: str
    vocab_size: int
    d_model: int
    encoder: Stack
    decoder: Stack

    # "sinusoidal" is Marian's table and "fairseq" is M2M-100's. "relative" is T5's score bias.
    positions: Literal["sinusoidal", "fairseq", "learned", "relative"] = "sinusoidal"
    max_positions: int | None = None  # the length of the position table, where there is one
    pad_id: int | None = None  # "fairseq" positions start at pad_id + 1, and the pad gets none
    relative_buckets: int = 0
    relative_reach: int = 0  # distances past this share the last bucket

    norm: Literal["layer", "rms"] = "layer"
    norm_epsilon: float = 1e-5
    pre_norm: bool = False  # norm before each sublayer and after each stack, not after each sum
    embedding_norm: bool = False

    activation: Activation = "relu"
    gated: bool = False
    biases: bool = True

    scale_embedding: bool = True  # by √d_model
    scale_scores: bool = True  # by 1/√d_k
    scale_output: bool = False  # by 1/√d_model, before the output projection
    tied: bool = True  # whether the embedding may stand in for an output matrix that is not stored
    rotates_labels: bool = False  # scoring starts from the last label, not from the start token

    def stack(self, side: Side) -> Stack:
        return self.encoder if side == "encoder" else self.decoder
