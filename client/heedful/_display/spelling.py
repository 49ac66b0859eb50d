"""From a vocabulary's spelling of tokens to what a person can read."""

import codecs
import re

from heedful._display.terminal import printable

# A byte-level vocabulary spells a byte as the Latin-1 character, or if that is not visible, as the
# next character from U+0100 on. So a space is "Ġ", and 출 is "ì¶ľ".
_INVISIBLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_BYTES = {0x100 + i: byte for i, byte in enumerate(_INVISIBLE)}
_ONE_BYTE = re.compile("<0x([0-9A-F]{2})>")  # Gemma's, of a character that its vocabulary lacks


def texts(tokens: list[str]) -> list[str]:
    """The text that each token adds. A character cut into bytes goes to the last of them."""
    decoded = _decoded(tokens)
    if decoded is None:
        return [token.replace("▁", " ") for token in tokens]
    return [text for text, _ in decoded]


def labels(tokens: list[str]) -> list[str]:
    """One visible line for each token, to put on an axis."""
    return [printable(text.strip(" ") or "▁").replace("\t", r"\t") for text in _touched(tokens)]


def _touched(tokens: list[str]) -> list[str]:
    """As `texts`, but a character cut into bytes goes to each token that has one of them."""
    decoded = _decoded(tokens)
    if decoded is None:
        return texts(tokens)
    touched, following = [], "\ufffd"  # The last character may never have been finished.
    for text, unfinished in reversed(decoded):
        touched.append(text + following * unfinished)
        following = text[:1] or following
    return touched[::-1]


def _decoded(tokens: list[str]) -> list[tuple[str, bool]] | None:
    """What each token completes, and whether it ends inside a character. None if not bytes."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        if any(map(_ONE_BYTE.fullmatch, tokens)):
            data = list(map(_byte_or_text, tokens))
        else:
            data = [token.translate(_BYTES).encode("latin-1") for token in tokens]
        return [(decoder.decode(piece), bool(decoder.getstate()[0])) for piece in data]
    except UnicodeError:
        return None


def _byte_or_text(token: str) -> bytes:
    byte = _ONE_BYTE.fullmatch(token)
    return bytes.fromhex(byte[1]) if byte else token.replace("▁", " ").encode()
