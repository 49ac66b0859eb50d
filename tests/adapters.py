"""Adapters of the tiny checkpoints, and PEFT's answers with them."""

import peft

from benchmarks.harness.adapters import write_adapters
from tests.oracle import Oracle

EVERY = {"target_modules": "all-linear"}


def write_adapter(base, folder, saving=None, **options):
    write_adapters(base, [folder], 0.1, saving, **{"r": 4, "lora_alpha": 6} | options)
    return folder


def with_peft(base, adapter):
    oracle = Oracle(base)
    peft.PeftModel.from_pretrained(oracle.model, adapter)  # which changes the model in place
    return oracle
