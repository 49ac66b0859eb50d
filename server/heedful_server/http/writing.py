"""From reply messages to protobuf's JSON form, with snake_case names and no field left out."""

import asyncio
import io
import json
from base64 import b64encode
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from heedful.v1 import inference_pb2 as pb
from heedful_server.config import MIB
from heedful_server.frontend.results import Reply

_QUICK_BYTES = 8192  # of a message. A larger one would hold up the event loop.
_LARGE = {
    kind.DESCRIPTOR
    for kind in (pb.Sentence, pb.BatchItem, pb.Result, pb.Hypothesis, pb.AttentionMap, pb.Tensor)
}


def to_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


async def reply_to_json(reply: Reply) -> bytes:
    """It may take the reply's message apart."""
    if reply.attention_bytes < MIB and (reply.inline_maps().ByteSize() <= _QUICK_BYTES):
        return to_json(_to_dict(reply.message))
    return await asyncio.to_thread(_in_parts, reply)


def _to_dict(message: Message) -> dict[str, Any]:
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def _in_parts(reply: Reply) -> bytes:
    """In one piece, a long document would take gigabytes, and hold the GIL for seconds."""
    out, data = io.BytesIO(), {id(one.message): one.data.data for one in reply.maps}
    for part in _parts(reply.message, data):
        out.write(part)
    return out.getvalue()


def _parts(message: Message, data: Mapping[int, memoryview]) -> Iterator[bytes]:
    large = {}
    for field, value in message.ListFields():
        if field.message_type in _LARGE:
            items = [value] if isinstance(value, Message) else list(value)
            large[field.name] = _nested(items, data, isinstance(value, Message))
            message.ClearField(field.name)
    if id(message) in data:
        large["data"] = _base64(data[id(message)])
    small = {name: value for name, value in _to_dict(message).items() if name not in large}
    yield to_json(small)[:-1]
    for index, (name, parts) in enumerate(large.items(), len(small)):
        yield f'{"," if index else ""}"{name}":'.encode()
        yield from parts
    yield b"}"


def _nested(items: list[Message], data: Mapping[int, memoryview], alone: bool) -> Iterator[bytes]:
    yield b"" if alone else b"["
    for index, item in enumerate(items):
        yield b"," if index else b""
        yield from _parts(item, data)
    yield b"" if alone else b"]"


def _base64(data: memoryview) -> Iterator[bytes]:
    yield b'"'
    for start in range(0, len(data), 3 * MIB):  # Three bytes make four characters, with no padding.
        yield b64encode(data[start : start + 3 * MIB])
    yield b'"'
