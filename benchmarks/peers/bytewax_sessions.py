"""Bytewax: `bytewax_sessions.py BROKERS TOPIC FOLDER`.

Its watermarks are per key and follow the wall clock, so on a backlog sessions can safely close
only at the end. The logic is written by hand, as its session windows do much more work an event.
"""

import sys
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

import bytewax.operators as op
import orjson
from bytewax.connectors.files import FileSink
from bytewax.connectors.kafka import KafkaSource, KafkaSourceMessage
from bytewax.dataflow import Dataflow
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.run import cli_main

GAP_MS = 30 * 60 * 1000

#: The first event's time, path, referrer and agent; the last one's time and path; three sums.
Session = tuple[tuple[int, str, str | None, str], tuple[int, str], int, int, int]


def parse(messages: list[KafkaSourceMessage]) -> Iterable[tuple[str, Session]]:
    for message in messages:
        if message.value:
            event = orjson.loads(message.value)
            time = round(datetime.fromisoformat(event["time"]).timestamp() * 1000)
            first = time, event["path"], event["referrer"], event["user_agent"]
            error = int(event["status"] >= 400)
            yield event["client"], (first, (time, event["path"]), 1, event["bytes"], error)


class Sessionizer(op.StatefulBatchLogic):
    def __init__(self, saved: list[Session] | None) -> None:
        self._sessions = saved or []

    def on_batch(self, values: list[Session]) -> tuple[Iterable[Session], bool]:
        ordered = sorted(self._sessions + values)
        self._sessions = []
        first, last, events, size, errors = ordered[0]
        for part in ordered[1:]:
            if part[0][0] - last[0] > GAP_MS:
                self._sessions.append((first, last, events, size, errors))
                first, last, events, size, errors = part
            else:
                last = max(last, part[1])
                events, size, errors = events + part[2], size + part[3], errors + part[4]
        self._sessions.append((first, last, events, size, errors))
        return (), self.RETAIN

    def on_eof(self) -> tuple[Iterable[Session], bool]:
        return self._sessions, self.DISCARD

    def snapshot(self) -> list[Session]:
        return self._sessions.copy()


def spell(keyed: tuple[str, Session]) -> tuple[str, str]:
    key, ((start, entry_page, referrer, agent), (end, exit_page), events, size, errors) = keyed
    numbers = f"{start}\t{end}\t{events}\t{(end - start) / 1000}\tgap\t{size}\t{errors}"
    return key, f"{key}\t{numbers}\t{entry_page}\t{exit_page}\t{referrer or ''}\t{agent}"


def main(brokers: str, topic: str, folder: str) -> None:
    out, recovery = Path(folder, "out"), Path(folder, "recovery")
    out.mkdir()
    recovery.mkdir()
    init_db_dir(recovery, 1)

    flow = Dataflow("sessions")
    backlog = KafkaSource([brokers], [topic], tail=False, batch_size=10_000)
    events = op.flat_map_batch("parse", op.input("backlog", flow, backlog), parse)
    lines = op.map("spell", op.stateful_batch("sessionize", events, Sessionizer), spell)
    op.output("file", lines, FileSink(out / "part-0"))
    cli_main(flow, epoch_interval=timedelta(seconds=10), recovery_config=RecoveryConfig(recovery))


if __name__ == "__main__":
    main(*sys.argv[1:])
