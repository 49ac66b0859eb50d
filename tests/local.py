"""The server without its transport, stepped by hand, so that tests can order events exactly."""

from benchmarks.harness.loading import load
from heedful._wire import calls, replies
from heedful.v1 import inference_pb2 as pb
from heedful_server.frontend.results import write_result
from heedful_server.frontend.validation import generate_parser, score_parser
from tests.server.engine.driver import Driver

T5, FLAN_T5, BART = "google-t5/t5-small", "google/flan-t5-small", "facebook/bart-large-cnn"
DE = "translate English to German: "


class Request:
    def __init__(self, model, parsed):
        self.served, self.parsed = model.served, parsed
        self.handle = handle = model.send(parsed.task)
        self.id = handle.id
        self.progress, self.cancel, self.outcome = handle.progress, handle.cancel, handle.outcome

    def result(self):
        """Steps the whole batch until this request ends. Returns what the SDK would."""
        response = pb.GenerateResponse()
        write_result(response.result, self.served, self.parsed, self.outcome()).inline_maps()
        return replies.unary_result(None, response)


class Local(Driver):
    def __init__(self, source, precision="float32", threads=1, isa=None, **flags):
        self.served, runner, maps, metrics = load(source, precision, threads, isa, **flags)
        super().__init__(runner, maps, metrics)
        self.model = runner.model
        self.tokenizer = self.served.tokenizer

    def submit(self, source, target=None, **options):
        """Scores `target` if there is one, and otherwise generates."""
        if target is None:
            parser, request = generate_parser, calls.generate(options)(source).request
        else:
            parser, request = score_parser, calls.score(options)((source, target)).request
        return Request(self, parser(self.served, request)(request))

    def run(self, source, target=None, **options):
        return self.submit(source, target, **options).result()

    def run_together(self, sources, **options):
        return [request.result() for request in [self.submit(x, **options) for x in sources]]
