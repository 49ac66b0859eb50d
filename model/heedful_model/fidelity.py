"""Measures how far a loaded model's log-probabilities are from those of float32.

The model draws outputs for a few sources of random tokens, which need no tokenizer. Float32 then
reads them in one pass, a sublayer at a time, and so never has a second copy of the model in memory.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heedful_model.backends.batch import Batch, BatchBuilder, Queries, Query
from heedful_model.backends.torch_ops import Rows, TorchOps
from heedful_model.model import Model, open_weights
from heedful_model.network.attention import soft_cap
from heedful_model.network.builder import Builder
from heedful_model.network.transformer import Embedding, final_norm, sublayers

_INPUTS, _TOKENS = 4, 10  # how many, and the length of each source and each output
_COMMON = 2000  # Vocabularies tend to begin with their commonest tokens.
_CANDIDATES = 8  # of each step, which are compared, and from which its token is drawn


class _Sample(NamedTuple):
    sources: list[list[int]]
    outputs: list[list[int]]  # from the start token on
    candidates: NDArray[np.int32]  # [input, step, rank]
    logprobs: NDArray[np.float32]  # of those


def logprob_error(model: Model) -> float:
    """The error in a drawn token's log-probability, at the median step. The back end must be idle.

    A mean would rest on the few steps at which any rounding tips the model another way. It is NaN
    if either precision gives values that are not finite.
    """
    inputs = min(_INPUTS, model.backend.slots // 2)
    room = model.backend.slots // (2 * inputs)
    length = min(_TOKENS, room, model.architecture.max_positions or room)
    rng = np.random.default_rng(0)
    sources = rng.integers(min(model.architecture.vocab_size, _COMMON), size=(inputs, length))
    if (first := model.defaults.options.forced_bos_token_id) is not None:
        sources[:, 0] = first  # BART leans on the <s> that opens every text.
    sources[:, -1] = min(model.defaults.end_tokens)
    sample = _draw(model, sources.tolist(), rng)
    chances = np.exp(sample.logprobs - sample.logprobs.max(axis=2, keepdims=True))
    errors = abs(sample.logprobs - _float32_logprobs(model, sample))
    return float(np.median((chances * errors).sum(axis=2) / chances.sum(axis=2)))


def _draw(model: Model, sources: list[list[int]], rng: np.random.Generator) -> _Sample:
    """Outputs that are as long as their sources."""
    backend, banned = model.backend, sorted(model.defaults.end_tokens)
    deque(backend.encode(_encoder_batch(sources)), maxlen=0)
    outputs, steps = [[model.defaults.start] for _ in sources], []
    k = max(1, min(_CANDIDATES, model.architecture.vocab_size - len(banned)))
    queries = Queries.of([Query(row, k, banned=banned) for row in range(len(sources))])
    for _ in sources[0]:
        steps.append(found := backend.decode(_decoder_batch(sources, outputs, 1), queries)())
        drawn = (found.logprobs + rng.gumbel(size=found.logprobs.shape)).argmax(axis=1)
        for output, tokens, rank in zip(outputs, found.tokens, drawn, strict=True):
            output.append(int(tokens[rank]))
    candidates, _, logprobs = (np.stack(each, axis=1) for each in zip(*steps, strict=True))
    return _Sample(sources, outputs, candidates, logprobs)


def _float32_logprobs(model: Model, sample: _Sample) -> NDArray[np.float32]:
    stack, (inputs, length, _) = model.architecture.decoder, sample.candidates.shape
    ops = _Borrowing(torch.empty(stack.layers, 2 * inputs * length, 2 * stack.kv_width))
    build, fed = Builder(ops, open_weights(model.checkpoint)), [x[:-1] for x in sample.outputs]
    batches = _encoder_batch(sample.sources), _decoder_batch(sample.sources, fed, length)
    source, target = (Rows.of(batch, torch.device("cpu")) for batch in batches)

    x = Embedding(build, "encoder")(source)
    for sublayer in sublayers(build, "encoder"):
        x = sublayer(x, source)
    encoded, x = final_norm(build, "encoder")(x), Embedding(build, "decoder")(target)
    for sublayer in sublayers(build, "decoder"):
        sublayer.write_kv(encoded, source)
        x = sublayer(x, target)
    logits = ops.product(*build.weights.output())(final_norm(build, "decoder")(x))
    logprobs = soft_cap(logits, model.architecture.logit_cap).log_softmax(1).numpy()
    return np.take_along_axis(logprobs.reshape(inputs, length, -1), sample.candidates, axis=2)


class _Borrowing(TorchOps):
    """Each weight is used once, which would not repay a copy."""

    def keep(self, tensor: Tensor) -> Tensor:
        return tensor

    def product(self, weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
        """On AMD's CPUs, NumPy is twice as fast as torch. Its `@` is slow on unaligned files."""
        added = 0 if bias is None else bias.numpy()
        return lambda x: torch.from_numpy(np.dot(x.numpy(), weight.numpy().T) + added)


def _slots(sources: Sequence[Sequence[int]], place: int, count: int) -> range:
    """Each input has two places in the cache: its source's, and its output's."""
    return range(first := place * len(sources[0]), first + count)


def _encoder_batch(sources: Sequence[Sequence[int]]) -> Batch:
    batch = BatchBuilder()
    for index, source in enumerate(sources):
        batch.add(source, _slots(sources, 2 * index, len(source)))
    return batch.build()


def _decoder_batch(
    sources: Sequence[Sequence[int]], outputs: Sequence[Sequence[int]], rows: int
) -> Batch:
    """Feeds the last `rows` tokens of each output."""
    batch = BatchBuilder()
    for index, (source, output) in enumerate(zip(sources, outputs, strict=True)):
        batch.add(output[-rows:], _slots(sources, 2 * index + 1, len(output)))
        batch.add_source(rows, _slots(sources, 2 * index, len(source)))
    return batch.build()
