"""What a model gets on a GPU: its precision, its cache, and plain torch if the kernels fail."""

from copy import copy
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from heedful_model.backends.cuda import candidates, ops
from heedful_model.backends.cuda.backend import CudaBackend
from heedful_model.backends.cuda.table import Asks
from heedful_model.backends.selection import on_gpu
from heedful_model.checkpoint.hub import locate
from heedful_model.errors import DeviceLost, LoadError, OutOfDeviceMemory
from heedful_model.model import load_model
from heedful_server.errors import Fault
from tests.gpu import REAL, StandIn, local_on
from tests.tiny import ENGLISH, write_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, in the interpreter
EVERYTHING = {"attention": "all", "logprobs": True, "max_new_tokens": 12}


class Plain(StandIn):
    """It cannot capture, so a model loads quickly and runs no kernel."""

    def recorder(self):
        raise RuntimeError("CUDA error: operation not permitted\nSearch for it in the manual")


def load(folder, gpu, precision="auto", adaptable=False, **budget):
    return load_model(locate(str(folder)), on_gpu(gpu, precision, 1, adaptable), **budget).backend


@pytest.mark.parametrize(
    ("family", "bfloat16", "expected"),
    [
        ("t5", True, "bfloat16"),
        ("bart", True, "bfloat16"),
        ("t5", False, "float32"),
        ("mt5", False, "float32"),
        ("pegasus", False, "float32"),
        ("bart", False, "float16"),
        ("nllb", False, "float16"),
    ],
)
def test_the_precision_suits_the_card_and_the_family(family, bfloat16, expected, tiny):
    assert load(tiny(family), Plain(bfloat16=bfloat16)).precision == expected


def test_bfloat16_is_refused_on_an_old_card(tiny):
    with pytest.raises(LoadError, match="no bfloat16"):
        load(tiny("t5"), Plain(bfloat16=False), "bfloat16")


def test_a_model_that_overflows_is_refused(tmp_path):
    path = write_checkpoint("t5", tmp_path) / "model.safetensors"
    tensors = safetensors.torch.load_file(path)
    tensors["encoder.block.0.layer.1.DenseReluDense.wo.weight"] *= 1e5
    safetensors.torch.save_file(tensors, path)
    assert load(tmp_path, Plain(), "bfloat16").precision == "bfloat16"
    with pytest.raises(LoadError, match="not finite in float16; set --precision float32"):
        load(tmp_path, Plain(), "float16")


def test_the_cache_is_sized_from_free_memory(tiny):
    slot = 2 * 2 * 48 * 4  # layers, K and V, width, bytes
    gpu = Plain(free=10_000 * slot)
    assert load(tiny("t5"), gpu, "float32").slots == 7000
    assert load(tiny("t5"), gpu, "float32", models=2).slots == 3500
    assert load(tiny("t5"), gpu, "float32", cache_bytes=9000 * slot).slots == 9000
    gpu.free = 1000 * slot  # earlier models were large
    assert load(tiny("t5"), gpu, "float32", models=2).slots == 700
    with pytest.raises(LoadError, match=r"has 1 free; set --cache-mib"):
        load(tiny("t5"), gpu, "float32", cache_bytes=9000 * slot)


def test_kernels_that_do_not_start_leave_plain_torch_serving(tiny, oracle):
    model = local_on(Plain(), tiny("t5"))
    assert (model.model.backend.name, model.model.backend.overlaps) == ("torch", False)
    assert model.model.backend.fallback == (
        "the CUDA kernels did not start (RuntimeError: CUDA error: operation not permitted)"
    )
    oracle(tiny("t5")).check(model.run(ENGLISH[0], **EVERYTHING), max_new_tokens=12)


def test_a_card_that_triton_does_not_support_serves_on_plain_torch(tiny, oracle, caplog):
    model = local_on(StandIn(bfloat16=False), tiny("t5"))
    assert model.model.backend.name == "torch"
    assert "serving on torch, which is slower: Triton does not support" in caplog.text
    oracle(tiny("t5")).check(model.run(ENGLISH[0], **EVERYTHING), max_new_tokens=12)


def forget_the_position_bias(patches):
    patches.setattr(ops.CudaOps, "_on_device", lambda _, heads: replace(heads, bias=None))


def cache_nothing(patches):
    patches.setattr(ops.CudaOps, "write_kv", lambda *_: lambda *_: None)


def name_other_tokens(patches):
    def pick(logits, vocab_size, asks, lists, out):
        candidates.pick(logits, vocab_size, asks, lists, out)
        out[Asks(*asks.T).start[2:4, None] + torch.arange(0, 12, 3, device=out.device)] = 0

    patches.setattr("heedful_model.backends.cuda.backend.pick", pick)


def carry_the_wrong_token(patches):
    patches.setattr(ops.Rows, "answer_starts", property(lambda rows: rows.positions * 0))


def always_draw_the_first(patches):
    patches.setattr(candidates, "draw", lambda scores, *_: scores.new_zeros(len(scores)).long())


@pytest.mark.parametrize(
    "fault",
    [
        forget_the_position_bias,
        cache_nothing,
        name_other_tokens,
        carry_the_wrong_token,
        always_draw_the_first,
    ],
)
def test_a_wrong_kernel_is_caught_even_at_the_loosest_tolerance(fault, gpu, tiny, monkeypatch):
    fault(monkeypatch)
    backend = load(tiny("t5"), gpu, cache_bytes=1 << 20)
    assert backend.name == "torch"
    assert "differ from plain torch's" in backend.fallback


def test_a_kernel_that_leaves_adapters_out_is_caught(gpu, tiny, monkeypatch):
    monkeypatch.setattr(ops.adapters, "add_updates", lambda *_: None)
    backend = load(tiny("t5"), gpu, adaptable=True, cache_bytes=1 << 20)
    assert "with an adapter differ from plain torch's" in backend.fallback


def fail_to_decode(model, patches, error):
    def decode(*_):
        raise copy(error)  # Its frames would otherwise live as long as the parameters of a test.

    patches.setattr(model.model.backend._passes, "decode", decode)


@pytest.mark.parametrize(
    ("error", "reported"),
    [
        (torch.OutOfMemoryError("Tried to allocate 2.00 GiB"), OutOfDeviceMemory),
        (RuntimeError("CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate"), OutOfDeviceMemory),
        (RuntimeError("a bug"), Fault),
    ],
)
def test_a_failed_pass_fails_its_request_and_no_later_one(error, reported, tiny, monkeypatch):
    model = local_on(Plain(), tiny("t5"))
    expected = model.run(ENGLISH[0], max_new_tokens=3).token_ids
    with monkeypatch.context() as patches:
        fail_to_decode(model, patches, error)
        with pytest.raises(reported) as caught:
            model.run(ENGLISH[0])
    assert caught.type is reported
    assert model.run(ENGLISH[0], max_new_tokens=3).token_ids == expected


def test_a_device_that_is_lost_during_a_pass_shows_when_it_is_collected(tiny, monkeypatch):
    model = local_on(gpu := Plain(), tiny("t5"))
    monkeypatch.setattr(model.model.backend._passes, "decode", lambda *_: gpu.mark())
    gpu.lost = True
    with pytest.raises(DeviceLost, match="unspecified launch failure"):
        model.run(ENGLISH[0])


def test_an_error_that_lasts_means_that_the_device_is_lost(tiny, monkeypatch):
    model = local_on(gpu := Plain(), tiny("t5"))
    fail_to_decode(model, monkeypatch, torch.AcceleratorError("CUDA error: uncorrectable ECC"))
    gpu.lost = True
    with pytest.raises(DeviceLost, match="uncorrectable ECC"):
        model.run(ENGLISH[0])


@pytest.mark.skipif(not REAL, reason="only a GPU can run out of its memory")
def test_really_running_out_of_memory_fails_one_request(gpu, tiny):
    model = local_on(gpu, tiny("t5"))
    gpu.tidy()
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((gpu.held_bytes() + (32 << 20)) / total)
    try:
        large = model.submit([9] * 3000, attention="all", max_new_tokens=1)  # 412 MiB of maps
        small = model.submit(ENGLISH[0], max_new_tokens=2)
        with pytest.raises(OutOfDeviceMemory):
            large.result()
        assert small.result().token_ids
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


# Last of all that capture: after this, some versions of torch never give memory back.
@pytest.mark.skipif(not REAL, reason="only a GPU can refuse a capture")
def test_a_real_capture_that_fails_leaves_the_gpu_usable(gpu, tiny, oracle, monkeypatch):
    monkeypatch.setattr(CudaBackend, "_decode_at_once", lambda _, rows: rows.tokens[0].item())
    model = local_on(gpu, tiny("t5"))
    assert "did not start" in model.model.backend.fallback
    oracle(tiny("t5")).check(model.run(ENGLISH[0], **EVERYTHING), max_new_tokens=12)
