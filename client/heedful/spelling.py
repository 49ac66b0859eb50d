"""From a vocabulary's spelling of tokens to what a person can read."""

import codecs

from heedful.terminal import printable

# A byte-level vocabulary spells a byte as the Latin-1 character, or if that is not visible, as the
# next character from U+0100 on. So a space is "Ġ", and 출 is "ì¶ľ".
_INVISIBLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_BYTES = {0x100 + i: byte for i, byte in enumerate(_INVISIBLE)}


def texts(tokens: list[str]) -> list[str]:
    """The text that each token adds. A character cut into bytes goes to the last of them."""
    decode = codecs.getincrementaldecoder("utf-8")().decode
    try:
        return [decode(token.translate(_BYTES).encode("latin-1")) for token in tokens]
    except UnicodeError:  # The tokens are not bytes.
        return [token.replace("▁", " ") for token in tokens]


def labels(tokens: list[str]) -> list[str]:
    """One visible line for each token, to put on an axis."""
    names = (text.strip(" ") or ("▁" if text else "…") for text in texts(tokens))
    return [printable(name).replace("\t", r"\t") for name in names]
