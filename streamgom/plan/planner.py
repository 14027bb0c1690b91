"""Checks a config, and puts the parts of its plan together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamgom.config import Config
from streamgom.cost.candidates import candidates, check_workload
from streamgom.errors import ConfigError
from streamgom.jobs import build_job
from streamgom.plan.sizing import Sizing, size
from streamgom.plan.storage import Storage, plan_storage
from streamgom.plan.traffic import Sample, Traffic, read_sample
from streamgom.sink.base import Description

MOST_RATE = 1e9


@dataclass(frozen=True)
class Plan:
    config: Config
    job: str
    sample: Sample | None
    #: Both are `None` with neither a sample nor a rate.
    traffic: Traffic | None
    sizing: Sizing | None
    storage: Storage

    @property
    def warnings(self) -> list[str]:
        files = self.sample.files if self.sample else ()
        read = [warning for file in files for warning in file.warnings]
        return read + self.storage.warnings + (self.sizing.warnings if self.sizing else [])


def make_plan(
    config: Config, samples: Sequence[str] = (), rate: float | None = None, calibrate: bool = False
) -> Plan:
    """`rate` is the events a second at the peak, to which the samples are scaled."""
    if rate is not None and not 0 < rate <= MOST_RATE:
        raise ConfigError(f"--rate is {rate:g}; give events a second, from above 0 to a billion")
    job = build_job(config)
    description = Description.of(job, config.input)
    check_workload(config, description.schema.names)
    if not candidates(config) and calibrate:
        raise ConfigError("there is no store to calibrate; set `to` or `choose` under [sink]")

    sample = read_sample(config, job, samples) if samples else None
    traffic, statistics = (sample.traffic, sample.statistics) if sample else (None, None)
    if rate and traffic and statistics:
        scale = rate / traffic.peak_events
        keys = statistics.keys and statistics.keys * scale
        statistics = replace(statistics, rows=statistics.rows * scale, keys=keys)
    if rate:
        traffic = traffic.at_peak(rate) if traffic else Traffic(rate, rate / 2)
    sizing = size(config, traffic) if traffic else None
    storage = plan_storage(config, statistics, calibrate)
    return Plan(config, job.name, sample, traffic, sizing, storage)
