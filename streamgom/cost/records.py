"""The stored form of what the cost model records."""

from streamgom.cost.layouts import Horizontal, Hybrid
from streamgom.cost.prices import Prices
from streamgom.cost.sampling import Encoding, RowShape
from streamgom.cost.statistics import Statistics
from streamgom.cost.work import Read, Work
from streamgom.model.stored import Fields, Items
from streamgom.sink.metadata import RecordFormat

COST_RECORD = RecordFormat(1)

STORED_READ = Fields(
    Read,
    kind="kind",
    count="count",
    seconds="seconds",
    columns=("columns", Items()),
    fraction="fraction",
    sorted="sorted",
    by_host="by_host",
    recorded="recorded",
)

_WORK = Fields(
    Work,
    calls="calls",
    opens="opens",
    seeks="seeks",
    entries="entries",
    stored="stored",
    coded="coded",
    values="values",
    codec="codec",
)
STORED_PRICES = Fields(Prices, write=("write", _WORK), read=("read", _WORK), connect="connect")

_HYBRID = Fields(
    Hybrid,
    widths="widths",
    group_rows="group_rows",
    overheads="overheads",
    compress="compress",
    decompress="decompress",
)
_HORIZONTAL = Fields(
    Horizontal, row_bytes="row_bytes", ratio="ratio", header="header", markers="markers"
)
_ENCODING = Fields(Encoding, codec="codec", dictionary="dictionary", model=("model", _HYBRID))
_SHAPE = Fields(
    RowShape,
    widths="widths",
    encodings=("encodings", Items(_ENCODING, list)),
    avro=("avro", _HORIZONTAL),
    json_bytes="json_bytes",
    json_ratio="json_ratio",
)
STORED_STATISTICS = Fields(
    Statistics,
    rows="rows",
    first="first",
    last="last",
    keys="keys",
    shape=("shape", _SHAPE),
    streamed="streamed",
)
