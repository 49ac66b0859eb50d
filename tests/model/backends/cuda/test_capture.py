"""What a GPU asks of a captured pass, and of a kernel, checked without running either."""

import multiprocessing
from collections import Counter

import pytest
import torch

from benchmarks.harness.sized import CONFIGS, GEMMA_CONFIGS
from heedful_model.backends.batch import BatchBuilder, Queries, Query
from heedful_model.backends.cuda import sizes
from heedful_model.backends.cuda.buffers import Buffers
from heedful_model.backends.cuda.ops import CudaOps
from tests.model.backends.cuda.dry import NoConstants, compile_kernels, dry_backend, launches
from tests.tiny import FAMILIES

SHARED_KIB = {75: 64, 80: 99, 90: 227}  # the most for a kernel; 99 is sm_86's and sm_89's


@pytest.mark.parametrize("family", FAMILIES)
def test_no_pass_reads_a_value_or_touches_the_host(family, precision, tiny):
    launched = Counter()
    with launches(lambda kernel, *_: launched.update([kernel.fn.__name__])):
        dry_backend(tiny(family), precision, adaptable=True).prepare()
    assert launched["_add_updates"]
    assert launched["_pick"] == 2 * sum(size <= 2048 for size in sizes.BUCKETS)


@pytest.mark.parametrize("count", [4, 3000], ids=["graphed", "too large"])
def test_launching_draws_and_wide_queries_waits_for_no_value(count, tiny, monkeypatch):
    backend, launched = dry_backend(tiny("t5"), "float32"), []
    batch = BatchBuilder().add([~3] * count, range(count)).add_source(count, [0]).build()
    draws = [Query(0, k, temperature=1, top_p=0.5) for k in (2, 9, backend._vocab_size)]
    monkeypatch.setattr(Buffers, "download", lambda _, table: launched.append(table.size))
    with launches(lambda *_: None), NoConstants():
        backend.prepare()
        backend.decode(batch, Queries.of([Query(1, 200), *draws] * (count // 4)))
    assert launched == [count]


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (lambda x: x * x.max().item(), "item"),
        (lambda x: x if x.any() else -x, "item"),
        (lambda x: x.cpu(), "no data"),
        (lambda x: x + x[x > 0].sum(), "nonzero|data-independent"),
        (lambda x: x * torch.ones(()), "on the host"),
        (lambda x: x + torch.ones(1).to(x), "on the host"),
        (lambda x: x + x.new_tensor([1]), "on the host"),
    ],
    ids=["read", "branch", "download", "shape", "host scalar", "upload", "constant"],
)
def test_a_pass_that_did_would_be_caught(fault, complaint, tiny, monkeypatch):
    monkeypatch.setattr(CudaOps, "norm", lambda *_: fault)
    with launches(lambda *_: None), pytest.raises(RuntimeError, match=complaint):
        dry_backend(tiny("t5"), "float32").prepare()


@pytest.fixture(scope="module")
def compiler():
    """Triton decides on import whether it interprets or compiles."""
    with pytest.MonkeyPatch.context() as patches:
        patches.delenv("TRITON_INTERPRET", raising=False)
        process = multiprocessing.get_context("spawn").Pool(1)
    with process:
        yield process


@pytest.mark.parametrize(
    ("capability", "name", "dtype", "shape"),
    [
        (75, "t5-small", "float32", {}),
        (75, "t5-small", "float32", {"d_kv": 128}),  # as in t5-3b
        (75, "bart-large", "float16", {}),
        (80, "t5-small", "bfloat16", {}),
        (80, "t5-small", "float32", {"d_kv": 12, "vocab_size": 301}),
        (80, "bart-large", "bfloat16", {"vocab_size": 256206}),  # as in NLLB
        (80, "t5gemma-s-s", "bfloat16", {}),
        (80, "t5gemma-2-270m-270m", "bfloat16", {}),
        (80, "t5gemma-2-270m-270m", "float32", {}),
        (90, "t5gemma-2-270m-270m", "bfloat16", {}),
        (90, "t5-small", "bfloat16", {}),
        (90, "t5-small", "float32", {}),
        (90, "bart-large", "bfloat16", {}),
        (90, "bart-large", "float16", {}),
    ],
    ids=str,
)
def test_every_kernel_compiles_once_and_fits(capability, name, dtype, shape, compiler, tmp_path):
    config = (CONFIGS | GEMMA_CONFIGS)[name]
    type(config).from_dict(config.to_dict() | shape).save_pretrained(tmp_path)
    binaries = compiler.apply(compile_kernels, (tmp_path, dtype, capability))
    # Any more would mean that some size of batch waits for the compiler.
    names = Counter(binary.name for binary in binaries)
    kinds = {"t5gemma": 5, "t5gemma2": 4}.get(config.model_type, 3)  # A window makes another.
    assert names == {"_attend": kinds, "_add_updates": 1, "_summarize": 1, "_edit": 1, "_pick": 1}
    for binary in binaries:
        assert binary.cubin.startswith(b"\x7fELF")
        assert binary.shared_bytes <= SHARED_KIB[capability] << 10
