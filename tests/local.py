"""The server without its transport, stepped by hand, so that tests can order events exactly."""

import time
from dataclasses import replace

from heedful._wire import calls, replies
from heedful.v1 import inference_pb2 as pb
from heedful_model.backends.selection import select_backend
from heedful_model.decoding.generation import Generation
from heedful_server.cli import command
from heedful_server.config import Config, ModelSource
from heedful_server.job import Finished, Job, Progress
from heedful_server.metrics import Metrics
from heedful_server.replies import write_result
from heedful_server.requests import read_generate, read_score
from heedful_server.served import serve_model

T5, FLAN_T5, BART = "google-t5/t5-small", "google/flan-t5-small", "facebook/bart-large-cnn"
DE = "translate English to German: "


class Request:
    def __init__(self, served, order):
        self.served, self.order, self.events = served, order, []
        generation = Generation(order.task, served.lane.pool, served.limits.vocab_size)
        self.job = Job(generation, self.events.append, time.monotonic(), streams=True)
        served.lane.add(self.job)

    @property
    def done(self):
        return bool(self.events) and isinstance(self.events[-1], Finished)

    @property
    def progress(self):
        return [event.tokens for event in self.events if isinstance(event, Progress)]

    def cancel(self):
        self.served.lane.drop(self.job)

    def result(self):
        """Steps the whole batch until this request ends. Returns what the SDK would."""
        while not self.done:
            assert self.served.lane.busy
            self.served.lane.step()
        if self.events[-1].error:
            raise self.events[-1].error
        response = pb.GenerateResponse()
        outcome = self.job.generation.outcome()
        write_result(response.result, self.served, self.order, outcome).inline_maps()
        return replies.unary_result(None, response)


class Local:
    def __init__(self, source, precision="float32", threads=1, isa=None, **flags):
        defaults = Config(**command.make_context("heedful-server", []).params)
        selection = select_backend(precision, threads, isa, "cpu")
        which = ModelSource("local", str(source))
        self.metrics = Metrics()
        self.served = serve_model(which, selection, replace(defaults, **flags), self.metrics)
        self.model, self.lane = self.served.model, self.served.lane

    def submit(self, source, target=None, **options):
        """Scores `target` if there is one, and otherwise generates."""
        if target is None:
            order = read_generate(self.served, calls.generate(options)(source).request)
        else:
            order = read_score(self.served, calls.score(options)((source, target)).request)
        return Request(self.served, order)

    def run(self, source, target=None, **options):
        return self.submit(source, target, **options).result()

    def run_together(self, sources, **options):
        return [request.result() for request in [self.submit(x, **options) for x in sources]]

    @property
    def preemptions(self):
        return self.metrics.registry.get_sample_value(
            "heedful_preemptions_total", {"model": "local"}
        )
