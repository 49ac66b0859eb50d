"""Which adapters can be served: plain LoRA, and no variant that computes anything else."""

from pathlib import Path

from heedful_model.checkpoint.files import ADAPTER_CONFIG
from heedful_model.checkpoint.settings import Settings

# PEFT turns most variants on with use_NAME or NAME_config. These are the others.
_VARIANTS = (
    "alora_invocation_tokens",
    "layer_replication",
    "lora_bias",
    "target_parameters",
    "trainable_token_indices",
)
# Besides rsLoRA, these only go with a value of init_lora_weights.
_PLAIN = (
    "use_rslora",
    *(f"{name}_config" for name in ("astra", "corda", "eva", "loftq", "lora_ga")),
)
# Others, such as PiSSA, also change the base's weights, which the adapter's file does not record.
_PLAIN_INITS = (True, False, "eva", "gaussian", "mica", "nora", "orthogonal")


def read_adapter_config(folder: Path) -> Settings | None:
    if not (folder / ADAPTER_CONFIG).exists():
        return None
    config = Settings.read(folder / ADAPTER_CONFIG)
    advice = "Heedful serves only plain LoRA; merge this adapter with PEFT, and serve the result"
    if config.values.get("peft_type") != "LORA":
        raise config.refuse("peft_type", advice)
    if config.values.get("init_lora_weights", True) not in _PLAIN_INITS:
        raise config.refuse("init_lora_weights", advice)
    for key, value in config.values.items():
        is_variant = key in _VARIANTS or key.startswith("use_") or key.endswith("_config")
        if value and is_variant and key not in _PLAIN:
            raise config.refuse(key, advice)
    for key, kind in (("alpha_pattern", dict), ("modules_to_save", list), ("revision", str)):
        if not isinstance(config.values.get(key, kind()), kind):
            raise config.refuse(key, f"it must be a {kind.__name__}")
    return config
