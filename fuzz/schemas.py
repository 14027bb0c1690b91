"""Records with a schema's id, and Avro container files, for the targets that take them whole."""

import json
from functools import cache

from streamgom.formats.decoders import decoder_for
from streamgom.formats.records.avro import avro_schema
from streamgom.formats.records.json_schema import json_schema
from streamgom.formats.records.protoc import compile_registered
from streamgom.formats.records.schemas import SchemasNeeded
from tests.records.writing import MILLIS, MONEY, bare, container, framed, record_of

_TYPED = record_of(client="string", time=["null", MILLIS], path="bytes", status="int", bytes=MONEY)
_LOOSE = record_of(time="long", client="string", status=["double", "string"], user_agent="string")
_ROWS = (
    (
        _TYPED,
        {"client": "::1", "time": 1_768_435_200_000, "path": b"/a", "status": 200, "bytes": b"\4"},
    ),
    (_LOOSE, {"client": "10.0.0.1", "time": 1_768_435_200, "status": 404.0, "user_agent": "é" * 9}),
)
_PROTO = """syntax = "proto3"; import "google/protobuf/timestamp.proto";
    message A {
      message B { string client = 1; google.protobuf.Timestamp time = 2; string path = 3; }
    }"""


@cache
def _schemas():
    avro = [avro_schema(json.dumps(schema)) for schema, _ in _ROWS]
    return dict(enumerate([*avro, compile_registered(_PROTO, {}), json_schema("{}")]))


@cache
def decoder(settings, fields):
    """It is given its schemas here, so no registry is ever asked."""
    inner = decoder_for(None, settings.model_copy(update={"registry": "unused"}), fields)

    def decode(records):
        try:
            return inner.decode(records, 0)
        except SchemasNeeded as needed:
            needed.known.entries |= {id: _schemas().get(id, "unknown") for id in needed.ids}
            return inner.decode(records, 0)

    return decode


@cache
def framed_seeds():
    payloads = [bare(*pair) for pair in _ROWS]
    payloads += [
        b"\4\0\0" + b"\x0a\1a\x12\6\x08\x80\xd4\xa0\xcb\6\x1a\2/a",
        b'{"client":"a","time":1}',
    ]
    return [bytes([id]) + framed(id, payload) for id, payload in enumerate(payloads)]


def container_seeds():
    options = {"sync_interval": 40, "sync_marker": bytes(range(16))}
    return [
        container(schema, [row] * 9, codec=codec, **options)
        for schema, row in _ROWS
        for codec in ("null", "deflate", "snappy")
    ]
