"""Finds added tokens that are written out in a text, as Transformers' Python tokenizers do."""

import re
from collections.abc import Iterable, Iterator

from tokenizers import AddedToken

from heedful_model.errors import LoadError
from heedful_model.tokenizer.config import TokenizerConfig


class Literals:
    def __init__(self, config: TokenizerConfig, tokens: Iterable[AddedToken]) -> None:
        """The folder's added tokens join `tokens`, and their rules win."""
        self._rules = {token.content: token for token in (*tokens, *config.added.values())}
        if any(token.single_word for token in self._rules.values()):
            raise LoadError("added tokens with single_word are not supported for this tokenizer")
        literals = () if config.options.get("split_special_tokens") else self._rules
        longest_first = sorted(literals, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def split(self, text: str) -> Iterator[tuple[int, str, bool]]:
        """Each part's offset, its text, and whether it is an added token."""
        start = 0
        for match in self._pattern.finditer(text):
            rules, before = self._rules[match[0]], text[start : match.start()]
            yield start, before.rstrip() if rules.lstrip else before, False
            yield match.start(), match[0], True
            start = match.end()
            while rules.rstrip and text[start : start + 1].isspace():
                start += 1
        yield start, text[start:], False
