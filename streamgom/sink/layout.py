"""How a file is laid out. The cost model proposes a layout, and the user's settings overrule it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow as pa

from streamgom.config.sink import Compression, SinkSettings


@dataclass(frozen=True)
class FileLayout:
    row_group_rows: int = 65_536
    page_size: int = 1 << 20
    codec: Compression = "snappy"
    dictionary: bool = True
    #: Whether whole numbers are stored as differences, which some table engines cannot read.
    deltas: bool = True

    def under(self, settings: SinkSettings) -> "FileLayout":
        return replace(
            self,
            row_group_rows=settings.row_group_rows or self.row_group_rows,
            page_size=int(settings.page_size or self.page_size),
            codec=settings.compression or self.codec,
            dictionary=self.dictionary if settings.dictionary is None else settings.dictionary,
        )


#: Given one file's rows, the layout to write them in.
Tuner = Callable[[pa.Table], FileLayout]


def layout_for(rows: pa.Table, tuner: Tuner | None, settings: SinkSettings) -> FileLayout:
    return (tuner(rows) if tuner and len(rows) else FileLayout()).under(settings)
