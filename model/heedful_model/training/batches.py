"""Groups pairs of similar length into batches with a budget of tokens."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, Self

import torch
from torch import Tensor

from heedful_model.backends.dense import Places


class Example(NamedTuple):
    """Token ids. Both sides close with the end token."""

    source: Sequence[int]
    target: Sequence[int]


def group(examples: Sequence[Example], tokens: int) -> list[list[Example]]:
    """With its padding, neither side of a batch passes `tokens`, unless one pair alone does."""
    batches: list[list[Example]] = []
    for example in sorted(examples, key=_length):
        if not batches or (len(batches[-1]) + 1) * _length(example) > tokens:
            batches.append([])
        batches[-1].append(example)
    return batches


def shuffled(examples: Sequence[Example], tokens: int, seed: int) -> Iterator[list[Example]]:
    """Endless epochs. Each groups the examples anew, and shuffles the batches."""
    for number in count():
        generator = random.Random(f"{seed} {number}")
        batches = group(generator.sample(examples, len(examples)), tokens)
        generator.shuffle(batches)
        yield from batches


def _length(example: Example) -> int:
    return max(map(len, example))


@dataclass(frozen=True)
class Sentences(Places):
    """One side of a batch. Its rows are packed, as when serving; only attention needs padding.

    A row's slot is its cell in the padded grid, counted along one sentence after another.
    """

    present: Tensor  # [sentences, longest]: false in the padding

    @classmethod
    def of(cls, sentences: Sequence[Sequence[int]], device: torch.device) -> Self:
        lengths = torch.tensor([len(sentence) for sentence in sentences])
        present = torch.arange(int(lengths.max())) < lengths[:, None]
        slots = present.flatten().nonzero()[:, 0]
        tokens = torch.tensor([token for sentence in sentences for token in sentence])
        return cls(*(x.to(device) for x in (tokens, slots % present.shape[1], slots, present)))

    def pad(self, x: Tensor) -> Tensor:
        """From [rows, width] to [sentences, longest, width]."""
        padded = x.new_zeros(self.present.numel(), x.shape[1]).index_copy_(0, self.own_slots, x)
        return padded.view(*self.present.shape, -1)

    def pack(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1).index_select(0, self.own_slots)
