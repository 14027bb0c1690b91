"""Where a config's run on files writes."""

from contextlib import AbstractContextManager

from streamgom.config import Config
from streamgom.sink.base import Description, Mode
from streamgom.sink.output import Output, open_output


def open_configured_output(
    config: Config,
    description: Description,
    *,
    input_id: str | None,
    mode: Mode,
    events: Description | None = None,
) -> AbstractContextManager[Output]:
    """`events` describes the job's labelled events, if it gives any."""
    sink = config.sink
    if sink.choose or config.workload.asks_for_a_plan:
        from streamgom.cost.runs import open_planned_output

        return open_planned_output(config, description, input_id, mode, events)
    return open_output(sink.to, description, sink, input_id=input_id, mode=mode, events=events)
