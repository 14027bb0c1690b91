"""Runs a `KeyedJob` behind the vectorised interface: timers, stored state and ordinals."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any, get_args, get_origin

import numpy as np
import orjson
import pyarrow as pa
from pydantic import ConfigDict, PydanticUserError, TypeAdapter

from streamgom.config.base import micros
from streamgom.errors import ConfigError, StateError
from streamgom.jobs.keyed import Key, KeyedJob
from streamgom.model.advice import start_afresh
from streamgom.model.events import NEVER, TIME, Field
from streamgom.model.job import FORGET, RESULT_COLUMNS, TIMESTAMP, Cause, Job, Step
from streamgom.model.lists import Lists

#: A key remembers this many of its results' starts, to number results that share one.
MOST_STARTS = 1000

_ARROW_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    date: pa.date32(),
    datetime: TIMESTAMP,
}


@dataclass
class _Held:
    key: Key[Any]
    #: Results with an earlier start may have been forgotten, so a new one could repeat an id.
    earliest_start: int = NEVER
    starts: Counter[int] = field(default_factory=Counter)


class PerKey(Job):
    state_schema = pa.schema(
        [
            ("state", pa.large_binary()),
            ("timer", pa.int64()),
            ("earliest_start", pa.int64()),
            ("starts", pa.large_binary()),
        ]
    )

    def __init__(self, job: KeyedJob[Any], name: str, identity: Mapping[str, object]) -> None:
        self.name, self.identity = name, identity
        self._job, self._title = job, type(job).__name__
        self.state_version = job.state_version
        if not (
            job.timeout is None or (isinstance(job.timeout, timedelta) and job.timeout.days >= 0)
        ):
            raise ConfigError(f"{self._title}: `timeout` must be a timedelta, not {job.timeout!r}")
        self.idle_timeout = None if job.timeout is None else micros(job.timeout)

        inputs = self._typed("fields", job.fields, taken={TIME})
        self.fields = tuple(
            Field(f"field_{number}", self._readable(name, kind), name, required=True)
            for number, (name, kind) in enumerate(inputs.items())
        )
        self._shown = pa.schema([(TIME, TIMESTAMP), *inputs.items()])
        common = pa.schema([*RESULT_COLUMNS, ("events", pa.int64())])
        own = self._typed("columns", job.columns, taken=set(common.names))
        self.schema = pa.schema([*common, *own.items()])
        try:
            self._blank = job.state()
            # A dataclass takes no settings of its own, so it goes inside a tuple.
            self._codec: TypeAdapter[tuple[Any]] = TypeAdapter(
                tuple[job.state],  # type: ignore[name-defined]
                config=ConfigDict(
                    ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64"
                ),
            )
        except (AttributeError, TypeError, PydanticUserError) as error:
            raise ConfigError(
                f"{self._title}: `state` must be a dataclass whose fields have defaults and types "
                f"that JSON can hold: {str(error).partition('. ')[0]}"
            ) from None

    def advance(self, lists: Lists, state: pa.RecordBatch) -> Step:
        columns = [lists.column(TIME).view(TIMESTAMP), *(lists.column(f.name) for f in self.fields)]
        events = pa.record_batch(columns, schema=self._shown)
        times, offsets = lists.numbers(TIME).tolist(), lists.offsets.tolist()
        keys = self._load(lists.keys, state)
        for held, first, stop in zip(keys, offsets, offsets[1:], strict=False):
            held.earliest_start = min(held.earliest_start, times[first])
            self._feed(held.key, events, times, first, stop)
        return self._step(keys, [times[stop - 1] for stop in offsets[1:]])

    def close(self, keys: pa.Array, state: pa.RecordBatch, cause: Cause) -> Step:
        held = self._load(keys, state)
        for key in (one.key for one in held):
            if key._timer is not None:
                self._time_out(key)
            if cause in ("end", "open") and key.state != self._blank:
                self._call(self._job.on_end, key)
        return self._step(held, [NEVER] * len(held))

    def _feed(
        self, key: Key[Any], events: pa.RecordBatch, times: list[int], first: int, stop: int
    ) -> None:
        while first < stop:
            if key._timer is not None and times[first] > key._timer:
                self._time_out(key)
            limit = NEVER if self.idle_timeout is None else times[first] + self.idle_timeout
            limit = limit if key._timer is None else min(limit, key._timer)
            after = bisect_right(times, limit, first, stop)
            key._now = times[after - 1]
            self._call(self._job.on_events, key, events.slice(first, after - first))
            first = after

    def _time_out(self, key: Key[Any]) -> None:
        key._timer = key._now = None
        self._call(self._job.on_timeout, key)

    def _call(self, method: Callable[..., None], key: Key[Any], *arguments: object) -> None:
        try:
            method(key, *arguments)
        except Exception as error:
            error.add_note(f"in {self._title}.{method.__name__}, for the key {key.name!r}")
            raise

    def _load(self, names: pa.Array, state: pa.RecordBatch) -> list[_Held]:
        loaded = []
        columns = [column.to_pylist() for column in (names, *state.columns)]
        for name, text, timer, earliest_start, starts in zip(*columns, strict=True):
            if text is None:
                loaded.append(_Held(Key(self._job, name, self._job.state(), None)))
                continue
            try:
                key = Key(self._job, name, self._codec.validate_json(text)[0], timer)
            except ValueError as error:
                raise StateError(
                    f"{self._title}: the stored state of key {name!r} does not fit `state` as it "
                    f"now is; change it back, or {start_afresh()}\n{error}"
                ) from None
            loaded.append(_Held(key, earliest_start, Counter(dict(orjson.loads(starts)))))
        return loaded

    def _step(self, keys: list[_Held], last_times: list[int]) -> Step:
        rows, owners, ordinals, states, deadlines = [], [], [], [], []
        for owner, (held, last_time) in enumerate(zip(keys, last_times, strict=True)):
            for row in held.key._rows:
                rows.append(row)
                owners.append(owner)
                ordinals.append(_number(held, row["start"]))
            deadline = self._deadline(held, last_time)
            deadlines.append(deadline)
            states.append({} if deadline == FORGET else self._store(held))
        state = pa.RecordBatch.from_pylist(states, self.state_schema)
        numbers = [np.array(column, np.int64) for column in (owners, deadlines, ordinals)]
        return Step(self._results(rows), numbers[0], state, numbers[1], numbers[2])

    def _deadline(self, held: _Held, last_time: int) -> int:
        if held.key._timer is not None:
            return held.key._timer
        if held.key.state != self._blank:
            return NEVER
        # One more event at this time could give a second result with this start.
        return last_time if last_time in held.starts else FORGET

    def _store(self, held: _Held) -> dict[str, Any]:
        key = held.key
        try:
            text = self._codec.dump_json((key.state,), warnings="error")
            (back,) = self._codec.validate_json(text)
            # Else results would depend on where the input was cut. The reprs let NaN through.
            if back != key.state and repr(back) != repr(key.state):
                raise ValueError(f"{key.state!r} comes back as {back!r}")
        except ValueError as error:
            raise key._misuse(f"the state does not match its annotations: {error}") from None
        starts = sorted(held.starts.items())
        if len(starts) > MOST_STARTS:
            del starts[:-MOST_STARTS]
            held.earliest_start = starts[0][0]
        return {
            "state": text,
            "timer": key._timer,
            "earliest_start": held.earliest_start,
            "starts": orjson.dumps(starts),
        }

    def _results(self, rows: list[dict[str, Any]]) -> pa.RecordBatch:
        schema, columns = self.schema.remove(0), []
        for column in schema:
            try:
                # Without a type, 1.5 is seen as a float, which the cast then refuses for an int.
                values = [row.get(column.name) for row in rows]
                inferred = None if pa.types.is_integer(column.type) else column.type
                columns.append(pa.array(values, inferred).cast(column.type))
            except (pa.ArrowException, TypeError, OverflowError) as error:
                raise ConfigError(
                    f"{self._title}: a value for {column.name!r} is not a {column.type}: {error}"
                ) from None
        return pa.record_batch(columns, schema=schema)

    def _typed(self, what: str, given: Mapping[str, Any], taken: set[str]) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise ConfigError(f"{self._title}: `{what}` must map names to types, like {{'a': str}}")
        types = {name: _arrow_type(kind) for name, kind in given.items()}
        for name, kind in types.items():
            if name in taken:
                raise ConfigError(
                    f"{self._title}: {name!r} is always there; take it out of `{what}`"
                )
            if kind is None:
                known = ", ".join(python.__name__ for python in _ARROW_TYPES)
                raise ConfigError(
                    f"{self._title}: the type of {name!r} in `{what}` must be {known}, "
                    "a list of one of those, or an Arrow type"
                )
        return types

    def _readable(self, name: str, kind: pa.DataType) -> pa.DataType:
        if kind not in (pa.string(), pa.int64(), pa.float64()) and not pa.types.is_decimal128(kind):
            raise ConfigError(
                f"{self._title}: the field {name!r} can be read as str, int, float or a "
                f"pyarrow.decimal128, not as {kind}"
            )
        return kind


def _arrow_type(kind: Any) -> pa.DataType | None:
    if get_origin(kind) is list and (item := _arrow_type(get_args(kind)[0])) is not None:
        return pa.list_(item)
    return kind if isinstance(kind, pa.DataType) else _ARROW_TYPES.get(kind)


def _number(held: _Held, start: int) -> int:
    """How many earlier results of the key had this start."""
    if start < held.earliest_start:
        raise held.key._misuse(
            "a result's `start` must be the time of an event that the key had since it was last "
            f"reset, and among its latest {MOST_STARTS:,} starts"
        )
    held.starts[start] += 1
    return held.starts[start] - 1
