"""What a destination records about its results."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from streamgom.config.input import InputSettings
from streamgom.errors import StateError
from streamgom.model.job import Job
from streamgom.sink.metadata import RecordFormat

#: Covers the description, the layout of a folder and the tables of a keyspace.
DESTINATION = RecordFormat(1)


@dataclass(frozen=True)
class Description:
    """The job and settings that filled a destination. It takes no results of others."""

    job: str
    schema: pa.Schema
    settings: Mapping[str, Any]
    input: Mapping[str, Any]

    @classmethod
    def of(cls, job: Job, settings: InputSettings) -> "Description":
        # Through JSON, so that it equals what is read back.
        own, inputs = json.loads(json.dumps([dict(job.identity), settings.identity()]))
        return cls(job.name, job.schema, own, inputs)

    @classmethod
    def of_events(cls, job: Job, settings: InputSettings) -> "Description | None":
        """That of the job's labelled events, if it gives any."""
        if job.event_schema is None:
            return None
        return replace(cls.of(job, settings), job="events", schema=job.event_schema)

    def columns_for(self, lookup: str) -> list[str]:
        """The columns that the job marks with the field metadata `{"lookup": "host" | "port"}`."""
        return [
            field.name
            for field in self.schema
            if (field.metadata or {}).get(b"lookup") == lookup.encode()
        ]

    def to_record(self) -> dict[str, Any]:
        schema = base64.b64encode(self.schema.serialize()).decode()
        return {"job": self.job, "settings": self.settings, "input": self.input, "schema": schema}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Description":
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(record["schema"])))
        return cls(record["job"], schema, record["settings"], record["input"])

    def differences(self, wanted: "Description") -> list[str]:
        """In words, why results of `wanted` do not belong with these."""
        if self.job != wanted.job:
            return [f"the job is {self.job} there and {wanted.job} here"]
        return (
            changes(self.settings, wanted.settings, "job.")
            + changes(self.input, wanted.input, "input.")
        ) or changes(_columns(self.schema), _columns(wanted.schema), "the column ")


def changes(stored: Mapping[str, Any], wanted: Mapping[str, Any], prefix: str = "") -> list[str]:
    def shown(settings: Mapping[str, Any], name: str) -> str:
        return "unset" if settings.get(name) is None else json.dumps(settings[name])[:200]

    return [
        f"{prefix}{name} is {shown(stored, name)} there and {shown(wanted, name)} here"
        for name in sorted({*stored, *wanted})
        if stored.get(name) != wanted.get(name)
    ]


def refuse_differences(place: object, differences: list[str]) -> None:
    if differences:
        raise StateError(
            f"{place} holds results made with other settings: {'; '.join(differences)}. Use those "
            "settings or another destination, or replace the results by a run with --overwrite"
        )


def _columns(schema: pa.Schema) -> dict[str, str]:
    return {field.name: str(field.type) for field in schema}
