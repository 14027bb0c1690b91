"""`[ingest]`: files that the service replays by itself."""

from datetime import UTC, datetime

from pydantic import Field, field_validator

from streamgom.config.base import Settings, Size, Strings


class IngestSettings(Settings):
    files: Strings = Field(
        (),
        description="Folders, buckets or globs to watch. "
        "A pipeline that has them never closes results on idle.",
    )
    schedule: str = Field(
        "* * * * *",
        description="When to look for new data, in cron syntax and UTC. A sixth field is seconds.",
    )
    task_max_size: Size = Field(
        Size(10**9),
        ge=Size(1000),
        description="About the most that one task sends, in uncompressed bytes. "
        "Smaller tasks reread more of a compressed file.",
    )
    tasks_per_worker: int = Field(
        1,
        ge=1,
        le=256,
        description="Tasks that one replayer runs at once. They share `run.memory`.",
    )
    retries: int = Field(
        3, ge=0, le=100, description="How often a failed task is retried before it is reported."
    )

    @field_validator("schedule")
    @classmethod
    def _check_schedule(cls, schedule: str) -> str:
        from croniter import croniter

        try:
            croniter(schedule, datetime(2000, 1, 1, tzinfo=UTC)).get_next()
        except ValueError:
            raise ValueError(
                f"{schedule!r} is not a cron expression that ever fires; write one like */5 * * * *"
            ) from None
        return schedule
