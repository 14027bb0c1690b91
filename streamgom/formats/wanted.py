"""The fields that a job and the settings ask for, each given a slot, and the columns they fill."""

import ipaddress
from collections.abc import Sequence

import pyarrow as pa

from streamgom.config.input import InputSettings
from streamgom.errors import ConfigError, InputError
from streamgom.formats import names
from streamgom.formats.filters import filters_of
from streamgom.formats.layout import Layout
from streamgom.formats.scan._scan import Kind, Slot
from streamgom.formats.scan.program import MOST_SLOTS, OutputColumn, Program
from streamgom.formats.times import time_rule
from streamgom.model.events import KEY, ORDER, TIME, Field

_KINDS = {pa.string(): Kind.TEXT, pa.int64(): Kind.INTEGER, pa.float64(): Kind.FLOAT}
_OWN_SLOTS = {slot.name.lower(): int(slot) for slot in Slot if slot != Slot.MESSAGE}
#: What else a standard field may be worked out from.
_SOURCES = {"client": ("peer",), "path": ("request", "query"), "method": ("request",)}


class Wanted:
    def __init__(self, settings: InputSettings, fields: Sequence[Field]) -> None:
        self.settings, self.fields = settings, tuple(fields)
        self.filters = filters_of(settings)
        self.key = settings.key or ("client",)
        self.time = tuple(part.strip() for part in (settings.time or "date+time").split("+", 1))
        #: By the user's name for each field.
        self.slots: dict[str, int] = {}
        defaults = {field.name: field.default for field in fields if field.default is not None}
        #: What stands for a key or a time that a record lacks, if the job allows that.
        self.default_key = None if settings.key or KEY not in defaults else str(defaults[KEY])
        self.default_time = int(defaults[TIME]) if TIME in defaults else None
        fields = [field for field in fields if field.name not in (KEY, TIME)]
        no_key, no_time = self.default_key is not None, self.default_time is not None
        outputs = [
            self._output(KEY, self.key, Kind.KEY, pa.string(), not no_key, no_key),
            self._output(TIME, self.time, Kind.INSTANT, pa.int64(), not no_time, no_time),
        ]
        if settings.order:
            order = (settings.order,)
            outputs.append(self._output(ORDER, order, Kind.SORTABLE, pa.binary(), True, False))
        tested = [each.field for each in self.filters if each.field]
        for field in (*fields, *tested):
            kind = Kind.DECIMAL if pa.types.is_decimal(field.type) else _KINDS[field.type]
            kind = kind if field.reads == "value" else Kind[field.reads.upper()]
            outputs.append(
                self._output(
                    field.name, (field.source,), kind, field.type, field.required, field.nullable
                )
            )
        self.outputs = tuple(outputs)
        #: What the input must have, beside the key and the time.
        self.required = tuple(
            [field.source for field in fields if field.required]
            + ([settings.order] if settings.order else [])
            + [each.field.source for each in self.filters if each.field]
        )

    def spellings(self, source: str) -> tuple[str, ...]:
        """What the input may call a field, best first."""
        if source == "message" or (source in ("date", "time") and self.settings.time):
            return (source,)
        return names.ALIASES.get(source, (source,))

    def mask(self, *sources: str) -> int:
        return sum({1 << self.slots[source] for source in sources if source in self.slots})

    def sources_of(self, output: OutputColumn) -> list[str]:
        """The fields that a column is made of, or may be worked out from."""
        own = [source for source, slot in self.slots.items() if slot in output.slots]
        others = [other for source in own for other in _SOURCES.get(source, ())]
        return own + others + ["forwarded_for"] * bool(output.addresses)

    def find_columns(self, columns: Sequence[str]) -> dict[str, int]:
        """The column of each field that a table has, by name or else by number."""
        found = {}
        for source in self.slots:
            column = names.find_column(self.spellings(source), columns)
            if column is None and source.isdecimal() and 0 < int(source) <= len(columns):
                column = int(source) - 1
            if column is not None:
                found[source] = column
        return found

    def lacking(self, present: Sequence[str]) -> list[str]:
        """The key, time and required fields that cannot be had from these."""
        has_usual_time = not self.settings.time and {"date", "time"} & set(present)
        key = self.key if self.default_key is None else ()
        time = () if has_usual_time or self.default_time is not None else self.time
        needed = [*key, *time, *self.required]
        return [
            source
            for source in needed
            if not {source, *_SOURCES.get(source, ())[:1]} & set(present)
        ]

    def missing_error(self, source: str, known: Sequence[str], noun: str) -> InputError:
        if source == "client" and not self.settings.key:
            return InputError(names.describe_unnamed("key", known, noun))
        if source in self.time and not self.settings.time:
            return InputError(names.describe_unnamed("time", known, noun))
        return InputError(names.describe_missing(source, known, noun))

    def program(self, layout: Layout) -> Program:
        """A program that converts these fields, but does not yet know where to find them."""
        return Program(
            outputs=self.outputs,
            times=time_rule(layout.time_format),
            joins_time=bool(self.settings.time) and len(self.time) == 2,
            decimal_mark=layout.decimal or ".",
            trusted=b"".join(map(_address_and_mask, self.settings.trusted_proxies)),
        )

    def _output(
        self,
        name: str,
        sources: tuple[str, ...],
        kind: Kind,
        type: pa.DataType,
        required: bool,
        nullable: bool,
    ) -> OutputColumn:
        slots = tuple(map(self._slot, sources))
        is_text = kind in (Kind.KEY, Kind.TEXT)
        addresses = [source for source in sources if is_text and names.holds_address(source)]
        if addresses and self.settings.trusted_proxies:
            self._slot("forwarded_for")
        source = ("+" if kind == Kind.INSTANT else ",").join(sources)
        return OutputColumn(
            name, source, kind, type, slots, self.mask(*addresses), required, nullable
        )

    def _slot(self, source: str) -> int:
        if source not in self.slots:
            free = max((*Slot, *self.slots.values())) + 1
            self.slots[source] = _OWN_SLOTS.get(source, free)
            if self.slots[source] >= MOST_SLOTS:
                raise ConfigError(f"a job can read at most {MOST_SLOTS - len(Slot)} fields")
            for other in _SOURCES.get(source, ()):
                self._slot(other)
        return self.slots[source]


def _address_and_mask(text: str) -> bytes:
    network = ipaddress.ip_network(text)
    address = network.network_address.packed.rjust(6, b"\xff").rjust(16, b"\0")
    return address + network.netmask.packed.rjust(16, b"\xff")
