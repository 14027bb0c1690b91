"""A file of any format as input for statements."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.input import InputSettings
from streamgom.config.statements import ONE_ACCOUNT
from streamgom.errors import InputError
from streamgom.formats.ledgers import checks, signs
from streamgom.formats.ledgers.decoder import (
    ACCOUNT_HINTS,
    CURRENCY_HINTS,
    DOUBTFUL_ACCOUNT_HINTS,
    NEWEST_FIRST_LAYOUT,
    DecoderFor,
    LedgerReading,
    hint_column,
)
from streamgom.model.arrays import concat, plain, strings
from streamgom.model.events import KEY, Field
from streamgom.model.records import Block, Decoded, InputFile

OpenFiles = Callable[[Sequence[Any], InputSettings, Sequence[Field]], list[InputFile]]

#: A file's order and its way of writing debits are judged by this many lines.
HEAD_LINES = 2000
_HEAD_BLOCK = 64 << 10
_ACCOUNTS_NAMED = 5


def open_ledgers(
    sources: Sequence[Any],
    settings: InputSettings,
    fields: Sequence[Field],
    open_files: OpenFiles,
    decoder_for: DecoderFor,
) -> list[InputFile]:
    reading = LedgerReading(settings, fields, decoder_for)
    files = open_files(sources, reading.settings, reading.fields + reading.hints)
    evidence = _Evidence()
    return [LedgerFile(file, reading, evidence) for file in files]


class _Evidence:
    """What the files of one run have shown so far."""

    def __init__(self) -> None:
        self.written = checks.OneCurrency()
        self.hinted = {name: checks.OneCurrency() for name in CURRENCY_HINTS}
        #: Some values of each field that looks like an account.
        self.accounts: dict[str, set[str]] = defaultdict(set)
        self.lock = threading.Lock()


class LedgerFile:
    def __init__(self, file: InputFile, reading: LedgerReading, evidence: _Evidence) -> None:
        self.name, self.size, self.rank = file.name, file.size, file.rank
        self.newest_first = False
        self._file, self._reading, self._evidence = file, reading, evidence
        self._signs = checks.SignCheck(reading.rules, reading.amounts)
        self._warnings: dict[str, str] = {}
        self._incomplete: set[str] = set()
        self._unplaced = 0
        if reading.settings.timezone and reading.rules.timezone is None:
            self._warnings["zone"] = (
                f"times are read in {reading.settings.timezone}, but periods begin in UTC, so a "
                "line of the 1st can fall in the month before; set `timezone` in [job]"
            )
        if file.size is not None:
            self._study(file.blocks(_HEAD_BLOCK))

    @property
    def description(self) -> str:
        return self._file.description + ", newest first" * self.newest_first

    @property
    def warnings(self) -> Sequence[str]:
        own = list(self._warnings.values())
        if self._incomplete:
            named = ", ".join(map(repr, sorted(self._incomplete)[:_ACCOUNTS_NAMED]))
            more = " and others" * (len(self._incomplete) > _ACCOUNTS_NAMED)
            own.append(
                f"the statements of {named}{more} are incomplete: lines were rejected, and every "
                "balance after them is in doubt. Such a statement has more `events` than `lines`; "
                "--mark-rejected adds a column that counts them"
            )
        if self._unplaced:
            own.append(
                f"no account could be read in {self._unplaced:,} of the rejected records, so any "
                "statement may be incomplete"
            )
        return [*self._file.warnings, *(f"{self.name}: {warning}" for warning in own)]

    def blocks(self, block_bytes: int, start: int = 0, growing: bool = False) -> Iterator[Block]:
        blocks = self._file.blocks(block_bytes, start, growing)
        self._incomplete, self._unplaced = set(), 0
        # A pipe or a table can be read only once.
        head = self._study(blocks) if self.size is None else []
        return (_LedgerBlock(block, self) for block in chain(head, blocks))

    def finish(self, decoded: Decoded, layout: bytes) -> Decoded:
        if len(decoded.events):
            with self._naming_the_file():
                self._signs.see(decoded.events)
                self._check_currencies(decoded.events)
                self._check_accounts(decoded.events)
        decoded = self._reading.finish(decoded, layout, self.rank, self.newest_first)
        keys = strings([]) if decoded.markers is None else plain(decoded.markers[KEY])
        with self._evidence.lock:
            self._unplaced += max(len(decoded.rejects) - len(keys), 0)
            if len(self._incomplete) <= _ACCOUNTS_NAMED:
                self._incomplete.update(pc.unique(keys)[: _ACCOUNTS_NAMED + 1].to_pylist())
        return decoded

    def _study(self, blocks: Iterator[Block]) -> list[Block]:
        """Judge the file by its first lines. Gives the blocks that this took."""
        taken, parts, lines = [], [], 0
        for block in blocks:
            decoded = block.decode()
            taken.append(block)
            parts += [decoded.events[:HEAD_LINES]] if len(decoded.events) else []
            # Filtered lines count too, or a narrow filter would have the whole file read here.
            lines += len(decoded.events) + (decoded.filtered + len(decoded.rejects)) // 50
            if lines >= HEAD_LINES:
                break
        given = self._reading.rules.newest_first
        self.newest_first = bool(given)
        if parts:
            head = concat(parts)[:HEAD_LINES]
            self.newest_first = checks.is_newest_first(head) if given is None else given
            with self._naming_the_file():
                self._signs.see(head)
        return taken

    def _check_currencies(self, events: pa.RecordBatch) -> None:
        reading, evidence = self._reading, self._evidence
        if reading.rules.ignores_currency:
            return
        if (written := signs.written_currencies(events)) is not None:
            if reading.currency:
                checks.refuse_contradictions(events, reading.currencies(events))
            else:
                field = next(reversed(reading.amounts.values()))
                evidence.written.see(events[KEY], signs.currency_names(written), field)
        for name, check in evidence.hinted.items():
            if hint_column(name) in events.schema.names:
                check.see(events[KEY], signs.respelled(events[hint_column(name)]), name)

    def _check_accounts(self, events: pa.RecordBatch) -> None:
        """With no key, all lines are taken for one account's."""
        for name in (*ACCOUNT_HINTS, *DOUBTFUL_ACCOUNT_HINTS):
            if hint_column(name) not in events.schema.names:
                continue
            keyless = pc.equal(plain(events[KEY]), strings([ONE_ACCOUNT])[0])
            values = pc.unique(plain(events[hint_column(name)]).filter(keyless)).drop_null()
            with self._evidence.lock:
                seen = self._evidence.accounts[name]
                seen.update(values[: 2 * (len(seen) < 2)].to_pylist())
            if len(seen) < 2:
                continue
            several = f"{name!r} has several values, such as {min(seen)!r} and {max(seen)!r}"
            if name in ACCOUNT_HINTS:
                raise InputError(
                    f"{several}. Say which field is the account, perhaps with --key {name!r}; or, "
                    "to add up all lines, pass --field all=\"'all'\" --key all"
                )
            self._warnings[name] = (
                f"all lines are taken for one account's, but {several}; see --key"
            )

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None


class _LedgerBlock:
    def __init__(self, block: Block, ledger: LedgerFile) -> None:
        self.stop, self.stored_bytes, self.records = block.stop, block.stored_bytes, block.records
        self._block, self._ledger = block, ledger

    @property
    def layout(self) -> bytes:
        return NEWEST_FIRST_LAYOUT * self._ledger.newest_first + self._block.layout

    def decode(self) -> Decoded:
        return self._ledger.finish(self._block.decode(), self._block.layout)
