"""`[service]`: how the always-on roles work."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import Field, field_validator

from streamgom.config.base import Duration, Settings, Size


class ServiceSettings(Settings):
    reducers: int = Field(
        8,
        ge=1,
        le=4096,
        description="Shuffle partitions, and so the most reducer processes that can share the "
        "work. It is fixed when the pipeline first starts; a later change stops the service.",
    )
    start: Literal["earliest", "latest"] | datetime = Field(
        "earliest",
        description="Where a new pipeline starts to read: `earliest`, `latest`, or a time "
        "(UTC unless it has a zone), which is compared with Kafka's record timestamps. "
        "It has no effect on a pipeline that has started.",
    )
    batch_size: Size = Field(
        Size(2 << 20),
        ge=1,
        le=256 << 20,
        description="The most to fetch from one partition at a time, as stored in Kafka. "
        "Small batches cost more CPU under a backlog, large ones more memory. "
        "Results never depend on it.",
    )
    batch_wait: Duration = Field(
        timedelta(milliseconds=250),
        le=timedelta(seconds=30),
        description="How long each role that has caught up lets records gather. "
        "Less brings results sooner and costs more CPU.",
    )
    memory: Size = Field(
        Size(256 << 20),
        ge=1,
        description="The budget, over all reducers, for events that wait for a slower partition. "
        "A partition that has used its share is paused. Too little slows a backlog down.",
    )
    checkpoint: Duration = Field(
        timedelta(seconds=10),
        description="How often a reducer saves its state. Work since then is done again after a "
        "crash. A state that is slow to save is saved less often.",
    )
    threads: int | None = Field(
        None,
        ge=1,
        le=1024,
        description="Worker threads for each role. The default is one for each core. A reducer "
        "that shares its process with a consumer takes half as many.",
    )
    stall: Duration = Field(
        timedelta(minutes=5),
        ge=timedelta(seconds=1),
        description="How long a role may make no progress before `/healthz` fails. Waiting for a "
        "server that is down counts as progress. Too little restarts workers that are only busy.",
    )
    skip_lost_input: bool = Field(
        False,
        description="Go on from the earliest record that is left when Kafka has deleted input "
        "that was never read, instead of stopping. The deleted events are missing from results.",
    )

    @field_validator("start", mode="plain", json_schema_input_type=str)
    @classmethod
    def _read_start(cls, given: object) -> str | datetime:
        text = str(given).strip()
        if text.lower() in ("earliest", "latest"):
            return text.lower()
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            raise ValueError(
                f"{text!r} is not earliest, latest or a time like 2026-01-31T09:00:00Z"
            ) from None
        return time if time.tzinfo else time.replace(tzinfo=UTC)
