"""The row-group size, page size, codec and dictionary use that suit a workload best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamgom.config.sink import SinkSettings
from streamgom.cost.layouts import Hybrid, Model
from streamgom.cost.prices import Prices
from streamgom.cost.sampling import Encoding
from streamgom.cost.work import Dataset, Read
from streamgom.sink.layout import FileLayout

GROUP_ROWS = [1 << power for power in range(8, 21)]
PAGE_SIZES = [1 << power for power in range(20, 12, -1)]
#: Of the layouts that cost no more than this times the least, the smallest is taken.
NEAR_ENOUGH = 1.03


@dataclass(frozen=True)
class Demand:
    """What a store must do in one period."""

    written: Dataset
    #: All that reads can cover.
    held: Dataset
    reads: Sequence[Read]

    def write_seconds(self, model: Model, prices: Prices) -> float:
        return model.write(self.written).seconds(prices.write)

    def read_seconds(self, model: Model, prices: Prices, read: Read) -> float:
        """One such read."""
        return model.read(self.held, read).seconds(prices.read) + prices.connect * read.recorded

    def seconds(self, model: Model, prices: Prices) -> float:
        reading = sum(read.count * self.read_seconds(model, prices, read) for read in self.reads)
        return self.write_seconds(model, prices) + reading


def best_layout(
    demand: Demand, encodings: Sequence[Encoding], prices: Prices, settings: SinkSettings
) -> tuple[FileLayout, Hybrid]:
    """Try every encoding with every size of group. What the user has set stays."""
    # Statistics may be older than the settings, and lack the encoding that these ask for.
    allowed = [
        encoding
        for encoding in encodings
        if settings.compression in (None, encoding.codec)
        and settings.dictionary in (None, encoding.dictionary)
    ]
    options = [
        (encoding, replace(encoding.model, group_rows=rows))
        for encoding in allowed or encodings
        for rows in ([settings.row_group_rows] if settings.row_group_rows else GROUP_ROWS)
    ]
    costs = [demand.seconds(model, prices) for _, model in options]
    limit = min(costs) * NEAR_ENOUGH
    near = [option for option, cost in zip(options, costs, strict=True) if cost <= limit]
    encoding, model = min(near, key=lambda option: option[1].size(demand.held))
    page_size = min(PAGE_SIZES, key=lambda size: _page_seconds(size, model, demand, prices))
    layout = FileLayout(int(model.group_rows), page_size, encoding.codec, encoding.dictionary)
    return layout.under(settings), model


def _page_seconds(size: int, model: Hybrid, demand: Demand, prices: Prices) -> float:
    """Each page has a header to write and to parse, but a look-up decodes one page of a column.

    That takes a reader that uses the page index, as Spark and Trino do and `query` does not.
    """
    held = demand.held
    chunks = {name: width * held.rows / model.groups(held) for name, width in held.widths.items()}
    pages = {name: max(1, math.ceil(chunk / size)) for name, chunk in chunks.items()}
    seconds = model.groups(demand.written) * sum(pages.values()) * prices.write.entries
    for read in demand.reads:
        names = [name for name in read.columns or chunks if name in chunks]
        each = sum(pages[name] for name in names) * prices.read.entries
        if read.kind == "lookup" and not read.recorded:
            each += sum(min(size, chunks[name]) for name in names) * prices.read.coded
        seconds += read.count * model.groups_hit(held, read) * each
    return seconds
