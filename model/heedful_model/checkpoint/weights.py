"""A checkpoint's tensors under the network's names, in float32, with their shapes checked."""

import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from heedful_model.checkpoint import positions
from heedful_model.checkpoint.architecture import Architecture, Side
from heedful_model.errors import LoadError

# Tensors that some checkpoints store, and that Transformers ignores too; and those for images.
_LEFTOVERS = re.compile(
    r".*\.version|.*EncDecAttention\.relative_attention_bias\.weight"
    r"|.*\.embed_positions\.(weights|_float_tensor)"
    r"|encoder\.(vision_tower|multi_modal_projector)\..*"
)
_WRAPPERS = re.compile(r"^model\.|(?<=encoder\.)text_model\.|(?<=^lm_head\.)out_proj\.")
_IMAGE_ENDS = ("encoder.embed_tokens.eoi_embedding", "decoder.embed_tokens.eoi_embedding")
EMBEDDINGS = ("shared.weight", "decoder.embed_tokens.weight", "encoder.embed_tokens.weight")
_LEARNED_POSITION_OFFSET = 2  # BART's table begins with two rows that no position uses


@dataclass(frozen=True)
class Part:
    """Where in the network a weight belongs, such as decoder layer 3's "cross_attention.q"."""

    side: Side
    name: str
    layer: int = 0

    def __truediv__(self, child: str) -> "Part":
        return Part(self.side, f"{self.name}.{child}", self.layer)


class FixedToken(NamedTuple):
    """A token that takes this row, [1, d_model], in place of the table's, and gets no position."""

    id: int
    row: Tensor


def plain_name(name: str) -> str:
    """A tensor's name without the modules that only wrap others, and that come and go."""
    return _WRAPPERS.sub("", name)


def is_leftover(name: str) -> bool:
    return bool(_LEFTOVERS.fullmatch(name))


def embedding_names(architecture: Architecture) -> list[str]:
    """The names of the decoder's table, and of those that are tied to it."""
    return list(EMBEDDINGS) if architecture.shared_embedding else ["decoder.embed_tokens.weight"]


def shared_name(architecture: Architecture, stored: Container[str]) -> str:
    """The table that stands in for those that are not stored. Any of their names may hold it."""
    names = embedding_names(architecture)
    if architecture.tied:  # in Transformers' order of preference, which matters if they differ
        names.insert(3 if architecture.family in ("t5", "mt5") else 1, "lm_head.weight")
    return next((name for name in names if name in stored), names[0])


class Weights:
    def __init__(
        self,
        architecture: Architecture,
        names: Mapping[str, str],
        stored: Mapping[str, Callable[[], Tensor]],
    ) -> None:
        self.architecture = architecture
        self._names = names
        self._stored = {plain_name(name): read for name, read in stored.items()}
        self._unread = {name for name in self._stored if not is_leftover(name)}

    def name(self, part: Part) -> str:
        """Of its module."""
        last = 1 if part.side == "encoder" else 2
        return self._names[part.name].format(side=part.side, layer=part.layer, last=last)

    def linear(self, part: Part, outputs: int, inputs: int) -> tuple[Tensor, Tensor | None]:
        name = self.name(part)
        weight = self._read(f"{name}.weight", outputs, inputs)
        return weight, self._read(f"{name}.bias", outputs) if self.architecture.biases else None

    def norm(self, part: Part, width: int) -> tuple[Tensor, Tensor | None]:
        name, kind = self.name(part), self.architecture.norm
        weight = self._read(f"{name}.weight", width)
        bias = self._read(f"{name}.bias", width) if kind == "layer" else None
        return 1 + weight if kind == "rms_from_one" else weight, bias

    def embedding(self, side: Side) -> Tensor:
        """[vocabulary, d_model]. Equal tables are one object, so that back ends can share them."""
        architecture, name = self.architecture, f"{side}.embed_tokens.weight"
        if side == "encoder" and not architecture.shared_embedding:
            return self._read(name, architecture.vocab_size, architecture.encoder.d_model)
        return self._own_or_shared(name)

    def fixed_token(self, side: Side, table: Tensor, scale: float) -> FixedToken | None:
        """M2M-100's pad, or T5Gemma 2's end of an image, whose vector is stored as scaled."""
        pad, image_end = self.architecture.pad_id, self.architecture.image_end_id
        if image_end is None:
            return None if pad is None or pad >= len(table) else FixedToken(pad, table[pad, None])
        names = (f"{side}.embed_tokens.eoi_embedding", *_IMAGE_ENDS)
        name = next((name for name in names if name in self._stored), names[0])
        return FixedToken(image_end, self._read(name, table.shape[1])[None] / scale)

    def output(self) -> tuple[Tensor, Tensor | None]:
        """The projection onto the vocabulary, and its bias."""
        architecture = self.architecture
        if not architecture.tied and "lm_head.weight" not in self._stored:
            raise LoadError("the tensor lm_head.weight is missing")
        weight = self._own_or_shared("lm_head.weight")
        if "final_logits_bias" not in self._stored:
            return weight, None
        return weight, self._read("final_logits_bias", 1, architecture.vocab_size)[0]

    def positions(self, side: Side) -> Tensor | None:
        """What is added to the embedding at each position, [positions, d_model]."""
        architecture = self.architecture
        length, d_model = architecture.max_positions, architecture.stack(side).d_model
        if length is None:
            return None
        name = self.name(Part(side, "positions")) + ".weight"
        if architecture.positions == "learned":
            offset = _LEARNED_POSITION_OFFSET
            return self._read(name, offset + length, d_model)[offset:]
        if architecture.pad_id is not None:
            return positions.fairseq_sinusoids(length, d_model, first=architecture.pad_id + 1)
        if name in self._stored:
            return self._read(name, length, d_model)
        return positions.sinusoids(length, d_model)

    def relative_bias(self, side: Side) -> Tensor | None:
        """What is added to a score for each offset of key from query, [heads, 2·reach + 1]."""
        architecture = self.architecture
        if architecture.positions != "relative":
            return None
        buckets, reach = architecture.relative_buckets, architecture.relative_reach
        name = self.name(Part(side, "relative_bias")) + ".weight"
        table = self._read(name, buckets, architecture.stack(side).heads)
        bucket = positions.relative_buckets(buckets, reach, bidirectional=side == "encoder")
        return table[bucket].T.contiguous()

    def check_all_read(self) -> None:
        if self._unread:
            raise LoadError(
                f"config.json has no place for the tensor {min(self._unread)}"
                f" ({len(self._unread)} such in all)"
            )

    @cached_property
    def _shared(self) -> Tensor:
        name = shared_name(self.architecture, self._stored)
        return self._read(name, self.architecture.vocab_size, self.architecture.decoder.d_model)

    def _own_or_shared(self, name: str) -> Tensor:
        shared = self._shared
        if name not in self._stored or name == shared_name(self.architecture, self._stored):
            return shared
        own = self._read(name, *shared.shape)
        return shared if torch.equal(own, shared) else own

    def _read(self, name: str, *shape: int) -> Tensor:
        if name not in self._stored:
            raise LoadError(f"the tensor {name} is missing")
        self._unread.discard(name)
        tensor = self._stored[name]()
        if tensor.shape != shape:
            raise LoadError(
                f"the tensor {name} has shape {list(tensor.shape)},"
                f" but config.json implies {list(shape)}"
            )
        if not tensor.is_floating_point():
            raise LoadError(f"the tensor {name} holds {tensor.dtype}, not floats")
        return tensor.float().contiguous()
