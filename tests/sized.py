"""Random checkpoints as large as t5-small and BART-large, made with no network.

Every output has the same length, so that all engines do the same work on them.
"""

import json
from pathlib import Path

import torch
import transformers

from tests.tiny import randomize, write_original_tokenizer

OUTPUT_TOKENS = 64
CONFIGS = {
    "t5-small": transformers.T5Config(decoder_start_token_id=0),  # the defaults are their sizes
    "bart-large": transformers.BartConfig(normalize_before=False),  # which CTranslate2 reads
}


def write_sized(name, folder):
    folder, config = Path(folder), CONFIGS[name]
    write_original_tokenizer(config.model_type, folder)
    if (path := folder / "vocab.json").exists():  # CTranslate2 wants a token for each row
        tokens = json.loads(path.read_text())
        spare = {f"Ġ{index}": index for index in range(len(tokens), config.vocab_size)}
        path.write_text(json.dumps(tokens | spare))
    transformers.AutoTokenizer.from_pretrained(folder, config=config).save_pretrained(folder)

    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = transformers.AutoModelForSeq2SeqLM.from_config(config)
        randomize(model)
        if config.model_type == "bart":
            model.lm_head.weight *= 0.25  # or logits grow with the width
    model.generation_config.update(min_length=OUTPUT_TOKENS + 1, max_length=OUTPUT_TOKENS + 1)
    model.save_pretrained(folder)
    return folder
