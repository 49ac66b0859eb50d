"""A small input on which a back end must agree with plain torch before it may serve."""

import numpy as np
import torch
from numpy.typing import NDArray

from heedful_model.backends.base import Passes
from heedful_model.backends.batch import (
    AttentionCapture,
    BatchBuilder,
    Candidates,
    Queries,
    Query,
    Scoring,
)
from heedful_model.checkpoint.architecture import Architecture, Stack
from heedful_model.network.builder import Site, Update

_LONG = 70  # tokens: more than the attention kernel takes at a time, of queries or of keys
SLOTS = 12 + _LONG
# Of `Findings`. Rounding stays well below these, and a wrong kernel comes near 1.
_TOLERANCES = {"float32": 0.01, "float16": 0.1, "bfloat16": 0.25}
_K = 4
_RANK, _UPDATE_SIZE = 4, 0.4  # of the trial's adapter; the second is beside its input's size
_FLAT = 1e12  # a temperature at which a draw does not depend on how the scores were rounded

Findings = dict[str, NDArray[np.float32]]  # probabilities, by what they are of


def run_trials(backend: Passes, architecture: Architecture, adaptable: bool) -> Findings:
    """If it is to take adapters, it also runs with one."""
    findings = _run_trial(backend, architecture, 0)
    if adaptable:
        generator = torch.Generator().manual_seed(0)
        adapter = backend.adapt([_random_update(site, generator) for site in backend.sites])
        for kind, found in _run_trial(backend, architecture, adapter.number).items():
            findings[f"{kind} with an adapter"] = found
    return findings


def _random_update(site: Site, generator: torch.Generator) -> Update:
    down, up = (torch.randn(_RANK, n, generator=generator) for n in (site.inputs, site.outputs))
    return Update(down * site.inputs**-0.5, up, site.first_output, _UPDATE_SIZE * _RANK**-0.5)


def _run_trial(backend: Passes, architecture: Architecture, adapter: int) -> Findings:
    """Encodes two sources, feeds each a prefix, and then takes a step with two beams on one.

    That source has the adapter. The other's prefix is a single key, as in any first step.

    The beams go on from a drawn token and a forced one. If the back end overlaps, it carries them
    over itself, and both steps are launched before either is collected.
    """
    vocab_size = architecture.vocab_size
    tokens = np.random.default_rng(0).integers(min(vocab_size, 1000), size=SLOTS).tolist()
    captures: dict[str, list[AttentionCapture]] = {}

    def capture(kind: str, stack: Stack, rows: int, keys: int) -> AttentionCapture:
        planes = np.tile(np.arange(stack.heads, dtype=np.int32), (stack.layers, 1))
        out = np.zeros((stack.heads, rows, keys), np.float32)  # each head's mean over the layers
        captures.setdefault(kind, []).append(AttentionCapture(planes, 1 / stack.layers, out))
        return captures[kind][-1]

    short, long = range(9, 12), range(12, SLOTS)[: architecture.max_positions]
    batch, adapters = BatchBuilder(), {long: adapter, short: 0}
    for source in (long, short):
        watch = capture("encoder maps", architecture.encoder, len(source), len(source))
        batch.add([tokens[slot] for slot in source], source, watch, (), adapters[source])
    for _ in backend.encode(batch.build()):
        pass

    edits = tokens[:2], sorted(set(tokens[1:5])), 1.3, Scoring.RENORMALIZED
    queries = [
        *(Query(row, k, -1, *edits) for k in (vocab_size, _K) for row in (0, 1)),
        Query(0, _K, -1, *edits, temperature=_FLAT, uniform=1.5 / _K),  # the second best
        Query(0, vocab_size, temperature=_FLAT, uniform=(tokens[7] + 0.5) / vocab_size),
        Query(1, forced=tokens[5]),
    ]
    if backend.overlaps:
        tokens[7], tokens[5] = ~5, ~6
    # Each step has, for each source, its hypotheses' slots and how many of them are new.
    steps = (
        [(long, [[4, 1, 6, 0]], 4), (short, [[3]], 1)],
        [(long, [[4, 1, 6, 0, 7], [4, 1, 6, 0, 5]], 1), (short, [[3, 8]], 1)],
    )
    results = []
    for step in steps:
        batch = BatchBuilder()
        for source, hypotheses, new in step:
            for slots in hypotheses:
                watch = capture("decoder maps", architecture.decoder, new, len(slots))
                batch.add(
                    [tokens[slot] for slot in slots[-new:]], slots, watch, (), adapters[source]
                )
            rows = new * len(hypotheses)
            watch = capture("cross maps", architecture.decoder, rows, len(source))
            batch.add_source(rows, source, watch)
        results.append(backend.decode(batch.build(), Queries.of(queries)))

    read = [_read(result()) for result in results]
    findings = {kind: np.concatenate([one[kind] for one in read], axis=None) for kind in read[0]}
    for kind, some in captures.items():
        findings[kind] = np.concatenate([watch.out for watch in some], axis=None)
    return findings


def _read(found: Candidates) -> Findings:
    """The answers to the trial's queries."""
    whole, drawn = np.zeros_like(found.scores[:2]), np.zeros_like(found.scores[0])
    np.put_along_axis(whole, found.tokens[:2], np.exp(found.scores[:2]), axis=1)
    drawn[found.tokens[5, 0]] = 1
    # Ties may go either way, so tokens are compared by what they are worth.
    return {
        "best scores": np.exp(found.scores[2:4, :_K]),
        "best tokens": np.take_along_axis(whole, found.tokens[2:4, :_K], axis=1),
        "probabilities": whole,
        "draws from the best": np.exp(found.scores[4, :1] - found.scores[2, 1]),  # 1
        "draws": drawn,
    }


def differences(ours: Findings, plain: Findings) -> dict[str, float]:
    """The share of the probability that is misplaced."""
    return {kind: float(abs(ours[kind] - plain[kind]).sum() / plain[kind].sum()) for kind in plain}


def disagreement(ours: Findings, plain: Findings, precision: str) -> str:
    """Empty, if they differ by no more than rounding."""
    for kind, difference in differences(ours, plain).items():
        if not difference <= _TOLERANCES[precision]:
            return f"the kernels' {kind} differ from plain torch's by {difference:.1%}"
    return ""
