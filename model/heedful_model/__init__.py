"""Encoder-decoder Transformers: checkpoints, tokenizers, the network, back ends and search."""
