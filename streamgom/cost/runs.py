"""Where a run on files writes, when the cost model chooses the store or lays out its files."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from streamgom.config import Config
from streamgom.cost.candidates import candidates, check_workload
from streamgom.cost.choice import choose
from streamgom.cost.journal import open_journal
from streamgom.cost.recorder import Recorder, holdings_of, periods_of
from streamgom.cost.tuning import Tuning, tuner
from streamgom.sink.base import Description, Mode
from streamgom.sink.destinations import open_store
from streamgom.sink.output import Output, open_output


def open_planned_output(
    config: Config,
    description: Description,
    input_id: str | None,
    mode: Mode,
    events: Description | None,
) -> AbstractContextManager[Output]:
    check_workload(config, description.schema.names)
    if len((sink := config.sink).choose) > 1:
        return _open_chosen(config, description, input_id, mode, events)
    to, layout = sink.to or sink.choose, tuner(config) if config.workload.reads else None
    return open_output(
        to, description, sink, input_id=input_id, mode=mode, layout=layout, events=events
    )


@contextmanager
def _open_chosen(
    config: Config,
    description: Description,
    input_id: str | None,
    mode: Mode,
    events: Description | None,
) -> Iterator[Output]:
    """A run stays with the store of the run before it, unless it replaces that run's results."""
    stores, sink = candidates(config), config.sink
    filled = [name for name in stores if _holds_a_run(stores[name], config, description.job)]
    current = filled[0] if filled else None
    recorder, periods = Recorder(config, streamed=False), set[int]()
    with open_journal(config) as journal:
        knowledge = journal.knowledge(time.time())
        chosen = choose(config, stores, knowledge, current).store
        if current and mode != "overwrite":
            chosen = current
        emptied = [stores[name] for name in filled if name != chosen and mode == "overwrite"]
        layout = Tuning(config, knowledge)
        with ExitStack() as stack:
            # The inner one is published first, so a kill between the two loses no result.
            if emptied:
                stack.enter_context(
                    open_output(emptied, description, sink, input_id=None, mode=mode)
                )
            output = stack.enter_context(
                open_output(
                    [stores[chosen]],
                    description,
                    sink,
                    input_id=input_id,
                    mode=mode,
                    layout=layout,
                    events=events,
                )
            )
            output.watchers += [recorder.add, lambda rows: periods.update(periods_of(rows, config))]
            yield output
        journal.forget_runs(holdings=mode == "overwrite")
        if statistics := recorder.take():
            journal.record_written(statistics, time.time())
        journal.prune(time.time())
        for holding in holdings_of(chosen, periods, config):
            journal.record_holding(holding, by_run=True)


def _holds_a_run(destination: str, config: Config, job: str) -> bool:
    with open_store(destination, config.sink, job) as store:
        return store.describe() is not None and store.holds_a_run()
