"""Text to token ids and back, with the same results as Transformers' tokenizers."""

from heedful_model.tokenizer.loading import load_tokenizer
from heedful_model.tokenizer.tokenizer import Source, Tokenizer

__all__ = ["Source", "Tokenizer", "load_tokenizer"]
