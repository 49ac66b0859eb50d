"""How a checkpoint says that it should be decoded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heedful_model.checkpoint.settings import Settings
from heedful_model.decoding.options import Options
from heedful_model.errors import InputError, LoadError

# Settings that would change Transformers' output, with the values at which they do not.
_UNIMPLEMENTED: dict[str, object] = {
    "begin_suppress_tokens": [],
    "constraints": [],
    "diversity_penalty": 0,
    "dola_layers": None,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "exponential_decay_length_penalty": None,
    "force_words_ids": [],
    "forced_decoder_ids": [],
    "guidance_scale": 1,
    "max_time": None,
    "min_p": 0,
    "num_beam_groups": 1,
    "penalty_alpha": 0,
    "remove_invalid_values": False,
    "sequence_bias": [],
    "stop_strings": [],
    "token_healing": False,
    "top_h": None,
    "typical_p": 1,
    "watermarking_config": None,
}
_INTEGERS = (
    "max_new_tokens",
    "min_new_tokens",
    "num_beams",
    "num_return_sequences",
    "no_repeat_ngram_size",
    "forced_bos_token_id",
    "top_k",
)
_NUMBERS = ("length_penalty", "repetition_penalty", "temperature", "top_p")


@dataclass(frozen=True)
class Defaults:
    options: Options
    start: int
    end_tokens: frozenset[int]
    suppressed: tuple[int, ...]
    max_length: int | None  # these two count the start token and any prefix
    min_length: int
    renormalize: bool


def read_defaults(folder: Path, config: Settings, vocab_size: int) -> Defaults:
    """From generation_config.json or, as in checkpoints that are older than it, from `config`."""
    path = folder / "generation_config.json"
    nested = config.section("decoder").values  # T5Gemma may name its special tokens only there.
    config = Settings(config.file, {**nested, **config.values})
    settings = Settings.read(path) if path.exists() else config
    settings.require(_UNIMPLEMENTED)
    stated = settings.values

    def ids(key: str, value: object) -> list[int]:
        tokens: list[Any] = value if isinstance(value, list) else [value]
        if not all(type(token) is int and 0 <= token < vocab_size for token in tokens):
            raise settings.refuse(key, f"it must hold ids from 0 to {vocab_size - 1}")
        return tokens

    def one_id(key: str, value: object) -> int:
        if len(tokens := ids(key, value)) != 1:
            raise settings.refuse(key, "Heedful implements only a single id")
        return tokens[0]

    values: dict[str, Any] = {"do_sample": settings.flag("do_sample", False)}
    values |= {key: settings.integer(key, least=0) for key in _INTEGERS if key in stated}
    values |= {key: settings.number(key, 1.0) for key in _NUMBERS if key in stated}
    never = stated.get("early_stopping") == "never"
    values["early_stopping"] = "never" if never else settings.flag("early_stopping", False)
    if (key := "forced_eos_token_id") in stated:
        values[key] = one_id(key, stated[key])
    is_from_config = settings is config or stated.get("_from_model_config")
    forces_bos = is_from_config and settings.flag("force_bos_token_to_be_generated", False)
    if forces_bos and (key := "bos_token_id") in stated:  # as older BARTs say it
        values["forced_bos_token_id"] = one_id(key, stated[key])
    if words := stated.get(key := "bad_words_ids"):
        values[key] = [ids(key, word) for word in (words if isinstance(words, list) else [words])]
    options = Options(**values)
    try:
        options.check(vocab_size)
    except InputError as error:
        raise LoadError(f"in {settings.file}, {error}") from error
    if options.do_sample and (options.num_beams or 1) > 1:
        raise settings.refuse("do_sample", "Heedful does not implement sampling with num_beams")

    start = stated.get("decoder_start_token_id", stated.get("bos_token_id"))
    return Defaults(
        options=options,
        start=one_id("decoder_start_token_id", start),
        end_tokens=frozenset(ids("eos_token_id", stated.get("eos_token_id"))),
        suppressed=tuple(ids("suppress_tokens", stated.get("suppress_tokens", []))),
        max_length=settings.integer("max_length", least=2) if "max_length" in stated else None,
        min_length=settings.integer("min_length", 0, least=0),
        renormalize=settings.flag("renormalize_logits", False),
    )
