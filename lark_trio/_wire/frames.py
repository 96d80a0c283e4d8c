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
#: Headers past this many are kept for the ack, but not read.
MAX_HEADERS = 64

#: A ``Frame`` message. Its class is built at run time, so it has no static type.
Frame = Any

# Spaced as the official Python clients write them, so that acks match theirs byte for byte.
_BARE_ACKS = {OK: b'{"code": 200}', FAILED: b'{"code": 500}'}


class BadFrame(ValueError):
    """A frame that cannot be read, or whose headers cannot be true."""


@functools.cache
def _classes() -> tuple[Any, Any]:
    """``Frame`` and ``Header``, in a pool of their own so as not to clash with the SDKs' copy.

    A frame's headers are declared as bytes, which is the same on the wire. Most frames can then be
    recognised and answered without making an object of each header.
    """
    kind = descriptor_pb2.FieldDescriptorProto
    required, optional, repeated = kind.LABEL_REQUIRED, kind.LABEL_OPTIONAL, kind.LABEL_REPEATED
    messages = {
        "Header": [("key", required, kind.TYPE_STRING), ("value", required, kind.TYPE_STRING)],
        "Frame": [
            ("SeqID", required, kind.TYPE_UINT64),
            ("LogID", required, kind.TYPE_UINT64),
            ("service", required, kind.TYPE_INT32),
            ("method", required, kind.TYPE_INT32),
            ("headers", repeated, kind.TYPE_BYTES),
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
            message.field.add(name=field_name, number=number, label=label, type=type_)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    frame, header = (pool.FindMessageTypeByName(f"lark_trio.{n}") for n in ("Frame", "Header"))
    return message_factory.GetMessageClass(frame), message_factory.GetMessageClass(header)


def _header(key: str, value: str) -> bytes:
    data: bytes = _classes()[1](key=key, value=value).SerializeToString()
    return data


@functools.cache
def _marks_of_a_whole_event() -> frozenset[bytes]:
    return frozenset([_header("type", "event"), _header("sum", "1")])


@functools.lru_cache(maxsize=256)
def _timing_header(milliseconds: int) -> bytes:
    return _header("biz_rt", str(milliseconds))


def decode(data: bytes | str) -> Frame:
    try:
        frame = _classes()[0].FromString(data)
    except (DecodeError, TypeError, UnicodeDecodeError):
        raise BadFrame(f"{len(data)} bytes that are not a protobuf frame") from None
    if not frame.IsInitialized():
        raise BadFrame("a required field is missing")
    return frame


def headers(frame: Frame) -> dict[str, str]:
    try:
        return {h.key: h.value for h in map(_classes()[1].FromString, frame.headers[:MAX_HEADERS])}
    except (DecodeError, UnicodeDecodeError):
        raise BadFrame("a header cannot be read") from None


def is_whole_event(frame: Frame) -> bool:
    """A quick test for the usual frame. If it says no, `headers` has the last word."""
    return frame.method == DATA and _marks_of_a_whole_event().issubset(frame.headers[:MAX_HEADERS])


def build(method: int, service: int, headers: dict[str, str], **fields: object) -> bytes:
    fields = {"SeqID": 0, "LogID": 0, "service": service, "method": method, **fields}
    frame = _classes()[0](headers=[_header(*pair) for pair in headers.items()], **fields)
    data: bytes = frame.SerializeToString()
    return data


def ping(service: int) -> bytes:
    return build(CONTROL, service, {"type": "ping"})


def without_payload(frame: Frame) -> Frame:
    """A copy that holds no payload. Clearing the field alone would not free its memory."""
    frame.ClearField("payload")
    return decode(frame.SerializeToString())


def ack(frame: Frame, code: int, result: bytes, seconds: float) -> bytes:
    """Turn a data frame into its ack. Changing it in place keeps fields we do not know."""
    frame.headers.append(_timing_header(int(seconds * 1000)))
    if result:
        frame.payload = b'{"code": %d, "data": "%b"}' % (code, base64.b64encode(result))
    else:
        frame.payload = _BARE_ACKS[code]
    data: bytes = frame.SerializeToString()
    return data
