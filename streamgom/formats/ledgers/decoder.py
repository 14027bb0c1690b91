"""Any format's events, made ready for the statements job."""

from collections.abc import Callable, Sequence
from dataclasses import fields as attributes
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from streamgom.config.input import InputSettings
from streamgom.config.statements import ONE_ACCOUNT
from streamgom.formats.layout import Layout
from streamgom.formats.ledgers import signs
from streamgom.formats.ledgers.fields import (
    CURRENCY,
    NEWEST_FIRST,
    REJECTED,
    WRITTEN_CURRENCY,
    Amount,
    rules_of,
)
from streamgom.formats.scan._scan import Slot
from streamgom.formats.scan.program import MOST_SLOTS
from streamgom.formats.wanted import Wanted
from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.events import EARLIEST, KEY, MARKER, TIME, Field
from streamgom.model.records import Decoded, Decoder, Records

DecoderFor = Callable[[bytes | None, InputSettings, Sequence[Field]], Decoder]

#: Stands before the layout of a file whose latest line comes first.
NEWEST_FIRST_LAYOUT = b"newest-first:"
#: Fields that nobody asked for, which are read to see whether somebody should have.
CURRENCY_HINTS = (
    *("currency", "currency_code", "ccy", "curr"),
    *("Währung", "Waehrung", "devise", "moneda"),
)
ACCOUNT_HINTS = ("account", "account_id", "customer", "customer_id")
#: In a bank's export these are as often the other party's.
DOUBTFUL_ACCOUNT_HINTS = ("account_number", "account_no", "iban")
SIDE_HINTS = (
    *("side", "type", "transaction_type", "direction", "dc", "dr_cr", "cr_dr"),
    *("debit_credit", "credit_debit", "soll_haben", "af_bij"),
)
#: A row with a stray delimiter still shows its account, if it has no more than this many.
_SPARE_COLUMNS = tuple(f"spare column {number}" for number in range(16))


def hint_column(source: str) -> str:
    return f"hint {source}"


class LedgerReading:
    """What to ask of a format for a statement's `fields`, and what to make of its answer."""

    def __init__(
        self, settings: InputSettings, fields: Sequence[Field], decoder_for: DecoderFor
    ) -> None:
        rules = rules_of(fields)
        assert rules is not None
        self.rules, self._decoder_for = rules, decoder_for
        if "timezone" not in settings.model_fields_set and rules.timezone not in (None, "UTC"):
            # A bare date is a day of the statements' own calendar.
            settings = settings.model_copy(update={"timezone": rules.timezone})
        self.settings = settings
        self.amounts = {field.name: field.source for field in fields if isinstance(field, Amount)}
        self.currency = next((field for field in fields if field.name == CURRENCY), None)
        #: The amounts' own signs and codes say what the currency is.
        self._from_amounts = bool(self.currency and self.currency.source in self.amounts.values())

        self._account = Field(KEY, pa.string(), "", default=ONE_ACCOUNT)
        self._helpers = [
            Field(signs.marks_column(name), pa.int64(), source, reads="marks")
            for name, source in self.amounts.items()
        ]
        if rules.side:
            self._helpers.append(Field(signs.SIDE, pa.int64(), rules.side, True, False, "side"))
        own = [_as_field(f) for f in fields if not (f is self.currency and self._from_amounts)]
        self.fields = (*own, self._account, *self._helpers)
        hinted = [] if self.currency or rules.ignores_currency else [*CURRENCY_HINTS]
        hinted += () if settings.key else ACCOUNT_HINTS + DOUBTFUL_ACCOUNT_HINTS
        if "amount" in self.amounts and not (rules.side or rules.debit_sign):
            hinted += SIDE_HINTS
        # They get only the slots that the user's own fields leave.
        del hinted[MOST_SLOTS - 1 - max(*Slot, *Wanted(settings, self.fields).slots.values()) :]
        #: For files, which can be refused.
        self.hints = tuple(Field(hint_column(name), pa.string(), name) for name in hinted)
        self._lenient = lru_cache(128)(self._lenient_decoder)

    def finish(
        self,
        decoded: Decoded,
        layout: bytes | None,
        source: int,
        newest: bool,
        records: Records | None = None,
    ) -> Decoded:
        """`records` are those of a topic, whose keys and headers may hold the account."""
        events = self._settle(decoded.events) if len(decoded.events) else decoded.events
        rejects = decoded.rejects
        markers = self._markers(rejects, layout, source, records) if len(rejects) else None
        if newest:
            events = _filled(events, NEWEST_FIRST, 1)
            markers = markers and _filled(markers, NEWEST_FIRST, 1)
        return replace(decoded, events=events, markers=markers)

    def currencies(self, events: pa.RecordBatch) -> pa.Array:
        """Where they are kept apart."""
        if not self._from_amounts:
            return signs.respelled(events[CURRENCY])
        written = signs.written_currencies(events)
        if written is None:
            return pa.nulls(len(events), pa.string())
        return signs.currency_names(written)

    def _settle(self, events: pa.RecordBatch) -> pa.RecordBatch:
        columns = dict(zip(events.schema.names, events.columns, strict=True))
        for field in (*self._helpers, *self.hints):
            columns.pop(field.name, None)
        columns |= {name: signs.settled(events, name, self.rules) for name in self.amounts}
        written = None if self.rules.ignores_currency else signs.written_currencies(events)
        if self.currency:
            columns[CURRENCY] = self.currencies(events)
            if written is not None and len(
                rows := signs.contradictions(written, columns[CURRENCY])
            ):
                unbooked = np.isin(np.arange(len(events)), rows)
                columns[MARKER] = as_arrow(np.full(len(events), REJECTED), unbooked)
        elif written is not None:
            columns[WRITTEN_CURRENCY] = as_arrow(written, written != 0)
        return pa.record_batch(list(columns.values()), list(columns))

    def _markers(
        self, rejects: pa.RecordBatch, layout: bytes | None, source: int, read: Records | None
    ) -> pa.RecordBatch | None:
        """The rejected records, read again for no more than their account and time."""
        texts = rejects["record"]
        bounds = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)
        starts, ends = bounds[:-1].astype(np.int64), bounds[1:].astype(np.int64)
        records = Records(texts.buffers()[2], starts, ends, as_numpy(rejects["position"]))
        if read and read.metadata is not None:
            rows = np.searchsorted(read.positions, records.positions, side="right") - 1
            records = replace(records, metadata=read.take(rows).metadata)
        markers = self._lenient(layout).decode(records, source).events
        if not len(markers):
            return None
        if (place := markers.schema.get_field_index(CURRENCY)) >= 0:
            markers = markers.set_column(place, CURRENCY, self.currencies(markers))
        return _filled(markers, MARKER, REJECTED)

    def _lenient_decoder(self, layout: bytes | None) -> Decoder:
        fields = [self._account, Field(TIME, pa.int64(), "", default=EARLIEST)]
        if self.currency and not self._from_amounts:
            fields.append(replace(self.currency, required=False, nullable=True))
        known = Layout.of(self.settings) if layout is None else Layout.from_bytes(layout)
        if known.is_table and known.columns:
            layout = replace(known, columns=known.columns + _SPARE_COLUMNS).to_bytes()
        return self._decoder_for(layout, self.settings, fields)


class _LedgerDecoder:
    def __init__(self, reading: LedgerReading, layout: bytes | None, inner: Decoder, newest: bool):
        self._reading, self._layout, self._inner, self._newest = reading, layout, inner, newest

    def decode(self, records: Records, source: int) -> Decoded:
        decoded = self._inner.decode(records, source)
        return self._reading.finish(decoded, self._layout, source, self._newest, records)


def ledger_decoder(
    layout: bytes | None, settings: InputSettings, fields: Sequence[Field], decoder_for: DecoderFor
) -> Decoder:
    reading = LedgerReading(settings, fields, decoder_for)
    newest = reading.rules.newest_first
    if newest is None:
        newest = layout is not None and layout.startswith(NEWEST_FIRST_LAYOUT)
    layout = layout and layout.removeprefix(NEWEST_FIRST_LAYOUT)
    inner = decoder_for(layout, reading.settings, reading.fields)
    return _LedgerDecoder(reading, layout, inner, newest)


def _as_field(field: Field) -> Field:
    """Without the rules, which would have it wrapped again."""
    return Field(**{each.name: getattr(field, each.name) for each in attributes(Field)})


def _filled(events: pa.RecordBatch, name: str, value: int) -> pa.RecordBatch:
    return events.append_column(name, as_arrow(np.full(len(events), value, np.int64)))
