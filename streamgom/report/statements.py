"""The page for statements: each on a printed sheet of its own."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.report.overview import Figure, Overview
from streamgom.report.tallies import total

MOST_STATEMENTS = 100
#: No further statement is added past this many lines. A statement is never cut short.
MOST_LINES = 10_000
AMOUNTS = ("opening", "credits", "debits", "closing")


class StatementsOverview(Overview):
    template = "statements.html.j2"
    columns = (*Overview.columns, *AMOUNTS, "period", "events", "lines")
    extras = ("currency", "rejected")
    settings = ("period",)

    def __init__(self, schema: pa.Schema) -> None:
        super().__init__(schema)
        self.events = 0
        self._first: pa.Table | None = None

    def add(self, rows: pa.RecordBatch) -> None:
        super().add(rows)
        self.events += total(pc.list_value_length(rows.column("lines")))
        table = pa.table(rows)
        if self._first is not None:
            table = pa.concat_tables([self._first, table])
        names = [name for name in ("key", "currency", "start") if name in table.schema.names]
        order = pc.sort_indices(table, [(name, "ascending") for name in names])
        order = order[:MOST_STATEMENTS]
        lengths = table["events"].take(order).to_numpy()
        fitting = np.count_nonzero(np.cumsum(lengths) - lengths < MOST_LINES)
        self._first = table.take(order[:fitting])

    def figures(self) -> list[Figure]:
        return [Figure("Statements", f"{self.count:,}"), Figure("Lines", f"{self.events:,}")]

    def statements(self) -> list[dict[str, Any]]:
        """The first ones by account and period, each with its `places` and `missing` lines."""
        statements = [] if self._first is None else self._first.to_pylist()
        missing: Counter[tuple[str, str | None]] = Counter()
        for statement in statements:
            book = statement["key"], statement.get("currency")
            missing[book] += statement["events"] - len(statement["lines"])
            statement["missing"] = statement.get("rejected", missing[book])
            amounts = [statement["opening"], *(line["amount"] for line in statement["lines"])]
            decimals = [f"{amount:f}".partition(".")[2] for amount in amounts]
            needed = max(len(digits.rstrip("0")) for digits in decimals)
            statement["places"] = max(needed, min(2, len(decimals[0])))
        return statements
