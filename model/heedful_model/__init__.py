"""Encoder-decoder Transformers: checkpoints, tokenizers, the network, back ends and search."""

import os

# Torch sends some of its own operations on a GPU to Triton, which fails on a host with no C
# compiler. That is just where we must fall back on plain torch. Torch reads this as it is imported.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
