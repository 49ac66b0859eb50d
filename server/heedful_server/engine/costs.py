"""The one estimate of time. Its unit is one row of a decoder pass, without its attention.

Sizes give the cost of a request in that unit, and measured steps give the unit in seconds.
"""

import math
from typing import NamedTuple

from heedful_model.backends.base import Passes, attention_parts
from heedful_model.checkpoint.architecture import Architecture, Stack
from heedful_model.decoding.task import Task
from heedful_server.messages import Shape

# What a multiply-add of attention costs, in those of a weight matrix. Attention is in floats, and
# the decoder's waits for memory.
_DECODER_ATTENTION, _ENCODER_ATTENTION = 25, 4
_HOST_STEP = 15e6  # multiply-adds that take as long as the Python of one step
_PAST_WEIGHT = 0.95  # in the running averages of speed and of output length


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

        def attention(stack: Stack) -> int:
            return 2 * stack.layers * stack.width

        row = architecture.row_weights("decoder") + decoder.d_model * architecture.vocab_size
        self._token = architecture.source_weights() / row
        self._key = _DECODER_ATTENTION * attention(decoder) / row
        self._pair = _ENCODER_ATTENTION * attention(encoder) / row
        self.fixed = backend.pass_rows + _HOST_STEP / row  # of a step, however few rows it has
        self._encoder_layers, self._part_rows = encoder.layers, backend.part_rows
        self._seconds = self._units = self.unit_seconds = self._fastest = 0.0
        self._ratios: dict[int, float] = {}  # of output to source, for sources of like length

    def of(self, shape: Shape, unseen_ratio: float = 1) -> Cost:
        """`unseen_ratio` is of output to source, until a source of this length has been seen."""
        source, prompt, min_length, max_length, rows = shape
        guess = self._ratios.get(_size_class(source), unseen_ratio) * source
        steps = min(max(guess, min_length - prompt, 1), max_length - prompt)
        row = 1 + self._key * (source + prompt + steps / 2)
        encode, step = source * (self._token + source * self._pair), row * rows
        pauses = self._encoder_layers * (attention_parts(source, self._part_rows) + 1)
        return Cost(encode, pauses, row, step, steps, encode + (prompt - 1) * row + steps * step)

    def observe_step(self, units: float, seconds: float) -> None:
        self._units = _PAST_WEIGHT * self._units + units
        self._seconds = _PAST_WEIGHT * self._seconds + seconds
        self.unit_seconds = self._seconds / self._units if self._units else 0
        self._fastest = min(self._fastest or math.inf, self.unit_seconds)

    def forget_slow_steps(self) -> None:
        """For an idle model, which would otherwise never take the steps that correct them."""
        self.unit_seconds = self._fastest

    def observe_output(self, task: Task, tokens: int) -> None:
        """Learns how long outputs are. One that a limit cut shows only that they are no shorter."""
        source, rules = len(task.source), task.decoding.rules
        if task.decoding.is_given or tokens + 1 <= rules.min_length:
            return
        before = self._ratios.get(size := _size_class(source), ratio := tokens / source)
        if tokens + 1 < rules.max_length or ratio >= before:
            self._ratios[size] = _PAST_WEIGHT * before + (1 - _PAST_WEIGHT) * ratio


def _size_class(source: int) -> int:
    return int(2 * math.log2(source))
