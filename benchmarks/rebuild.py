"""`rebuild` from a topic, against the service on the same backlog."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.broker import PARTITIONS, backlog, delete_runs, running_broker
from benchmarks.data import EVENTS
from benchmarks.harness import Options, compare
from benchmarks.process import Command
from benchmarks.service import _streamgom


def run(options: Options) -> None:
    """With no `--until`, so that it also leaves the service its state and offsets."""
    events = options.events or EVENTS
    with running_broker() as broker:
        service = replace(_streamgom(broker.brokers, backlog(broker, events)), name="service")

        def rebuild(folder: Path) -> Command:
            program, _, config = service.command(folder)
            return [program, "rebuild", config, "--since", "earliest"]

        engines = [service, replace(service, name="rebuild", command=rebuild, finished=None)]
        title = (
            f"A Kafka backlog of {events:,} unkeyed JSON events in {PARTITIONS} partitions to "
            "sessions in files, by the service and by `rebuild`"
        )
        tidy = partial(delete_runs, broker)
        compare("rebuild", title, engines, options, server_pid=broker.pid, tidy=tidy)
