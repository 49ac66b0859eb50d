"""A LoRA adapter as PEFT saves one. It is served beside its base's weights, or merged into them."""

import math
import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from torch import Tensor

from heedful_model.checkpoint.architecture import Architecture
from heedful_model.checkpoint.files import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from heedful_model.checkpoint.settings import Settings
from heedful_model.checkpoint.tensors import Stored, open_tensors
from heedful_model.checkpoint.weights import (
    EMBEDDINGS,
    embedding_names,
    is_leftover,
    plain_name,
    shared_name,
)
from heedful_model.errors import LoadError

_FACTOR = re.compile(r"(?P<module>.+)\.lora_(?P<of_table>embedding_)?A(\.weight)?")


class Factors(NamedTuple):
    """Those of one module, whose weight they change by B A · alpha / rank."""

    module: str  # as PEFT names it
    read_a: Callable[[], Tensor]
    read_b: Callable[[], Tensor]
    is_table: bool
    alpha: float
    is_rank_stabilized: bool

    def read(self, *shape: int) -> tuple[Tensor, Tensor, float]:
        """For a weight of this shape: A, [rank, inputs]; B, [outputs, rank]; and their scale."""
        a, b = self.read_a().float(), self.read_b().float()
        if self.is_table:  # an embedding is [inputs, outputs]
            a, b = b.t(), a.t()
        rank = len(a) if a.ndim == b.ndim == len(shape) == 2 else 0
        if not rank or (a.shape, b.shape) != ((rank, shape[1]), (shape[0], rank)):
            raise LoadError(
                f"the adapter's {self.module} is {list(b.shape)} times {list(a.shape)},"
                f" but its base model's is {list(shape)}"
            )
        return a, b, self.alpha / (math.sqrt(rank) if self.is_rank_stabilized else rank)


@dataclass(frozen=True)
class Lora:
    """Its keys are the plain names of the base's tensors. No tensor is read until it is used."""

    factors: dict[str, Factors]
    replacements: Stored  # modules_to_save, trained biases and saved embeddings

    @classmethod
    def read(cls, folder: Path) -> Self:
        config = Settings.read(folder / ADAPTER_CONFIG)
        stored = {
            name.removeprefix("base_model.model.").replace(".base_layer.", "."): read
            for name, read in open_tensors(folder, ADAPTER_WEIGHTS).items()
        }
        stored = {name: read for name, read in stored.items() if not is_leftover(plain_name(name))}
        factors, is_stabilized = {}, config.flag("use_rslora", False)
        for match in filter(None, map(_FACTOR.fullmatch, list(stored))):
            a, b = stored.pop(match[0]), stored.pop("B".join(match[0].rsplit("A", 1)), None)
            if b is None:
                raise LoadError(f"the adapter has {match[0]}, but it has no lora_B")
            module, is_table = match["module"], bool(match["of_table"])
            one = Factors(module, a, b, is_table, _alpha(config, module), is_stabilized)
            factors[plain_name(f"{module}.weight")] = one
        if strays := [name for name in stored if ".lora_" in name]:
            raise LoadError(f"the adapter's tensor {min(strays)} is no part of plain LoRA")

        replacements = {plain_name(name): read for name, read in stored.items()}
        # PEFT loads this into the tied tables. A copy in modules_to_save is never run.
        shared, copied = (
            replacements.pop("shared.weight", None),
            config.values.get("modules_to_save"),
        )
        if shared and not any(str(name).endswith("shared") for name in copied or ()):
            replacements = dict.fromkeys(EMBEDDINGS, shared) | replacements
        return cls(factors, replacements)

    @property
    def can_share(self) -> bool:
        """Whether it changes only the products of the layers, to which each row can add its own."""
        tables = (x.is_table or name == "lm_head.weight" for name, x in self.factors.items())
        return not self.replacements and not any(tables)

    def check_modules(self, names: Container[str]) -> None:
        for name, factors in self.factors.items():
            if name not in names:
                raise LoadError(
                    f"the adapter changes {factors.module}, but its base model has no such module"
                )

    def merged_into(self, base: Stored, architecture: Architecture) -> Stored:
        """Each tied table is given under its own name, since an adapter may change just one."""
        merged = {plain_name(name): read for name, read in base.items()}
        if shared := merged.get(shared_name(architecture, merged)):
            tied = embedding_names(architecture) + ["lm_head.weight"] * architecture.tied
            merged = dict.fromkeys(tied, shared) | merged
        merged |= self.replacements
        self.check_modules(merged)
        return merged | {name: partial(_merge, merged[name], x) for name, x in self.factors.items()}


def _merge(read_weight: Callable[[], Tensor], factors: Factors) -> Tensor:
    weight = read_weight().float()
    a, b, scale = factors.read(*weight.shape)
    return weight.addmm(b, a, alpha=scale)


def _alpha(config: Settings, module: str) -> float:
    """The first key of alpha_pattern that matches the end of the module's name decides."""
    alphas = config.section("alpha_pattern")
    try:
        key = next((x for x in alphas.values if re.fullmatch(rf"(.*\.)?({x})", module)), None)
    except re.error as error:
        raise config.refuse("alpha_pattern", f"a key is no regular expression ({error})") from error
    return config.number("lora_alpha", 8) if key is None else alphas.number(key, 8)
