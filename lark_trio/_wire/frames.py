"""The protobuf frame: decode one, build a ping or an ack."""

from __future__ import annotations

import base64
import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

CONTROL = 0
DATA = 1
OK = 200
FAILED = 500

#: A ``Frame`` message. Its class is built at run time, so it has no static type.
Frame = Any

# Spaced as the official Python clients write them, so that acks match theirs byte for byte.
_BARE_ACKS = {OK: b'{"code": 200}', FAILED: b'{"code": 500}'}


class BadFrame(ValueError):
    """A frame that cannot be read, or whose headers cannot be true."""


@functools.cache
def frame_class() -> Any:
    """The message class, in a pool of its own so that it cannot clash with the SDKs' copy."""
    kind = descriptor_pb2.FieldDescriptorProto
    required, optional, repeated = kind.LABEL_REQUIRED, kind.LABEL_OPTIONAL, kind.LABEL_REPEATED
    messages = {
        "Header": [("key", required, kind.TYPE_STRING), ("value", required, kind.TYPE_STRING)],
        "Frame": [
            ("SeqID", required, kind.TYPE_UINT64),
            ("LogID", required, kind.TYPE_UINT64),
            ("service", required, kind.TYPE_INT32),
            ("method", required, kind.TYPE_INT32),
            ("headers", repeated, kind.TYPE_MESSAGE),
            ("payload_encoding", optional, kind.TYPE_STRING),
            ("payload_type", optional, kind.TYPE_STRING),
            ("payload", optional, kind.TYPE_BYTES),
            ("LogIDNew", optional, kind.TYPE_STRING),
        ],
    }
    file = descriptor_pb2.FileDescriptorProto(name="lark_trio.proto", package="lark_trio")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, (field_name, label, type_) in enumerate(fields, 1):
            added = message.field.add(name=field_name, number=number, label=label, type=type_)
            if type_ == kind.TYPE_MESSAGE:
                added.type_name = ".lark_trio.Header"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("lark_trio.Frame"))


def decode(data: bytes | str) -> tuple[Frame, dict[str, str]]:
    """A WebSocket message as a frame and its headers."""
    try:
        frame = frame_class().FromString(data)
    except (DecodeError, TypeError, UnicodeDecodeError):
        raise BadFrame(f"{len(data)} bytes that are not a protobuf frame") from None
    if not frame.IsInitialized():
        raise BadFrame("a required field is missing")
    return frame, {header.key: header.value for header in frame.headers}


def build(method: int, service: int, headers: dict[str, str], **fields: object) -> bytes:
    frame = frame_class()(**{"SeqID": 0, "LogID": 0, **fields}, service=service, method=method)
    for key, value in headers.items():
        frame.headers.add(key=key, value=value)
    data: bytes = frame.SerializeToString()
    return data


def ping(service: int) -> bytes:
    return build(CONTROL, service, {"type": "ping"})


def without_payload(frame: Frame) -> Frame:
    """A copy that holds no payload. Clearing the field alone would not free its memory."""
    frame.ClearField("payload")
    return frame_class().FromString(frame.SerializeToString())


def ack(frame: Frame, code: int, result: bytes, seconds: float) -> bytes:
    """Turn a data frame into its ack. Changing it in place keeps fields we do not know."""
    frame.headers.add(key="biz_rt", value=str(int(seconds * 1000)))
    if result:
        frame.payload = b'{"code": %d, "data": "%b"}' % (code, base64.b64encode(result))
    else:
        frame.payload = _BARE_ACKS[code]
    data: bytes = frame.SerializeToString()
    return data
