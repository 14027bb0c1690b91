"""`[workload]`: the reads that the cost model plans for."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import Field, model_validator

from streamgom.config.base import Duration, Names, Settings

ReadKind = Literal["lookup", "range", "selection", "projection", "scan"]
StoreName = Literal["parquet", "avro", "cassandra", "iceberg", "parquet-s3", "avro-s3"]

DEFAULT_HISTORY_PERIODS = 30


class ReadSettings(Settings):
    kind: ReadKind = Field(
        description="`lookup` finds one key, `range` a span of time, `selection` the rows that "
        "match a filter, `projection` some columns of every row, and `scan` everything."
    )
    count: float = Field(
        1, ge=0, le=1e12, description="How often it runs in a period. 0.5 is every other period."
    )
    span: Duration | None = Field(
        None,
        gt=timedelta(0),
        description="How much time it covers. The default is the whole history; a range needs one.",
    )
    columns: Names = Field(
        (), description="The columns it needs. The default is all; a projection must name some."
    )
    fraction: float | None = Field(
        None, gt=0, le=1, description="For a selection: the share of rows that match, up to 1."
    )
    sorted: bool = Field(
        False,
        description="For a selection: its filter is a range or prefix of `key`, by which files are "
        "sorted, so most row groups can be skipped.",
    )

    @model_validator(mode="after")
    def _fit_the_kind(self) -> Self:
        if self.kind == "range" and self.span is None:
            raise ValueError('a range needs a span, such as span = "1h"')
        if self.kind == "projection" and not self.columns:
            raise ValueError('a projection needs columns, such as columns = ["start", "key"]')
        if self.kind == "selection" and self.fraction is None:
            raise ValueError("a selection needs the share of rows that match, as fraction = 0.01")
        if self.kind != "selection" and (self.fraction is not None or self.sorted):
            raise ValueError(f"fraction and sorted belong to a selection, not to a {self.kind}")
        return self


class WorkloadSettings(Settings):
    reads: tuple[ReadSettings, ...] = Field(
        (),
        description="The reads that other tools make, a `[[workload.reads]]` table each. With "
        "`sink.choose`, leave out those of `streamgom query` on this config: they are recorded.",
    )
    period: Duration = Field(
        timedelta(days=1),
        ge=timedelta(minutes=1),
        description="The unit of read counts, and the step at which the store may change. A short "
        "period follows the workload sooner, and scatters results over the stores.",
    )
    history: Duration | None = Field(
        None,
        gt=timedelta(0),
        description="How much time a read without a span covers. The default is 30 periods. Too "
        "little makes look-ups in files and scans of Cassandra look cheaper than they are.",
    )
    margin: float = Field(
        0.2,
        ge=0,
        lt=1,
        description="The share of the cost that another store must save before the service "
        "changes to it. Near 0, it changes back and forth.",
    )
    store: StoreName | None = Field(
        None,
        description="Write to this one of `sink.choose`, whatever the costs. Earlier results stay "
        "readable in the others.",
    )
    calibrate: bool = Field(
        True,
        description="Let the service time the stores once, in a scratch folder and keyspace. Turn "
        "it off where it may not create a keyspace; built-in prices are then used.",
    )

    @property
    def asks_for_a_plan(self) -> bool:
        return bool(self.reads or self.store)

    @property
    def covered(self) -> timedelta:
        """How much time a read without a span covers."""
        return self.history or self.period * DEFAULT_HISTORY_PERIODS
