"""A real gRPC server with no model, which fails when a test tells it to."""

import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from heedful.v1 import inference_pb2 as pb
from heedful.v1 import inference_pb2_grpc as pb_grpc


def refusal(code, reason=None, pushback=None):
    """A fault. With no reason, it is what gRPC itself or a proxy would send."""

    def fail(context):
        trailers = [("grpc-retry-pushback-ms", str(pushback))] if pushback is not None else []
        if reason:
            status = status_pb2.Status(code=code.value[0], message=reason)
            status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="heedful"))
            trailers.append(("grpc-status-details-bin", status.SerializeToString()))
        context.set_trailing_metadata(trailers)
        context.abort(code, reason or "refused")

    return fail


LOADING = refusal(grpc.StatusCode.UNAVAILABLE, "LOADING")
DRAINING = refusal(grpc.StatusCode.UNAVAILABLE, "DRAINING")
OVERLOADED = refusal(grpc.StatusCode.RESOURCE_EXHAUSTED, "QUEUE_FULL", pushback=1)
BROKEN = refusal(grpc.StatusCode.UNAVAILABLE)


def hang(context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait()


class Fake(pb_grpc.InferenceServiceServicer):
    """Echoes the source. Each call takes the next of `script`, or else `always`.

    A step is a fault, or for a stream a list of pieces and faults. An id is a code point.
    """

    def __init__(self, *script, always=None, address="127.0.0.1:0", credentials=None):
        self.script, self.always, self.calls = deque(script), always, []
        self._health = health.HealthServicer()
        self.announce(serving=True)
        self._server = grpc.server(ThreadPoolExecutor(16), options=[("grpc.so_reuseport", 0)])
        pb_grpc.add_InferenceServiceServicer_to_server(self, self._server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        if credentials:
            self.port = self._server.add_secure_port(address, credentials)
        else:
            self.port = self._server.add_insecure_port(address)
        self.target = f"127.0.0.1:{self.port}"
        self._server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.stop(None).wait()

    def announce(self, serving):
        statuses = health_pb2.HealthCheckResponse
        status = statuses.SERVING if serving else statuses.NOT_SERVING
        self._health.set("heedful.v1.InferenceService", status)

    def Generate(self, request, context):
        if fault := self._step(context):
            fault(context)
        return pb.GenerateResponse(result=_result(request.text))

    def StreamGenerate(self, request, context):
        step, text = self._step(context) or list(request.text), ""
        for part in step if isinstance(step, list) else [step]:
            if callable(part):
                part(context)
                return
            text += part
            yield pb.StreamGenerateResponse(piece=pb.Piece(text=part, token_ids=map(ord, part)))
        yield pb.StreamGenerateResponse(result=_result(text))

    def _step(self, context):
        self.calls.append(context)
        try:
            return self.script.popleft()
        except IndexError:
            return self.always


def _result(text):
    return pb.Result(hypotheses=[pb.Hypothesis(text=text, token_ids=map(ord, text))])
