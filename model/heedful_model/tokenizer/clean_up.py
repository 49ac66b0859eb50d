"""What `clean_up_tokenization_spaces` does to decoded text, whole or still growing."""

# Each is replaced by itself without its outer spaces, in this order.
_SPACED = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")
_BEGINNINGS = {spaced: [spaced[:n] for n in range(len(spaced) - 1, 0, -1)] for spaced in _SPACED}


def clean_up(text: str) -> str:
    for spaced in _SPACED:
        text = text.replace(spaced, spaced.strip())
    return text


def clean_up_so_far(text: str) -> str:
    """The part of `clean_up(text)` that stays, whatever is appended to the text.

    Each rule drops an ending that more text could turn into a match.
    """
    for spaced in _SPACED:
        parts = text.split(spaced)
        for beginning in _BEGINNINGS[spaced]:
            if parts[-1].endswith(beginning):
                parts[-1] = parts[-1].removesuffix(beginning)
                break
        text = spaced.strip().join(parts)
    return text
