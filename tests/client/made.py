"""Results made by hand, for tests that need exact maps, huge ones or strange text."""

import re

import numpy as np

from heedful import Attention, Axes, Link, Result, Timings


def made_result(source, output, layers=2, heads=3, kinds=("encoder", "decoder", "cross"), **more):
    """Each word is a token, and output word i is linked to source word i.

    In layer l and head h, row r gives 0.75 to column r + l + h, and the rest to the last.
    """
    source_tokens, source_spans = _tokenized(source)
    tokens, spans = _tokenized(output)
    labels = {
        "encoder": (source_tokens, source_tokens),
        "decoder": (tokens, ["<pad>", *tokens[:-1]]),
        "cross": (tokens, source_tokens),
    }
    maps = {}
    for kind, (queries, keys) in labels.items():
        maps[kind] = maps[f"{kind}_axes"] = None
        if kind in kinds:
            maps[kind] = _weights(layers, heads, len(queries), len(keys))
            maps[f"{kind}_axes"] = Axes(list(range(layers)), list(range(heads)), queries, keys)
    origin = {"model": more.pop("model", "made"), "revision": "abc", "precision": "int8"}
    fields = {
        "text": output,
        "token_ids": list(range(len(tokens))),
        "tokens": tokens,
        "finish_reason": "eos",
        "logprobs": [-np.log(i + 1.0) for i in range(len(tokens))],
        "score": None,
        "attention": Attention(**maps, **origin) if kinds else None,
        "alignment": [Link(a, b, 0.5) for a, b in zip(source_spans[:-1], spans[:-1], strict=False)],
        "spans": spans,
        "hypotheses": [],
        "source_text": source,
        "source_token_ids": list(range(len(source_tokens))),
        "source_tokens": source_tokens,
        "source_spans": source_spans,
        "truncated": False,
        "unknown_spans": [],
        "request_id": "0",
        "timings": Timings(0, 0, 0),
    }
    return Result(**fields | origin | more)


def _tokenized(text):
    words = list(re.finditer(r"\S+", text))
    return [*(f"▁{word[0]}" for word in words), "</s>"], [*(word.span() for word in words), None]


def _weights(layers, heads, rows, columns):
    weights = np.zeros((layers, heads, rows, columns), np.float16)
    layer, head, row = np.indices(weights.shape[:3])
    weights[layer, head, row, (row + layer + head) % columns] = 0.75
    weights[..., -1] += 0.25
    return weights
