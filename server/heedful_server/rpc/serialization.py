"""Serializes a reply with large maps in short bursts.

Protobuf would hold the GIL for seconds while it copied them, and the probes would fail.
"""

import io
from collections.abc import Mapping

from google.protobuf.message import Message

from heedful.v1 import inference_pb2 as pb
from heedful_server.config import MIB
from heedful_server.frontend.results import Reply

_LEAD_TO_DATA = {
    kind.DESCRIPTOR for kind in (pb.BatchItem, pb.Result, pb.Hypothesis, pb.AttentionMap, pb.Tensor)
}
_LENGTH_DELIMITED = 2  # the wire type

_Parts = list[bytes | memoryview]


def serialize_in_parts(reply: Reply) -> bytes:
    """Takes the reply's message apart."""
    out, data = io.BytesIO(), {id(one.message): one.data.data for one in reply.maps}
    for part in _parts(reply.message, data):
        for start in range(0, len(part), MIB):
            out.write(part[start : start + MIB])
    return out.getvalue()


def _parts(message: Message, data: Mapping[int, memoryview]) -> _Parts:
    """Fields may come in any order, so those that lead to a tensor's data go last."""
    last: _Parts = []
    if isinstance(message, pb.Tensor):
        last += _field(pb.Tensor.DATA_FIELD_NUMBER, [data[id(message)]])
    for field, value in message.ListFields():
        if field.message_type in _LEAD_TO_DATA:
            for child in [value] if isinstance(value, Message) else value:
                last += _field(field.number, _parts(child, data))
            message.ClearField(field.name)
    return [message.SerializeToString(), *last]


def _field(number: int, parts: _Parts) -> _Parts:
    return [_varint(number << 3 | _LENGTH_DELIMITED), _varint(sum(map(len, parts))), *parts]


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
