"""Faults that only a card would show, held with a torch.cuda that keeps the same rules."""

import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from itertools import cycle
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from heedful_model.backends.batch import BatchBuilder
from heedful_model.backends.cuda.gpu import Gpu
from heedful_model.errors import LoadError, OutOfDeviceMemory
from tests.gpu import StandIn, local_on


@pytest.mark.parametrize("module", ["heedful_server.lifecycle.engine_thread", "heedful_model.cli"])
def test_torch_is_told_not_to_compile_before_it_is_imported(module):
    script = f"""
import os, sys
seen = []
class Watcher:
    def find_spec(name, *_):
        if name == "torch":
            seen.append(os.environ.get("TORCH_DISABLE_NATIVE_JIT"))
sys.meta_path.insert(0, Watcher)
import {module}, torch
from torch._native.common_utils import check_native_jit_disabled
assert seen[0] == "1" and check_native_jit_disabled(), seen
"""
    env = {name: x for name, x in os.environ.items() if name != "TORCH_DISABLE_NATIVE_JIT"}
    subprocess.run([sys.executable, "-c", script], env=env, check=True)


class NoCompiler(TorchDispatchMode):
    """As torch would be without that, on a host with no C compiler."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten.bmm.default and args[0].shape[2] == 1:
            raise RuntimeError("Failed to find C compiler")
        return function(*args, **kwargs or {})


def test_a_back_end_that_cannot_attend_to_a_single_key_never_turns_ready(tiny, monkeypatch):
    monkeypatch.setattr("heedful_server.engine.loading._measure_speed", lambda _: None)
    with NoCompiler(), pytest.raises(LoadError, match="C compiler"):
        local_on(StandIn(bfloat16=False), tiny("t5"))


class Card:
    """It has 32 streams, which it hands out in turn, and allows no synchronize during a capture.

    A graph that is destroyed spoils all others of its stream.
    """

    def __init__(self, patches):
        self.is_capturing, self.graphs = False, {}
        streams, card = cycle(range(32)), self

        class Graph:
            def replay(self):
                assert card.graphs[self.stream] == "whole", "its workspace has been freed"

            def __del__(self):
                card.graphs[self.stream] = "spoiled"

        for name, value in {
            "Stream": lambda: SimpleNamespace(cuda_stream=next(streams)),
            "CUDAGraph": Graph,
            "graph": self.capture,
            "synchronize": self.synchronize,
            "stream": nullcontext,
            "graph_pool_handle": object,
            "mem_get_info": lambda: (1 << 30, 1 << 30),
        }.items():
            patches.setattr(torch.cuda, name, value)

    @contextmanager
    def capture(self, graph, pool, stream, **_):
        graph.stream, self.is_capturing = stream.cuda_stream, True
        self.graphs[graph.stream] = "whole"
        yield
        self.is_capturing = False

    def synchronize(self):
        if self.is_capturing:
            raise torch.AcceleratorError("operation not permitted when stream is capturing")


@pytest.fixture
def card(monkeypatch):
    gc.collect()
    return Card(monkeypatch)


def test_a_model_outlasts_any_number_of_reloads_of_another(card):
    lasting = Gpu().recorder()(lambda: None)
    for _ in range(100):
        newest = Gpu().recorder()(lambda: None)  # Its forerunner is freed only now.
        lasting()
        newest()


def test_one_model_too_many_gets_no_graphs(card):
    graphs = [Gpu().recorder()(lambda: None) for _ in range(32)]
    with pytest.raises(RuntimeError, match="32 other models have all of the streams"):
        Gpu().recorder()
    graphs[5] = None
    graphs[5] = Gpu().recorder()(lambda: None)
    for replay in graphs:
        replay()


@pytest.mark.parametrize("which", ["encode", "decode"])
def test_a_pass_that_fails_during_a_reload_is_not_taken_for_a_lost_device(
    which, card, tiny, monkeypatch
):
    monkeypatch.setattr(StandIn, "synchronize", Gpu.synchronize)
    model, may_end = local_on(StandIn(bfloat16=False), tiny("t5")), threading.Event()
    backend, has_begun = model.model.backend, threading.Event()

    def run_out(*_):
        raise torch.OutOfMemoryError("A reload has taken the memory.")

    def work():
        if card.is_capturing:
            has_begun.set()
            may_end.wait()

    monkeypatch.setattr(backend._passes, "encode", lambda *_: map(run_out, [0]))
    monkeypatch.setattr(backend._passes, "decode", run_out)
    with ThreadPoolExecutor(2) as threads:
        loading = threads.submit(Gpu().recorder(), work)
        has_begun.wait()
        serving = threads.submit(lambda: list(getattr(backend, which)(None, None)))
        waited = not wait([serving], timeout=0.2).done
        may_end.set()
        loading.result()
        with pytest.raises(OutOfDeviceMemory):
            serving.result()
    assert waited


def test_an_encoder_pass_that_has_paused_does_not_hold_up_a_reload(card, tiny):
    backend = local_on(StandIn(bfloat16=False), tiny("t5")).model.backend
    pauses = backend.encode(BatchBuilder().add([9, 1], [0, 1]).build())
    next(pauses)
    loading = threading.Thread(target=Gpu().recorder(), args=[lambda: None], daemon=True)
    loading.start()
    loading.join(30)
    assert not loading.is_alive()
    assert len(list(pauses)) == 5
