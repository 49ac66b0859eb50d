"""What a page shows of saved maps, which come without their result."""

from heedful._display import spelling
from heedful.attention import Attention
from heedful.viewer.content import Content, Side

_SPECIAL = {"<s>", "</s>", "<pad>", "<bos>", "<eos>", "<end_of_turn>"}


def content_of(maps: Attention) -> Content:
    source, output = maps.cross_axes or maps.encoder_axes, maps.cross_axes or maps.decoder_axes
    known = {
        "source": _side(source.keys if source else []),
        "output": _side(output.queries if output else []),
        "attention": maps,
        "logprobs": maps.logprobs,
        "warnings": [],
        "model": maps.model,
        "precision": maps.precision,
    }
    return Content._make(map(known.get, Content._fields))


def _side(tokens: list[str]) -> Side:
    """The text is spelled from a map's labels, so it includes the prefix."""
    pieces = spelling.texts([token for token in tokens if token not in _SPECIAL])
    return Side("".join(pieces).strip(), tokens, None)
