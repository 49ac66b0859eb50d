"""/api/NAME: every RPC of the proto, as JSON."""

import re

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from heedful.v1 import inference_pb2 as pb
from heedful_server.frontend.results import Reply
from heedful_server.frontend.status import Status
from heedful_server.http.exchange import HttpExchange, off_loop
from heedful_server.http.reading import json_object, to_message
from heedful_server.http.wire import Wire
from heedful_server.http.writing import reply_to_json

RPCS: dict[str, MethodDescriptor] = {
    "/api/" + re.sub(r"\B(?=[A-Z])", "-", rpc.name).lower(): rpc
    for rpc in pb.DESCRIPTOR.services_by_name["InferenceService"].methods
}
ERROR_FIELDS = "code", "reason", "message", "request_id"


class Rpc(HttpExchange):
    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)
        if rpc := RPCS.get(wire.scope["path"]):
            self.method, self._kind = rpc.name, rpc.input_type

    async def parse(self, body: bytes) -> Message:
        return await off_loop(lambda data: to_message(self._kind, json_object(data)), body)

    async def encode(self, reply: Reply) -> bytes:
        return await reply_to_json(reply)

    def error(self, status: Status) -> object:
        return {"error": {name: getattr(status, name) for name in ERROR_FIELDS}}
