"""What the tests of each back end's attention kernels and adapters share."""

import random

import torch

from heedful_model.backends.batch import BatchBuilder
from heedful_model.checkpoint.architecture import Stack, Window
from heedful_model.decoding.maps import HeadSelection
from heedful_model.network.builder import Update
from heedful_model.network.ops import Heads

SLOTS = 400
# Each is a kind of attention, and its heads.
GEMMA_LIKE = [
    ("encoder", Heads(1, 4, 6, 0.7, group=2, cap=1.5, window=Window(3, 5))),
    ("encoder", Heads(1, 2, 6, 0.7, window=Window(0, 0))),
    ("decoder", Heads(1, 4, 20, 0.4, group=2, cap=1.5, window=Window(17, 0))),
    ("cross", Heads(1, 4, 6, 0.7, group=2, cap=1.5)),
    ("cross", Heads(1, 3, 6, 0.7, group=3)),
    ("decoder", Heads(1, 6, 6, 0.7, group=6, window=Window(2, 0), merged=True)),
    ("decoder", Heads(1, 2, 6, 0.7, merged=True)),
]


def watched_batch(kind, heads, longest):
    """Three requests, of which one has two beams on its source and one has masked heads."""
    free, batch = iter(random.Random(0).sample(range(SLOTS), SLOTS)), BatchBuilder()
    stack = Stack(2, heads.count, heads.d_k, 0, 0)
    for number, (beams, rows, keys, source) in enumerate(
        [(2, 1, 5, 3), (1, 3, longest, 21), (1, 1, 1, 1)]
    ):
        view = HeadSelection(stack, (1,), tuple(range(heads.count)), mean_heads=number == 1).layout
        rows, masked = keys if kind == "encoder" else rows, [(1, 1), (0, 0)] * (number == 0)
        for _ in range(beams):
            slots = [next(free) for _ in range(keys)]
            batch.add(
                [0] * rows, slots, view.capture(rows, keys), masked[1:] if heads.merged else masked
            )
        if kind != "encoder":
            slots = [next(free) for _ in range(source)]
            batch.add_source(beams * rows, slots, view.capture(beams * rows, source), masked)
    return batch.build()


def maps_of(batch):
    return [x.out for runs in (batch.runs, batch.source_runs) for x in runs.captures.values()]


def random_updates(ranks, inputs, widths):
    """For sites of these widths, side by side, after one that belongs to another product."""
    firsts = [sum(widths[:index]) for index in range(len(widths))]
    return [None] + [
        Update(torch.randn(rank, inputs) / inputs**0.5, torch.randn(rank, width), first, 0.3)
        if rank
        else None
        for rank, width, first in zip(ranks, widths, firsts, strict=True)
    ]
