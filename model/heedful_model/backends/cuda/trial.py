"""A small input on which a back end must agree with plain torch before it may serve."""

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.base import Passes
from heedful_model.backends.batch import AttentionCapture, Batch, Query, Scoring
from heedful_model.checkpoint.architecture import Architecture, Stack

_LONG = 70  # tokens: more than the attention kernel takes at a time, of queries or of keys
SLOTS = 12 + _LONG
# Of `Findings`. Rounding stays well below these, and a wrong kernel comes near 1.
_TOLERANCES = {"float32": 0.01, "float16": 0.1, "bfloat16": 0.25}
_K = 4

Findings = dict[str, NDArray[np.float32]]  # probabilities, by what they are of


def run_trial(backend: Passes, architecture: Architecture) -> Findings:
    """Encodes two sources, feeds each a prefix, and then takes a step with two beams on one."""
    vocab_size = architecture.vocab_size
    tokens = np.random.default_rng(0).integers(min(vocab_size, 1000), size=SLOTS).tolist()
    captures: dict[str, list[AttentionCapture]] = {}

    def capture(kind: str, stack: Stack, rows: int, keys: int) -> AttentionCapture:
        planes = np.tile(np.arange(stack.heads, dtype=np.int32), (stack.layers, 1))
        out = np.zeros((stack.heads, rows, keys), np.float32)  # each head's mean over the layers
        captures.setdefault(kind, []).append(AttentionCapture(planes, 1 / stack.layers, out))
        return captures[kind][-1]

    short, long, batch = range(9, 12), range(12, SLOTS)[: architecture.max_positions], Batch()
    for source in (long, short):
        watch = capture("encoder maps", architecture.encoder, len(source), len(source))
        batch.add([tokens[slot] for slot in source], source, watch)
    for _ in backend.encode(batch):
        pass

    # Each step has, for each source, its hypotheses' slots and how many of them are new.
    steps = (
        [(long, [[4, 1, 6, 0]], 4), (short, [[3, 2]], 2)],
        [(long, [[4, 1, 6, 0, 7], [4, 1, 6, 0, 5]], 1), (short, [[3, 2, 8]], 1)],
    )
    best, whole, named = [], [], []
    for step in steps:
        batch = Batch()
        for source, hypotheses, new in step:
            for slots in hypotheses:
                watch = capture("decoder maps", architecture.decoder, new, len(slots))
                batch.add([tokens[slot] for slot in slots[-new:]], slots, watch)
            rows = new * len(hypotheses)
            watch = capture("cross maps", architecture.decoder, rows, len(source))
            batch.add_source(rows, source, watch)
        edits = tokens[:2], sorted(set(tokens[1:5])), 1.3, Scoring.RENORMALIZED
        queries = [Query(row, k, -1, *edits) for k in (_K, vocab_size) for row in (0, 1)]
        found = backend.decode(batch, queries)
        best.append(found.scores[: 2 * _K])
        whole.append(found.scores[2 * _K :])
        # Ties may go either way, so tokens are compared by what they are worth.
        chosen = found.tokens[: 2 * _K].reshape(2, _K)
        named.append(np.take_along_axis(whole[-1].reshape(2, -1), chosen, axis=1))

    scores = {"best scores": best, "best tokens": named, "probabilities": whole}
    findings = {kind: np.exp(np.concatenate(some, axis=None)) for kind, some in scores.items()}
    for kind, some in captures.items():
        findings[kind] = np.concatenate([watch.out for watch in some], axis=None)
    return findings


def differences(ours: Findings, plain: Findings) -> dict[str, float]:
    """The share of the probability that is misplaced."""
    return {kind: float(abs(ours[kind] - plain[kind]).sum() / plain[kind].sum()) for kind in plain}


def disagreement(ours: Findings, plain: Findings, precision: str) -> str:
    """Empty, if they differ by no more than rounding."""
    for kind, difference in differences(ours, plain).items():
        if not difference <= _TOLERANCES[precision]:
            return f"the kernels' {kind} differ from plain torch's by {difference:.1%}"
    return ""
