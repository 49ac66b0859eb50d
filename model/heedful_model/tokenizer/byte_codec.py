"""ByT5's codec, in which each byte of a text's UTF-8 is a token."""

from collections.abc import Sequence

from tokenizers import AddedToken

from heedful_model.tokenizer.codec import Span
from heedful_model.tokenizer.config import TokenizerConfig
from heedful_model.tokenizer.literals import Literals

_ROLES = {"pad": "<pad>", "eos": "</s>", "unk": "<unk>"}  # in the order of their ids
_FIRST_BYTE = len(_ROLES)


class ByteCodec:
    allows_clean_up = True
    silent_ids = range(_FIRST_BYTE + 0x80, _FIRST_BYTE + 0x100)

    def __init__(self, config: TokenizerConfig) -> None:
        sentinels = [f"<extra_id_{n}>" for n in range(config.options.get("extra_ids", 125))]
        special = config.special_tokens(_ROLES, config.older_extras or sentinels)
        named = config.named(_ROLES)
        self._ids = {named[role]: index for index, role in enumerate(_ROLES)}
        self._ids |= {token.content: index for index, token in config.added.items()}
        self.size = max(_FIRST_BYTE + 0xFF, *self._ids.values()) + 1
        for token in special:
            if self._ids.setdefault(token.content, self.size) == self.size:
                self.size += 1
        self._added = {index: token for token, index in self._ids.items()}
        self._special = {self._ids[token.content] for token in special}
        self.end_id = self._ids[named["eos"]]
        self.unknown_id: int | None = self._ids[named["unk"]]
        # These three swallow the spaces around them, unless the folder gives rules for them.
        plain = (x for x in _ROLES if not isinstance(config.options.get(f"{x}_token"), dict))
        stripping = [AddedToken(named[role], lstrip=True, rstrip=True) for role in plain]
        self._literals = Literals(config, [*special, *stripping])

    def encode(self, text: str, *, target: bool) -> tuple[list[int], list[Span]]:
        """A last </s> is left out, since the framing adds one and ByT5 never doubles it."""
        ids, spans = [], []
        for offset, part, is_literal in self._literals.split(text):
            if is_literal:
                ids.append(self._ids[part])
                spans.append((offset, offset + len(part)))
                continue
            for at, character in enumerate(part, offset):
                for byte in character.encode():
                    ids.append(_FIRST_BYTE + byte)
                    spans.append((at, at + 1))
        return (ids[:-1], spans[:-1]) if ids[-1:] == [self.end_id] else (ids, spans)

    def decode(self, ids: Sequence[int], skip_special_tokens: bool) -> str:
        data = bytearray()
        for index in ids:
            if index not in self._added and index < _FIRST_BYTE + 0x100:
                data.append(index - _FIRST_BYTE)
            elif not (skip_special_tokens and index in self._special):
                data += self._added.get(index, "").encode()
        return data.decode(errors="ignore")

    def drop_unfinished(self, text: str) -> str:
        return text

    def settles(self, index: int) -> bool:
        return True

    def token(self, index: int) -> str | None:
        is_byte = _FIRST_BYTE <= index < _FIRST_BYTE + 0x100
        return chr(index - _FIRST_BYTE) if is_byte else self._added.get(index)

    def spelling(self, index: int) -> bytes:
        if index not in self._added and index < _FIRST_BYTE + 0x100:
            return bytes([index - _FIRST_BYTE])
        return b"" if index in self._special else self._added.get(index, "").encode()
