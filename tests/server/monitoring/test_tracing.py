"""Spans, as an OTLP receiver on loopback gets them from a real server."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from types import SimpleNamespace

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from benchmarks.harness.server import Server, eventually
from heedful.v1 import inference_pb2 as pb
from tests.programs import ROOT, run
from tests.server.http.web import connect, post, send
from tests.server.wire import NO_END, NO_END_FLAG, connected

SECRET, KEY, PARENT = "Zanzibar", "key-that-no-span-has", "00f067aa0ba902b7"
SHORT = {"text": f"Off to {SECRET}.", "decoding": {"min_new_tokens": 3, "max_new_tokens": 3}}
GRPC, HTTP, LONG, BATCH, DOCUMENT, REFUSED, UNSAMPLED, STOPPED = (f"{n:032x}" for n in range(1, 9))
# A front end's part, without a server around it.
ONE_SPAN = """
import sys, time
import heedful_server.lifecycle.front_end
from heedful_server.monitoring.tracing import start_tracing

if tracing := start_tracing():
    tracing.begin("Generate", lambda name: "", time.monotonic()).end({"code": "OK"})
    tracing.flush()
print(bool(tracing), any(name.startswith("opentelemetry") for name in sys.modules))
"""


@contextmanager
def receiver():
    """Its endpoint, and the exports that it has got."""
    exports = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/traces"
            body = self.rfile.read(int(self.headers["content-length"]))
            exports.extend(otlp.ExportTraceServiceRequest.FromString(body).resource_spans)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}", exports
        listener.shutdown()


def spans_of(exports):
    return [span for one in exports for scope in one.scope_spans for span in scope.spans]


def attributes(holder):
    values = ((x.key, getattr(x.value, x.value.WhichOneof("value"))) for x in holder.attributes)
    return {name.removeprefix("heedful."): value for name, value in values}


def headers(trace, flags="01"):
    return {"authorization": f"Bearer {KEY}", "traceparent": f"00-{trace}-{PARENT}-{flags}"}


@pytest.fixture(scope="module")
def traced(tiny, tmp_path_factory):
    """The whole life of a server. Its exporters wait an hour, so all that came was flushed."""
    keys = tmp_path_factory.mktemp("traced") / "keys"
    keys.write_text(f"{KEY} name=nightly")
    flags = [f"--model=small={tiny('t5')}", f"--api-key-file={keys}", "--http-port=0"]
    began = time.time_ns()
    with receiver() as (endpoint, exports):
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_BSP_SCHEDULE_DELAY": "3600000"}
        with Server(*flags, "--front-ends=2", "--drain-seconds=0", NO_END_FLAG, env=env) as server:
            with connected(server) as stub:
                metadata = [*headers(GRPC).items(), ("tracestate", "vendor=7")]
                result = stub.Generate(pb.GenerateRequest(**SHORT), metadata=metadata).result
            send(server, "/api/stream-generate", SHORT, **headers(HTTP))
            long = {"token_ids": {"ids": [9] * 2000}, "decoding": SHORT["decoding"]}
            send(server, "/api/generate", long, **headers(LONG))
            batch = {"sources": [{"text": SECRET}] * 50, "decoding": SHORT["decoding"]}
            send(server, "/api/generate-batch", batch, **headers(BATCH))
            document = SHORT | {"text": "\n\n".join(f"{SECRET} has {n} bays." for n in range(50))}
            send(server, "/api/generate-document", document, **headers(DOCUMENT))
            refused = send(server, "/api/generate", {"model": SECRET}, **headers(REFUSED))
            assert SECRET in refused.json["error"]["message"]
            send(server, "/api/generate", SHORT, **headers(UNSAMPLED, "00"))
            send(server, "/api/tokenize", {"text": "x"}, **headers(SECRET))
            for n in range(30):  # Each has a connection of its own, so both front ends get some.
                send(server, "/api/list-models", **headers(f"a{n:031x}"), tracestate=SECRET)
            lines = "".join(f"{name}: {value}\r\n" for name, value in headers(STOPPED).items())
            with connect(server, post("/api/generate", {"text": "x", "decoding": NO_END}, lines)):
                assert eventually(lambda: server.metric("heedful_requests_running"))
                server.process.terminate()
                assert server.wait() == 0

    def trace(number):
        spans = [x for x in spans_of(exports) if x.trace_id.hex() == number]
        [call] = [x for x in spans if x.kind == Span.SPAN_KIND_SERVER]
        return call, [x for x in spans if x is not call]

    return SimpleNamespace(server=server, exports=exports, trace=trace, result=result, began=began)


@pytest.mark.parametrize(
    ("number", "method"), [(GRPC, "Generate"), (HTTP, "StreamGenerate"), (LONG, "Generate")]
)
def test_a_call_joins_its_callers_trace_with_its_three_stages(traced, number, method):
    call, stages = traced.trace(number)
    assert (call.name, call.parent_span_id.hex()) == (
        f"heedful.v1.InferenceService/{method}",
        PARENT,
    )
    assert [(x.name, x.parent_span_id) for x in stages] == [
        (name, call.span_id) for name in ("queue", "encode", "decode")
    ]
    assert all(a.end_time_unix_nano == b.start_time_unix_nano for a, b in pairwise(stages))
    ends = (x.end_time_unix_nano for x in (*stages, call))
    times = [traced.began, call.start_time_unix_nano, *ends, time.time_ns()]
    assert times == sorted(set(times))


def test_a_span_agrees_with_the_result_and_the_log(traced):
    (call, (queue, *_)), result = traced.trace(GRPC), traced.result
    assert attributes(call) == {
        "request_id": result.request_id,
        "model": "small",
        "code": "OK",
        "priority": "normal",
        "key": "nightly",
        "source_tokens": len(result.source_token_ids),
        "generated_tokens": 3,
        "requests": 1,
    }
    waited = (queue.end_time_unix_nano - queue.start_time_unix_nano) / 1e9
    assert waited == pytest.approx(result.timings.queue_seconds, abs=1e-6)
    assert call.trace_state == "vendor=7"
    assert [x["request_id"] for x in traced.server.logged(trace_id=GRPC)] == [result.request_id]


@pytest.mark.parametrize("number", [BATCH, DOCUMENT])
def test_a_call_of_many_requests_counts_all_and_has_spans_for_some(traced, number):
    call, stages = traced.trace(number)
    assert attributes(call)["requests"] >= 50
    assert Counter(x.name for x in stages) == {"queue": 32, "encode": 32, "decode": 32}


def test_a_failure_has_its_reason_and_only_the_servers_own_is_an_error(traced):
    (refused, stages), (stopped, _) = traced.trace(REFUSED), traced.trace(STOPPED)
    assert (attributes(refused)["reason"], refused.status, stages) == (
        "UNKNOWN_MODEL",
        Status(),
        [],
    )
    assert stopped.status == Status(code=Status.STATUS_CODE_ERROR, message="STOPPED")


def test_no_span_or_line_of_the_log_has_a_text_or_a_key(traced):
    everything = str(traced.exports) + "".join(traced.server.log)
    assert (SECRET in everything, KEY in everything) == (False, False)


def test_a_caller_decides_on_sampling_and_a_broken_header_starts_a_trace(traced):
    spans = spans_of(traced.exports)
    assert UNSAMPLED not in {x.trace_id.hex() for x in spans}
    assert [x.parent_span_id for x in spans if x.name.endswith("/Tokenize")] == [b""]


def test_every_front_end_sends_its_spans_before_it_exits(traced):
    assert [attributes(x.resource)["service.name"] for x in traced.exports] == ["heedful"] * 2
    assert sum(x.name.endswith("/ListModels") for x in spans_of(traced.exports)) == 30


def one_span(before="", **variables):
    """Whether tracing was on and whether its library was imported; and the log."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    env |= {f"OTEL_{name}": value for name, value in variables.items()}
    command = [sys.executable, "-c", before + ONE_SPAN]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True, timeout=120)
    return done.stdout.strip(), done.stderr


def test_spans_can_go_over_grpc_under_another_name():
    exports = []

    class Service(otlp_grpc.TraceServiceServicer):
        def Export(self, request, context):
            exports.extend(request.resource_spans)
            return otlp.ExportTraceServiceResponse()

    collector = grpc.server(ThreadPoolExecutor(1))
    otlp_grpc.add_TraceServiceServicer_to_server(Service(), collector)
    endpoint = f"http://127.0.0.1:{collector.add_insecure_port('127.0.0.1:0')}"
    collector.start()
    said = one_span(
        EXPORTER_OTLP_TRACES_ENDPOINT=endpoint, EXPORTER_OTLP_PROTOCOL="grpc", SERVICE_NAME="mt"
    )
    collector.stop(0)
    assert said == ("True True", "")
    assert [attributes(x.resource)["service.name"] for x in exports] == ["mt"]


def test_a_collector_that_never_answers_does_not_keep_the_process():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        said = one_span(EXPORTER_OTLP_ENDPOINT=endpoint, EXPORTER_OTLP_TIMEOUT="3600000")
    assert said == ("True True", "")


def test_the_library_is_not_imported_unless_traces_are_asked_for():
    assert one_span(SERVICE_NAME="mt") == ("False False", "")
    with receiver() as (endpoint, _):
        for off in ({"SDK_DISABLED": "TRUE"}, {"TRACES_EXPORTER": "none"}):
            assert one_span(EXPORTER_OTLP_ENDPOINT=endpoint, **off) == ("False False", "")


@pytest.mark.parametrize(
    ("before", "variables", "why"),
    [
        ("import sys; sys.modules['opentelemetry'] = None", {}, "pip install '.[tracing]'"),
        ("", {"EXPORTER_OTLP_PROTOCOL": "http/json"}, "must be http/protobuf or grpc"),
        ("", {"TRACES_EXPORTER": "zipkin"}, "must be otlp or none"),
        ("", {"BSP_MAX_QUEUE_SIZE": "-1"}, "max_queue_size"),
    ],
)
def test_traces_that_cannot_be_sent_are_a_warning_that_says_why(before, variables, why):
    with receiver() as (endpoint, _):
        state, log = one_span(before, EXPORTER_OTLP_ENDPOINT=endpoint, **variables)
    assert state.startswith("False")
    assert "none will be sent" in log
    assert why in log


def test_the_image_installs_the_library():
    assert "opentelemetry-sdk" in run(sys.executable, "deploy/image/requirements.py", cwd=ROOT)
