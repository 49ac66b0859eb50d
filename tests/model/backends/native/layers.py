"""Runs one layer on the native kernels, or on the torch reference."""

import torch

from heedful_model import _native
from heedful_model.backends.batch import (
    BatchBuilder,
    Queries,
)
from heedful_model.backends.native import NativeOps, Value, checked, choose
from heedful_model.backends.torch_ops import Rows, TorchOps


def rows_of(count):
    return BatchBuilder().add([0] * count, range(count)).build()


def native(runtime, build, x, batch=None, cache=None):
    """Records build(ops)(x, batch), and runs it."""
    program = _native.Program(runtime, x.shape[1])
    build(NativeOps(runtime, cache))(Value(program, 0), program)
    return torch.from_numpy(program.run(checked(batch or rows_of(len(x))), x.numpy()))


def reference(build, x, batch=None, cache=None):
    rows = Rows.of(batch or rows_of(len(x)), torch.device("cpu"))
    return build(TorchOps(torch.empty(0) if cache is None else cache))(x, rows)


def product(weight, bias=None, activation=None):
    return lambda ops: ops.linear(weight, bias, activation)


def answer(runtime, logits, queries, rows=1):
    """From an output layer whose logits are all bias, and so exact."""
    return project(runtime, torch.ones(rows, 5), torch.zeros(len(logits), 5), logits, queries)


def project(runtime, states, weight, bias, queries):
    ops, rows = NativeOps(runtime, None), range(len(states))
    decoder = ops.embedding(states, 1, None, None)(_native.Program(runtime, 0)).program
    batch = BatchBuilder().add(rows, rows).build()
    return choose(ops.output(weight, bias), decoder, batch, Queries.of(queries))
