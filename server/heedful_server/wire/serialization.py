"""Writes a message as protobuf or as JSON, a small part at a time.

In one piece, a long document would take gigabytes, and large maps would hold the interpreter's lock
for so long that the probes failed.
"""

import io
import json
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from heedful.v1 import inference_pb2 as pb
from heedful_server.config import MIB

Fields: TypeAlias = dict[str, Any]  # as a message's constructor takes them; None is not set
Parts: TypeAlias = list[bytes | memoryview]  # A memoryview is a tensor's data, not yet encoded.
# The fields that are written apart from their message: each with its value's parts or, if it is a
# list, with those of each item.
Apart: TypeAlias = list[tuple[FieldDescriptor, bool, list[Parts]]]

_MAY_BE_LARGE = pb.Sentence, pb.BatchItem, pb.Result, pb.Hypothesis, pb.AttentionMap, pb.Tensor
_BURST = 3 * MIB  # Three bytes make four characters of base64, with no padding.


class Syntax(NamedTuple):
    join: Callable[[Message, Apart], Parts]
    encode_data: Callable[[memoryview], bytes | memoryview]


def serialize(kind: Descriptor, fields: Fields, syntax: Syntax) -> bytes:
    out = io.BytesIO()
    for part in _parts(kind, fields, syntax):
        if isinstance(part, bytes):
            out.write(part)
        else:
            for start in range(0, len(part), _BURST):
                out.write(syntax.encode_data(part[start : start + _BURST]))
    return out.getvalue()


def to_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _parts(kind: Descriptor, fields: Fields, syntax: Syntax) -> Parts:
    apart: Apart = []
    for field in _large_fields(kind):
        if (value := fields.pop(field.name, None)) is None:
            continue
        if not (inner := field.message_type):
            apart.append((field, False, [[value]]))
        else:
            items = [value] if isinstance(value, dict) else value
            apart.append((field, items is value, [_parts(inner, x, syntax) for x in items]))
    return syntax.join(GetMessageClass(kind)(**fields), apart)


@cache
def _large_fields(kind: Descriptor) -> list[FieldDescriptor]:
    if kind is pb.Tensor.DESCRIPTOR:
        return [kind.fields_by_name["data"]]
    large = [message.DESCRIPTOR for message in _MAY_BE_LARGE]
    return [field for field in kind.fields if field.message_type in large]


def _join_protobuf(message: Message, apart: Apart) -> Parts:
    """Fields may come in any order. Each of these has the wire type 2: a length, then bytes."""
    parts: Parts = [message.SerializeToString()]
    for field, _, items in apart:
        for item in items:
            parts += _varint(field.number << 3 | 2) + _varint(sum(map(len, item))), *item
    return parts


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _join_json(message: Message, apart: Apart) -> Parts:
    """Protobuf's JSON form, with snake_case names and no field left out."""
    small = MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    for field, _, _ in apart:
        small.pop(field.name, None)
    members: list[Parts] = [[to_json(small)[1:-1]]] if small else []
    for field, is_list, items in apart:
        quote = "" if field.message_type else '"'
        opening, closing = ("[", "]") if is_list else (quote, quote)
        member: Parts = [
            f'"{field.name}":{opening}'.encode(),
            *_with_commas(items),
            closing.encode(),
        ]
        members.insert(0 if field.number == 1 else len(members), member)  # People read it first.
    return [b"{", *_with_commas(members), b"}"]


def _with_commas(items: list[Parts]) -> Parts:
    return [part for item in items for part in (b",", *item)][1:]


PROTOBUF = Syntax(_join_protobuf, lambda data: data)
JSON = Syntax(_join_json, b64encode)
