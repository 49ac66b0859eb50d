"""What requests and steps cost. The unit is one row of a decoder pass, without its attention.

Sizes give the costs in that unit, and measured steps give the unit in seconds.
"""

import math
from typing import NamedTuple

from heedful_model.backends.base import Passes, attention_parts
from heedful_model.checkpoint.architecture import Architecture, Stack
from heedful_model.decoding.task import Task

# In multiply-adds of a weight matrix. Attention's are in floats, and the decoder's wait for memory.
_DECODER_ATTENTION, _ENCODER_ATTENTION = 25, 4
_HOST_STEP = 15e6  # the Python of one step, which matters only to a tiny model
_SPEED_MEMORY, _LENGTH_MEMORY = 0.9, 0.95  # the weight of the past in the two running averages
_LONGEST_GUESS = 128  # tokens, until an output has been seen


class Cost(NamedTuple):
    encode: float
    pauses: int  # that its encoder pass can make
    row: float  # one of its rows in one step
    step: float  # all of them
    steps: float  # that it is expected to take
    total: float


class CostModel:
    def __init__(self, architecture: Architecture, backend: Passes) -> None:
        encoder, decoder = architecture.encoder, architecture.decoder
        matrices = 3 if architecture.gated else 2

        def attention(stack: Stack) -> int:
            return 2 * stack.layers * stack.heads * stack.d_k

        def weights(stack: Stack, projections: int) -> int:
            width = projections * stack.heads * stack.d_k + matrices * stack.d_ff
            return architecture.d_model * stack.layers * width

        row = weights(decoder, 6) + architecture.d_model * architecture.vocab_size
        self._token = (weights(encoder, 4) + architecture.d_model * attention(decoder)) / row
        self._key = _DECODER_ATTENTION * attention(decoder) / row
        self._pair = _ENCODER_ATTENTION * attention(encoder) / row
        self.fixed = backend.pass_rows + _HOST_STEP / row  # of a step, however few rows it has
        self._encoder_layers, self._part_rows = encoder.layers, backend.part_rows
        self._seconds = self._units = 0.0
        self._ratios: dict[int, float] = {}  # of output to source, for sources of like length

    def of(self, task: Task) -> Cost:
        source, decoding, rules = len(task.source), task.decoding, task.decoding.rules
        prompt, ratio = len(decoding.prompt), self._ratios.get(_size_class(source))
        guess = ratio * source if ratio else min(source, _LONGEST_GUESS)
        steps = min(max(guess, rules.min_length - prompt, 1), rules.max_length - prompt)
        row = 1 + self._key * (source + prompt + steps / 2)
        encode, step = source * (self._token + source * self._pair), row * decoding.width
        pauses = self._encoder_layers * (attention_parts(source, self._part_rows) + 1)
        return Cost(encode, pauses, row, step, steps, encode + (prompt - 1) * row + steps * step)

    def seconds(self, units: float) -> float:
        """0 until a step has been measured."""
        return units * self._seconds / self._units if self._units else 0

    def observe_step(self, units: float, seconds: float) -> None:
        self._units = _SPEED_MEMORY * self._units + units
        self._seconds = _SPEED_MEMORY * self._seconds + seconds

    def observe_output(self, task: Task, tokens: int) -> None:
        """Learns how long outputs are, from one that its options did not cut short or stretch."""
        source, rules = len(task.source), task.decoding.rules
        if not rules.min_length < tokens + 1 < rules.max_length:
            return
        size = _size_class(source)
        before = self._ratios.get(size, min(1, _LONGEST_GUESS / source))
        self._ratios[size] = _LENGTH_MEMORY * before + (1 - _LENGTH_MEMORY) * tokens / source


def _size_class(source: int) -> int:
    return int(2 * math.log2(source))
