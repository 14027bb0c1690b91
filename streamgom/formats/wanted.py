"""The fields that a job and the settings ask for, each given a slot, and the columns they fill."""

import ipaddress
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from streamgom.config.input import InputSettings
from streamgom.errors import ConfigError, InputError
from streamgom.formats import names
from streamgom.formats.filters import filters_of
from streamgom.formats.layout import Layout
from streamgom.formats.scan._scan import Kind, Slot
from streamgom.formats.scan.program import MOST_SLOTS, OutputColumn, Program
from streamgom.formats.times import time_rule
from streamgom.model.events import DEDUPE, KEY, ORDER, TIME, Field
from streamgom.model.metadata import is_metadata, part_of

if TYPE_CHECKING:
    from streamgom.expressions.scope import Scope
    from streamgom.expressions.terms import Term

#: The scanner gives the slots before it a meaning of their own.
FIRST_FREE_SLOT = max(Slot) + 1
_KINDS = {pa.string(): Kind.TEXT, pa.int64(): Kind.INTEGER, pa.float64(): Kind.FLOAT}
_OWN_SLOTS = {slot.name.lower(): int(slot) for slot in Slot if slot != Slot.MESSAGE}
#: What else a standard field may be worked out from.
_SOURCES = {"client": ("peer",), "path": ("request", "query"), "method": ("request",)}


class Derived(NamedTuple):
    """A column that is converted from expressions, one for each of its slots."""

    output: OutputColumn
    terms: tuple["Term", ...]


class Wanted:
    def __init__(self, settings: InputSettings, fields: Sequence[Field]) -> None:
        self.settings, self.fields = settings, tuple(fields)
        self.filters = filters_of(settings)
        self.key = settings.key or ("client",)
        time = settings.time or ("time" if "time" in settings.fields else "date+time")
        self.time = tuple(part.strip() for part in time.split("+", 1))
        defaults = {field.name: field.default for field in fields if field.default is not None}
        #: What stands for a key or a time that a record lacks, if the job allows that.
        self.default_key = None if settings.key or KEY not in defaults else str(defaults[KEY])
        self.default_time = int(defaults[TIME]) if TIME in defaults else None
        self.scope: Scope | None = None
        named = [*self.key, *self.time, settings.order, settings.dedupe]
        named += [each.source for each in (*fields, *(f.field for f in self.filters)) if each]
        if settings.fields or any(name and is_metadata(name) for name in named):
            from streamgom.expressions.scope import scope_of

            self.scope = scope_of(settings)

        #: By the user's name for each field.
        self.slots: dict[str, int] = {}
        #: The columns that the scanner fills, those that are derived, and the job's expressions.
        self.outputs: tuple[OutputColumn, ...] = ()
        self.derived: list[Derived] = []
        self.computed = [field for field in fields if field.expression]
        #: What the input must have, beside the key and the time.
        self.required: list[str] = []
        no_key, no_time = self.default_key is not None, self.default_time is not None
        self._add(Field(KEY, pa.string(), "", not no_key, no_key), Kind.KEY, self.key)
        self._add(Field(TIME, pa.int64(), "", not no_time, no_time), Kind.INSTANT, self.time)
        if settings.order:
            self._add(Field(ORDER, pa.binary(), settings.order, True, False), Kind.SORTABLE)
        for field in fields:
            if field.name not in (KEY, TIME) and not field.expression:
                self._add(field)
        if settings.dedupe:
            self._add(Field(DEDUPE, pa.string(), settings.dedupe, required=True))
        for tested in (each.field for each in self.filters if each.field):
            self._add(tested)
            self.required.append(tested.source)

        #: The column that holds the text of each field that an expression reads.
        self.texts: dict[str, str] = {}
        self.only_for_expressions: set[str] = set()
        read = {source for term in self._terms() for source in term.reads}
        #: What they read of the Kafka record beside its value. It has no slots.
        self.metadata = frozenset(filter(is_metadata, read))
        for source in sorted(read - self.metadata):
            self._add_text(source)
        self.texts |= {source: source for source in self.metadata}
        if (inner := [s for s in self.metadata if part_of(s) != s]) and not settings.registry:
            raise ConfigError(f"{inner[0]}: a key has fields only with input.registry")

    def read_as_numbers(self) -> list[OutputColumn]:
        """The fields that expressions read as numbers, as if the scanner did."""
        sources = sorted({s for term in self._terms() for s in term.numbers} - self.metadata)
        return [
            OutputColumn(source, source, Kind.FLOAT, pa.float64(), (self.slots[source],), 0, True)
            for source in sources
        ]

    def spellings(self, source: str) -> tuple[str, ...]:
        """What the input may call a field, best first."""
        if source == "message" or (source in ("date", "time") and self.settings.time):
            return (source,)
        return names.ALIASES.get(source, (source,))

    def mask(self, *sources: str) -> int:
        """A derived field has no slot, and stands for those that it reads."""
        derived = (source for source in sources if source not in self.slots)
        read = [*sources, *(name for source in derived for name in self._behind(source))]
        return sum({1 << self.slots[name] for name in read if name in self.slots})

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
        had = {*present, *(name for name, others in _SOURCES.items() if others[0] in present)}
        had |= self.metadata
        # A derived field may well do with one of the fields that it reads.
        needed = map(self._behind, [*key, *time, *self.required])
        return [sources[0] for sources in needed if sources and had.isdisjoint(sources)]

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
            times=time_rule(layout.time_format, self.settings.timezone),
            joins_time=bool(self.settings.time) and len(self.time) == 2,
            decimal_mark=layout.decimal or ".",
            trusted=b"".join(map(_address_and_mask, self.settings.trusted_proxies)),
        )

    def _add(self, field: Field, kind: Kind | None = None, sources: tuple[str, ...] = ()) -> None:
        if kind is None:
            kind = Kind.DECIMAL if pa.types.is_decimal(field.type) else _KINDS[field.type]
            kind = kind if field.reads == "value" else Kind[field.reads.upper()]
        if field.required and not sources:
            self.required.append(field.source)
        sources = sources or (field.source,)
        if self.scope and any(s in self.scope.derived or is_metadata(s) for s in sources):
            slots = tuple(range(FIRST_FREE_SLOT, FIRST_FREE_SLOT + len(sources)))
            terms = tuple(map(self.scope.named, sources))
            self.derived.append(Derived(_output(field, kind, sources, slots), terms))
        else:
            self._scan(field, kind, sources)

    def _scan(self, field: Field, kind: Kind, sources: tuple[str, ...]) -> None:
        output = _output(field, kind, sources, tuple(map(self._slot, sources)))
        if output.addresses and self.settings.trusted_proxies:
            self._slot("forwarded_for")
        self.outputs += (output,)

    def _add_text(self, source: str) -> None:
        # The scanner's short cut cannot give one value to two columns.
        texts = (output for output in self.outputs if output.kind == Kind.TEXT)
        if shared := next((output for output in texts if output.source == source), None):
            self.texts[source] = shared.name
            return
        self.texts[source] = name = f"${source}"
        self.only_for_expressions.add(name)
        self._scan(Field(name, pa.string(), source), Kind.TEXT, (source,))

    def _terms(self) -> list["Term"]:
        terms = [term for each in self.derived for term in each.terms]
        return terms + [field.expression for field in self.computed]

    def _behind(self, source: str) -> list[str]:
        """The input's fields that a derived one reads, or else the field itself."""
        term = self.scope.derived.get(source) if self.scope else None
        return sorted(term.reads) if term else [source]

    def _slot(self, source: str) -> int:
        if source not in self.slots:
            free = max((*Slot, *self.slots.values())) + 1
            self.slots[source] = _OWN_SLOTS.get(source, free)
            if self.slots[source] >= MOST_SLOTS:
                raise ConfigError(f"a job can read at most {MOST_SLOTS - len(Slot)} fields")
            for other in _SOURCES.get(source, ()):
                self._slot(other)
        return self.slots[source]


def _output(
    field: Field, kind: Kind, sources: tuple[str, ...], slots: tuple[int, ...]
) -> OutputColumn:
    is_text = kind in (Kind.KEY, Kind.TEXT)
    pairs = zip(sources, slots, strict=True)
    addresses = sum(
        {1 << slot for source, slot in pairs if is_text and names.holds_address(source)}
    )
    source = ("+" if kind == Kind.INSTANT else ",").join(sources)
    rules = field.required, field.nullable, field.dash_is_zero
    return OutputColumn(field.name, source, kind, field.type, slots, addresses, *rules)


def _address_and_mask(text: str) -> bytes:
    network = ipaddress.ip_network(text)
    address = network.network_address.packed.rjust(6, b"\xff").rjust(16, b"\0")
    return address + network.netmask.packed.rjust(16, b"\xff")
