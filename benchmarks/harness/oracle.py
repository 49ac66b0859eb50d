"""A checkpoint as Transformers runs it, in float32."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

KINDS = ("encoder", "decoder", "cross")


class Forced(NamedTuple):
    logprobs: list[float]
    encoder: NDArray[np.float32]
    decoder: NDArray[np.float32]
    cross: NDArray[np.float32]


class Oracle:
    def __init__(self, source: str | Path) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
            source, attn_implementation="eager", dtype=torch.float32
        ).eval()
        self.config = config = self.model.generation_config
        given = config.decoder_start_token_id
        self.start = config.bos_token_id if given is None else given

    @torch.no_grad()
    def force(self, ids: list[int], target: list[int], start: int | None = None) -> Forced:
        """The log-probabilities and maps of a teacher-forced pass."""
        start = self.start if start is None else start
        output = self.model(
            torch.tensor([ids]),
            decoder_input_ids=torch.tensor([[start, *target[:-1]]]),
            decoder_attention_mask=torch.ones(1, len(target)),  # T5Gemma would hide a pad token.
            attention_mask=torch.ones(1, len(ids)),
            output_attentions=True,
            use_cache=False,
        )
        logprobs = output.logits[0].log_softmax(-1)[range(len(target)), target].tolist()
        maps = (torch.cat(output[f"{kind}_attentions"]).numpy() for kind in KINDS)
        return Forced(logprobs, *maps)
