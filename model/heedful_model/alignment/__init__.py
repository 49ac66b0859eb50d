"""Which source word became which output word, read from a few cross-attention heads."""
