"""How far each visitor gets through some pages, in order and within a time limit."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import pyarrow as pa

from streamgom import Key, KeyedJob


@dataclass
class Attempt:
    times: list[datetime] = field(default_factory=list)  # when each step was reached


class Funnel(KeyedJob[Attempt]):
    state = Attempt

    def __init__(self, steps: list[str], within: timedelta = timedelta(hours=1)) -> None:
        self.steps, self.timeout = steps, within
        self.fields = {"path": str}
        self.columns = {"reached": str, "completed": bool}

    def on_events(self, key: Key[Attempt], events: pa.RecordBatch) -> None:
        for event in events.to_pylist():
            times = key.state.times
            if (event["path"] or "").startswith(self.steps[len(times)]):
                times.append(event["time"])
                key.start_timer(times[0])
                if len(times) == len(self.steps):
                    self.on_timeout(key)

    def on_timeout(self, key: Key[Attempt]) -> None:
        times = key.state.times
        reached, completed = self.steps[len(times) - 1], len(times) == len(self.steps)
        key.emit(
            start=times[0], end=times[-1], events=len(times), reached=reached, completed=completed
        )
        key.reset()
