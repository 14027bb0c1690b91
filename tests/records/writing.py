"""Records as producers write them, and read as a consumer reads them."""

import io
import json
from dataclasses import replace

import fastavro
import pyarrow as pa
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from streamgom.config.input import InputSettings
from streamgom.formats.decoders import decoder_for
from streamgom.formats.records.supply import SchemaSupply
from tests.formats.reading import WEB, Read, as_records

MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}


def record_of(name="Event", /, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def bare(schema, datum):
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, schema, datum)
    return buffer.getvalue()


def framed(id, payload):
    return b"\0" + id.to_bytes(4) + payload


def container(schema, rows, **options):
    buffer = io.BytesIO()
    fastavro.writer(buffer, schema, rows, **options)
    return buffer.getvalue()


def client_of(registry):
    login = {"basic.auth.user.info": registry.login} if registry.login else {}
    return SchemaRegistryClient({"url": registry.url, **login})


def writer(serializer, topic="events", part=MessageField.VALUE):
    return lambda datum: serializer(datum, SerializationContext(topic, part))


def avro_writer(registry, schema, topic="events", part=MessageField.VALUE):
    """Confluent's serializer, which registers the schema."""
    schema = json.dumps(schema) if isinstance(schema, dict | str) else schema
    return writer(AvroSerializer(client_of(registry), schema), topic, part)


def consumed(*values, fields=WEB, metadata=None, derived=(), **settings):
    settings, records = InputSettings(**settings, fields=dict(derived)), as_records(values)
    records = replace(records, metadata=metadata and pa.record_batch(metadata))
    decoded = SchemaSupply(settings).supplying(
        decoder_for(None, settings, fields).decode, records, 0
    )
    decoded.events.validate(full=True)
    return Read().add(decoded)
