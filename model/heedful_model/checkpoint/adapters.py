"""Merges a LoRA adapter, as PEFT saves one, into its base model's tensors as they are read."""

import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from torch import Tensor

from heedful_model.checkpoint.architecture import Architecture
from heedful_model.checkpoint.files import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from heedful_model.checkpoint.settings import Settings
from heedful_model.checkpoint.tensors import Stored, open_tensors
from heedful_model.checkpoint.weights import shared_name
from heedful_model.errors import LoadError

_FACTOR = re.compile(r"(?P<module>.+)\.lora_(?P<of_table>embedding_)?A(\.weight)?")
_EMBEDDINGS = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")


def merge_adapter(base: Stored, folder: Path, architecture: Architecture) -> Stored:
    """The names have no "model." in front, and each tied table is given under its own name."""
    config = Settings.read(folder / ADAPTER_CONFIG)
    adapter = {
        name.removeprefix("base_model.model.").replace(".base_layer.", "."): read
        for name, read in open_tensors(folder, ADAPTER_WEIGHTS).items()
    }
    merged = {name.removeprefix("model."): read for name, read in base.items()}
    if shared := merged.get(shared_name(architecture, merged)):  # an adapter may change just one
        tied = (*_EMBEDDINGS, "lm_head.weight") if architecture.tied else _EMBEDDINGS
        merged = dict.fromkeys(tied, shared) | merged

    factors = {name: adapter.pop(name) for name in list(adapter) if ".lora_" in name}
    # The rest replace the base's: modules_to_save, trained biases and saved embeddings.
    for name, read in adapter.items():
        name = name.removeprefix("model.")
        if name != "shared.weight":
            merged[name] = read
        elif not any(str(x).endswith("shared") for x in config.values.get("modules_to_save", ())):
            # PEFT loads this into the tied tables. A copy in modules_to_save is never run.
            merged |= dict.fromkeys(_EMBEDDINGS, read)

    for match in filter(None, map(_FACTOR.fullmatch, list(factors))):
        module, name = match["module"], match["module"].removeprefix("model.") + ".weight"
        a, b = factors.pop(match[0]), factors.pop("B".join(match[0].rsplit("A", 1)), None)
        if b is None or name not in merged:
            lack = "it has no lora_B" if b is None else "its base model has no such module"
            raise LoadError(f"the adapter has {match[0]}, but {lack}")
        merged[name] = partial(_merge, config, module, merged[name], a, b, bool(match["of_table"]))
    if factors:
        raise LoadError(f"the adapter's tensor {min(factors)} is no part of plain LoRA")
    return merged


def _merge(
    config: Settings,
    module: str,
    read_weight: Callable[[], Tensor],
    read_a: Callable[[], Tensor],
    read_b: Callable[[], Tensor],
    is_table: bool,
) -> Tensor:
    """W + (alpha / rank) · B A, where A is [rank, inputs] and B is [outputs, rank]."""
    weight, a, b = read_weight().float(), read_a().float(), read_b().float()
    if is_table:  # an embedding is [inputs, outputs]
        a, b = b.T, a.T
    if (b.shape[0], a.shape[1]) != weight.shape or b.shape[1] != len(a):
        raise LoadError(
            f"the adapter's {module} is {list(b.shape)} times {list(a.shape)},"
            f" but its base model's is {list(weight.shape)}"
        )
    divisor = math.sqrt(len(a)) if config.flag("use_rslora", False) else len(a)
    return weight.addmm(b, a, alpha=_alpha(config, module) / divisor)


def _alpha(config: Settings, module: str) -> float:
    """The first key of alpha_pattern that matches the end of the module's name decides."""
    alphas = config.values.get("alpha_pattern", {})
    try:
        key = next((key for key in alphas if re.fullmatch(rf"(.*\.)?({key})", module)), None)
    except re.error as error:
        raise config.refuse("alpha_pattern", f"a key is no regular expression ({error})") from error
    if key is None:
        return config.number("lora_alpha", 8)
    return Settings(f"{config.file}'s alpha_pattern", alphas).number(key, 8)
