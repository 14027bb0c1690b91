"""What a config adds to plain sessions: aggregates, split rules and labelled events."""

from collections.abc import Collection
from functools import partial

import pyarrow as pa

from streamgom.config import Config
from streamgom.config.sessions import SessionSettings
from streamgom.errors import ConfigError
from streamgom.expressions.scope import scope_of
from streamgom.expressions.types import Type
from streamgom.jobs.sessions.aggregates import Planner
from streamgom.jobs.sessions.parts import Funnel
from streamgom.jobs.sessions.rules import SplitRules
from streamgom.jobs.sessions.spans import Groups
from streamgom.model.events import POSITION, TIME, Int64s
from streamgom.model.job import EVENT_COLUMNS
from streamgom.model.lists import Lists

#: Where `streamgom.label` finds each event's row in the caller's table.
ROW = "row"


class Definition:
    def __init__(self, settings: SessionSettings, config: Config, label_rows: bool = False) -> None:
        scope, planner = scope_of(config.input), Planner(settings.aggregate_limit)
        self.rules = SplitRules(settings, scope, planner)
        self.aggregates = [
            scope.aggregate(text, f"job.aggregates.{name}", partial(planner.aggregate, name))
            for name, text in settings.aggregates.items()
        ]
        #: For each field of a labelled event, its type and the column that carries it.
        self._labelled: dict[str, tuple[Type, str]] = {}
        for name in dict.fromkeys(config.sink.events_with):
            term = scope.field(name)
            self._labelled[self._unused(name)] = term.type, planner.field(term).name
        if label_rows:
            self._labelled = {ROW: (Type.INTEGER, POSITION)}
        self.event_schema = None
        if config.sink.events_to or label_rows:
            own = [type.column(name) for name, (type, _) in self._labelled.items()]
            self.event_schema = pa.schema([*EVENT_COLUMNS, *own])

        self.fields, self._parts = planner.fields, planner.parts
        self.span_columns = [column for part in self._parts for column in part.columns]
        self.limited_columns = [each.column.name for each in self.aggregates if each.is_limited]

        # These are lists, as the order of the columns in the state follows theirs.
        aggregates = [f"{name} = {text}" for name, text in settings.aggregates.items()]
        listed = {"aggregates": aggregates, "events_with": list(config.sink.events_with)}
        self.identity = {name: values for name, values in listed.items() if values}
        #: What else decides a session's events, beside the job's own settings.
        self.id_settings: dict[str, object] = {}
        deciding = self.rules.uses
        if dedupe := config.input.dedupe:
            self.id_settings["dedupe"], deciding = dedupe, deciding | scope.named(dedupe).uses
        self.id_settings |= {f"fields.{name}": config.input.fields[name] for name in deciding}

    @property
    def folds(self) -> bool:
        return not (self.rules.read_events or self.event_schema)

    def columns(self, taken: Collection[str]) -> list[pa.Field]:
        """Those of the results. Names may not differ only in case, as some stores ignore it."""
        names = {name.lower() for name in taken}
        for name in (aggregate.column.name for aggregate in self.aggregates):
            if name.lower() in names:
                raise ConfigError(
                    f"job.aggregates.{name}: sessions already have a column {name.lower()!r}; "
                    "choose another name"
                )
            names.add(name.lower())
        return [aggregate.column for aggregate in self.aggregates]

    def sum_up(self, groups: Groups, overlapping: bool) -> dict[str, pa.Array]:
        arrays = [array for part in self._parts for array in part.sum_up(groups, overlapping)]
        return dict(zip((column.name for column in self.span_columns), arrays, strict=True))

    def settle(self, spans: pa.RecordBatch, horizons: Int64s) -> pa.RecordBatch:
        """Keep open sessions small. No event is to come from before a session's horizon."""
        for part in self._parts:
            if isinstance(part, Funnel):
                for column, values in zip(part.columns, part.settle(spans, horizons), strict=True):
                    spans = spans.set_column(
                        spans.schema.get_field_index(column.name), column, values
                    )
        return spans

    def labelled(self, events: Lists) -> pa.RecordBatch:
        """Each event's time and fields, list after list."""
        assert self.event_schema
        columns = [type.from_carrier(events.column(name)) for type, name in self._labelled.values()]
        fields = [(TIME, pa.int64()), *list(self.event_schema)[len(EVENT_COLUMNS) :]]
        return pa.record_batch([events.column(TIME), *columns], schema=pa.schema(fields))

    def _unused(self, name: str) -> str:
        while name in self._labelled or any(name == column.name for column in EVENT_COLUMNS):
            name += "_field"
        return name
