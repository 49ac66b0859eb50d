"""The source and the output as the scripts take them: two texts, and spans that count from 0."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from heedful._display import spelling
from heedful.attention import Link, Span, Weights
from heedful.viewer.content import Content, Side

_NEAR = 16  # how far ahead to look for a token whose place is not known, in characters
_UNKNOWN = "<unk>"
_LEAST_LOGPROB = -100.0  # stands for any that is lower, since JSON has no infinity


class _Shown(NamedTuple):
    """A text with its prefix and special tokens spelled out around it."""

    text: str
    tokens: list[Span | None]
    specials: list[Span]
    words: list[Span]  # of the text itself, between blanks
    shift: int  # from a result's spans to these


def in_brief(content: Content) -> dict[str, Any]:
    """The bare texts, and what the review found in them."""
    source, output = content.source, content.output
    texts = {"source": _text(source), "output": _text(output)}
    return texts | _findings(content, -source.offset, -output.offset)


def in_full(content: Content) -> tuple[dict[str, Any], NDArray[np.intp]]:
    """Adds links and tokens. Also gives each (output token, source token) of the linked words."""
    source, output = _shown(content.source), _shown(content.output)
    notes = [content.caveat] if content.caveat else []
    if content.alignment is None and content.attention and content.attention.cross is not None:
        links = _strongest(content.attention.cross, source, output)
        notes.append("These rough links follow the mean attention. align=True gives better ones.")
    else:
        links = [
            Link(_moved(x.source, source.shift), _moved(x.target, output.shift), x.weight)
            for x in content.alignment or ()
        ]
    tokens = _tokens(content, output.tokens)
    if not tokens:
        notes.append("logprobs=True adds each token's confidence.")
    described = {
        "source": source.text,
        "output": output.text,
        "specials": {"source": source.specials, "output": output.specials},
        "links": [vars(link) for link in links],
        "tokens": tokens,
        "notes": notes,
    }
    keys = _overlaps(source.tokens, [link.source for link in links])
    queries = _overlaps(output.tokens, [link.target for link in links])
    return described | _findings(content, source.shift, output.shift), np.argwhere(queries @ keys.T)


def _tokens(content: Content, spans: list[Span | None]) -> list[tuple[Any, ...]]:
    """Each output token's span and log-probability, and with alternatives a step for their card."""
    if not (content.top_logprobs and content.token_ids):
        return list(zip(spans, content.logprobs or (), strict=False))
    tokens = []
    for i, (span, alternatives) in enumerate(zip(spans, content.top_logprobs, strict=False)):
        token_id = content.token_ids[i]
        listed = next((x.logprob for x in alternatives if x.token_id == token_id), None)
        logprob = content.logprobs[i] if content.logprobs else listed
        written = _token(token_id, content.output.tokens[i], logprob)
        likeliest = [_token(x.token_id, x.token, x.logprob) for x in alternatives]
        tokens.append((span, written["logprob"], {"written": written, "likeliest": likeliest}))
    return tokens


def _token(token_id: int, token: str, logprob: float | None) -> dict[str, Any]:
    rounded = logprob and round(max(logprob, _LEAST_LOGPROB), 4)
    return {"token_id": token_id, "token": token, "logprob": rounded}


def _findings(content: Content, source: int, target: int) -> dict[str, Any]:
    """`source` and `target` are added to the spans of each side. What is empty is left out."""
    repair = content.repair
    found = {
        "warnings": [
            {
                "kind": x.kind,
                "message": x.message,
                "source": x.source and _moved(x.source, source),
                "target": x.target and _moved(x.target, target),
            }
            for x in content.warnings
        ],
        "citations": [
            {"target": _moved(x.target, target), "sources": [_moved(s, source) for s in x.sources]}
            for x in content.citations or ()
        ],
        "extracted": content.extracted and _moved(content.extracted, source),
        "repairs": [{"method": repair.method, "first_text": repair.first_text}] if repair else [],
        "risk": None if content.risk is None else round(content.risk, 4),
    }
    return {name: value for name, value in found.items() if value not in (None, [])}


def _moved(span: Span, shift: int) -> Span:
    return span[0] + shift, span[1] + shift


def _text(side: Side) -> str:
    return "".join(spelling.texts(side.tokens)).strip() if side.text is None else side.text


def _shown(side: Side) -> _Shown:
    text, pieces = _text(side), spelling.texts(side.tokens)
    if side.text is None or not side.spans:
        places = _located(text, pieces)
    else:
        places = [span and _moved(span, -side.offset) for span in side.spans]
    placed = [i for i, place in enumerate(places) if place]
    first, last = (placed[0], placed[-1] + 1) if placed else (0, 0)

    before, leading = _spelled(pieces[:first], 0)
    start = len(before) + 1 if before else 0
    end = start + len(text) + 1
    after, trailing = _spelled(pieces[last:], end)
    return _Shown(
        text=before.ljust(start) + text + (after and f" {after}"),
        tokens=[*leading, *(x and _moved(x, start) for x in places[first:last]), *trailing],
        specials=[(at, at + len(x)) for at, x in [(0, before), (end, after)] if x],
        words=[_moved(word.span(), start) for word in re.finditer(r"\S+", text)],
        shift=start - side.offset,
    )


def _spelled(pieces: list[str], start: int) -> tuple[str, list[Span]]:
    """Tokens that have no place in the text: their own text, and their spans if put at `start`."""
    text, spans = "", []
    for piece in pieces:
        longer = (text + piece).lstrip()
        spans.append((start + len(text), start + len(longer)))
        text = longer
    return text.rstrip(), spans


def _located(text: str, pieces: list[str]) -> list[Span | None]:
    """Where the tokens seem to be, for a result that does not say."""
    places: list[Span | None] = []
    done = 0
    for i, piece in enumerate(map(str.strip, pieces)):
        if piece == _UNKNOWN:
            piece = _written_for_unknown(text[done:].lstrip(), pieces[i + 1 :])
        start = text.find(piece, done, done + len(piece) + _NEAR)
        places.append(None if start < 0 else (start, done := start + len(piece)))
    return places


def _written_for_unknown(rest: str, later: list[str]) -> str:
    """Under a constraint, the server may write a character for this token, such as a brace."""
    known = next((x for x in map(str.strip, later) if x not in ("", _UNKNOWN)), _UNKNOWN)
    return rest[0] if rest and not rest.startswith((known, _UNKNOWN)) else _UNKNOWN


def _overlaps(tokens: Sequence[Span | None], words: Sequence[Span]) -> NDArray[np.float32]:
    """[token, word]: 1 where the two share a character."""
    a, b = (np.array([x or (0, 0) for x in spans]).reshape(-1, 2) for spans in (tokens, words))
    shared = np.minimum(a[:, 1:], b[:, 1]) - np.maximum(a[:, :1], b[:, 0])
    return np.asarray(shared > 0, np.float32)


def _strongest(cross: Weights, source: _Shown, output: _Shown) -> list[Link]:
    """Links each output word to the source word that it attends to most."""
    keys, queries = (_overlaps(side.tokens, side.words) for side in (source, output))
    rows = queries.T @ cross.mean((0, 1), np.float32) @ keys  # [output word, source word]
    return [
        Link(source.words[row.argmax()], word, float(row.max() / row.sum()))
        for word, row in zip(output.words, rows, strict=True)
        if row.any()
    ]
