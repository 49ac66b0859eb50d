"""Text to token ids and back, with the same results as Transformers' tokenizers."""

from heedful_model.text.files import TOKENIZER_FILES
from heedful_model.text.loading import load_tokenizer
from heedful_model.text.tokenizer import Source, Tokenizer

__all__ = ["TOKENIZER_FILES", "Source", "Tokenizer", "load_tokenizer"]
