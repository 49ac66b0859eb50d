"""The encoding of a user's text file."""

import json
import re

_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # These codecs read the byte-order mark and drop it.


def encoding_of(head: bytes, named: str | None = None) -> str:
    """The codec for a file that starts with `head`: its mark's, else `named`, else UTF-8.

    Unmarked UTF-16 or UTF-32 counts only if it starts with four Latin letters or signs. Fewer do
    not settle the byte order: 가 in one order is ¬ in the other.
    """
    found = json.detect_encoding(head)
    if found in _MARKED:
        return found
    is_latin = re.match("[\x01-\xff]{4}", head[:16].decode(found, "replace"))
    return named or (found if is_latin else "utf-8")
