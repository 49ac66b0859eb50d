"""Text to token ids and back, with the same results as Transformers' tokenizers."""

from heedful_model.tokenizer.files import TOKENIZER_FILES
from heedful_model.tokenizer.loading import load_tokenizer
from heedful_model.tokenizer.tokenizer import Source, Tokenizer

__all__ = ["TOKENIZER_FILES", "Source", "Tokenizer", "load_tokenizer"]
