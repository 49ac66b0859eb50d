"""Choose and build a folder's tokenizer, as Transformers' AutoTokenizer does."""

import tokenizers

from heedful_model.checkpoint.files import Readable, describe, read_json
from heedful_model.errors import LoadError
from heedful_model.tokenizer import families
from heedful_model.tokenizer.config import TokenizerConfig
from heedful_model.tokenizer.tokenizer import Tokenizer

_BY_CLASS: dict[str, families.Recipe] = {
    "T5Tokenizer": families.t5,
    "ByT5Tokenizer": families.byt5,
    "BartTokenizer": families.bart,
    "RobertaTokenizer": families.bart,
    "PegasusTokenizer": families.pegasus,
    "MBartTokenizer": families.mbart,
    "MBart50Tokenizer": families.mbart_50,
    "NllbTokenizer": families.nllb,
    "MarianTokenizer": families.marian,
    "M2M100Tokenizer": families.m2m_100,
    "GemmaTokenizer": families.gemma,
    "TokenizersBackend": families.as_saved,
    "PreTrainedTokenizer": families.as_saved,
    "MT5Tokenizer": families.as_saved,  # Transformers 5 has no such class, and falls back on this
}
_CLASS_BY_MODEL_TYPE = {
    "t5": "T5Tokenizer",
    "mt5": "T5Tokenizer",
    "bart": "BartTokenizer",
    "pegasus": "PegasusTokenizer",
    "mbart": "MBartTokenizer",
    "marian": "MarianTokenizer",
    "m2m_100": "M2M100Tokenizer",
    "t5gemma": "GemmaTokenizer",
    "t5gemma2": "TokenizersBackend",
}
_CLEAN_UP_ANYWAY = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"


def load_tokenizer(folder: Readable, model_type: str) -> Tokenizer:
    try:
        config = TokenizerConfig.read(folder)
        codec, framing = _choose_recipe(config, model_type)(config)
    except LoadError:
        raise
    except Exception as error:  # `tokenizers` raises bare Exceptions, so the cause is unknown
        raise LoadError(
            f"cannot build the tokenizer with tokenizers {tokenizers.__version__}"
            f" ({describe(error)}); if Transformers loads this folder, the fault is Heedful's"
        ) from error
    options = config.options
    may_clean_up = codec.allows_clean_up or options.get(_CLEAN_UP_ANYWAY)
    return Tokenizer(
        codec,
        framing,
        cleans_up=bool(may_clean_up and options.get("clean_up_tokenization_spaces")),
        truncates_left=options.get("truncation_side") == "left",
    )


def _choose_recipe(config: TokenizerConfig, model_type: str) -> families.Recipe:
    name = (
        config.options.get("tokenizer_class")
        or read_json(config.folder / "config.json", optional=True).get("tokenizer_class")
        or _CLASS_BY_MODEL_TYPE.get(model_type)
    )
    if name is None:
        raise LoadError(f"no tokenizer is known for model_type {model_type!r}")
    recipe = _BY_CLASS.get(name.removesuffix("Fast"))
    if recipe is None:
        raise LoadError(f"tokenizer_class {name!r} is not supported")
    return recipe
