"""A stock gRPC client's view of the server."""

from contextlib import contextmanager

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_status import rpc_status

from heedful.v1.inference_pb2_grpc import InferenceServiceStub

# A tiny model reaches the usual limit in a moment. With this flag, it stays busy for seconds.
NO_END_FLAG = "--max-new-tokens=4096"
NO_END = {"min_new_tokens": 4096, "max_new_tokens": 4096, "num_beams": 16}


@contextmanager
def connected(server, credentials=None, options=()):
    """A stub on a connection of its own, with its `channel`."""
    options = [("grpc.use_local_subchannel_pool", 1), *options]
    if credentials:
        channel = grpc.secure_channel(server.target, credentials, options)
    else:
        channel = grpc.insecure_channel(server.target, options)
    with channel:
        stub = InferenceServiceStub(channel)
        stub.channel = channel
        yield stub


def explained(error):
    """The code, reason and message of one of the server's own errors."""
    info = error_details_pb2.ErrorInfo()
    assert rpc_status.from_call(error).details[0].Unpack(info)
    assert info.domain == "heedful"
    assert info.metadata["request_id"]
    return error.code(), info.reason, error.details()


def refusal(method, request, **options):
    with pytest.raises(grpc.RpcError) as caught:
        method(request, **options)
    return explained(caught.value)


def is_serving(stub):
    reply = health_pb2_grpc.HealthStub(stub.channel).Check(health_pb2.HealthCheckRequest())
    return reply.status == reply.SERVING
