"""Two requests in versions newer than aiokafka's: for a topic's id, and a new one's defaults."""

from functools import lru_cache
from io import BytesIO
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int8,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

_TEXT = CompactString("utf-8")
_NUMBERS = CompactArray(Int32)
_UUID = Schema(("high", Int64), ("low", Int64))


def _struct(**fields: Any) -> Schema:
    return Schema(*fields.items(), ("tags", TaggedFields))


def _structs(**fields: Any) -> CompactArray:
    return CompactArray(_struct(**fields))


class _MetadataResponseV10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = _struct(
        throttle_time_ms=Int32,
        brokers=_structs(node_id=Int32, host=_TEXT, port=Int32, rack=_TEXT),
        cluster_id=_TEXT,
        controller_id=Int32,
        topics=_structs(
            error_code=Int16,
            topic=_TEXT,
            topic_id=_UUID,
            is_internal=Boolean,
            partitions=_structs(
                error_code=Int16,
                partition=Int32,
                leader=Int32,
                leader_epoch=Int32,
                replicas=_NUMBERS,
                isr=_NUMBERS,
                offline_replicas=_NUMBERS,
            ),
            authorized_operations=Int32,
        ),
        authorized_operations=Int32,
    )

    @classmethod
    def decode(cls, data: BytesIO) -> Any:
        """Workers ask often and decoding is slow, so equal answers are decoded once."""
        return _metadata_from(data.read())


@lru_cache(32)
def _metadata_from(answer: bytes) -> _MetadataResponseV10:
    return _MetadataResponseV10(*_MetadataResponseV10.SCHEMA.decode(BytesIO(answer)))


class _MetadataRequestV10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE, FLEXIBLE_VERSION = 3, 10, _MetadataResponseV10, True
    SCHEMA = _struct(
        topics=_structs(topic_id=_UUID, topic=_TEXT),
        allow_auto_topic_creation=Boolean,
        include_cluster_authorized_operations=Boolean,
        include_topic_authorized_operations=Boolean,
    )


class DescribeTopic(Request[MetadataRequest_v4 | _MetadataRequestV10]):  # type: ignore[misc]
    """The answer has a `topic_id` from Kafka 2.8 on. Asking never creates the topic."""

    API_KEY = 3

    def __init__(self, topic: str) -> None:
        self._topic = topic

    def build(self, version: Any) -> Any:
        if version is MetadataRequest_v4:
            return version([self._topic], False)
        return version([((0, 0), self._topic, {})], False, False, False, {})


class _CreateTopicsResponseV5(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 19, 5
    SCHEMA = _struct(
        throttle_time_ms=Int32,
        topics=_structs(
            topic=_TEXT,
            error_code=Int16,
            error_message=_TEXT,
            partitions=Int32,
            replication=Int16,
            configs=_structs(
                name=_TEXT, value=_TEXT, read_only=Boolean, source=Int8, is_sensitive=Boolean
            ),
        ),
    )


class _CreateTopicsRequestV5(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE, FLEXIBLE_VERSION = 19, 5, _CreateTopicsResponseV5, True
    SCHEMA = _struct(
        topics=_structs(
            topic=_TEXT,
            partitions=Int32,
            replication=Int16,
            assignments=_structs(partition=Int32, brokers=_NUMBERS),
            configs=_structs(name=_TEXT, value=_TEXT),
        ),
        timeout_ms=Int32,
        validate_only=Boolean,
    )


class PreviewTopic(Request[_CreateTopicsRequestV5]):  # type: ignore[misc]
    """Creates nothing. The answer has the copies and settings that the topic would get."""

    API_KEY = 19

    def __init__(self, topic: str, replication: int, timeout_ms: int) -> None:
        self._fields: Any = [(topic, 1, replication, [], [], {})], timeout_ms, True, {}

    def build(self, version: Any) -> Any:
        return version(*self._fields)
