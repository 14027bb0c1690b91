"""The flows job: the kernel follows the packets, and this turns its rows into results."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from streamgom.config.base import micros
from streamgom.config.flows import PROTOCOLS, FlowSettings
from streamgom.formats.packets.decoder import SEGMENT
from streamgom.formats.packets.packet import Tunnel
from streamgom.formats.packets.selection import PacketSelection, Segments
from streamgom.jobs.flows import states
from streamgom.jobs.flows._track import CONNECTION_SIZE, Tracker, pack_texts
from streamgom.model.arrays import as_arrow, as_numpy, strings, valid_mask
from streamgom.model.events import NEVER, TIME, Int64s
from streamgom.model.job import FORGET, RESULT_COLUMNS, TIMESTAMP, Cause, Job, Step
from streamgom.model.lists import Lists

REASONS = ("close", "timeout", "reuse", "max_duration", "idle", "open")
REASON_FOR: dict[Cause, str] = {
    "timeout": "timeout",
    "end": "timeout",
    "idle": "idle",
    "open": "open",
}

_COUNTS = [f"{side}_{of}" for of in ("pkts", "bytes", "ip_bytes") for side in ("orig", "resp")]
_ROW = np.dtype(
    [
        *((name, "i8") for name in ("owner", "ordinal", "start", "end", "active_until", *_COUNTS)),
        *((name, "i4") for name in ("orig_p", "resp_p", "vlan", "inner_vlan")),
        *((name, "u1") for name in ("orig_state", "resp_state", "no_bytes", "aborted")),
        ("reason", "i4"),
        *(("tunnel_id", "u4"), ("tunnel", "u2"), ("protocol", "u2")),
        ("history", "S64"),
        ("community_id", "S32"),
        ("orig_h", "S48"),
        ("resp_h", "S48"),
    ]
)
_HOST, _PORT = {"lookup": "host"}, {"lookup": "port"}
_COLUMNS = (
    *RESULT_COLUMNS,
    pa.field("orig_h", pa.string(), metadata=_HOST),
    pa.field("orig_p", pa.int32(), metadata=_PORT),
    pa.field("resp_h", pa.string(), metadata=_HOST),
    pa.field("resp_p", pa.int32(), metadata=_PORT),
    ("conn_state", pa.string()),
    ("history", pa.string()),
    ("events", pa.int64()),
    ("duration", pa.float64()),
    *((name, pa.int64()) for name in _COUNTS),
    ("community_id", pa.string()),
    ("closed_by", pa.string()),
    ("vlan", pa.int32()),
    ("inner_vlan", pa.int32()),
)
_NAMING = ("key", "vlan", "inner_vlan", "tunnel")
_TCP, _UDP = 6, 17


class Flows(Job):
    name = "flows"
    state_schema = pa.schema([("connection", pa.binary(CONNECTION_SIZE))])

    def __init__(self, settings: FlowSettings) -> None:
        given = settings.model_dump(mode="json", exclude_defaults=True)
        self.identity = given | settings.model_dump(mode="json", include={"timeout", "close_wait"})
        self.idle_timeout = micros(settings.timeout)
        selection = PacketSelection(
            False, settings.by_tunnel, settings.protocols, settings.tunnel_depth
        )
        self.fields = (Segments(SEGMENT.name, SEGMENT.type, "", selection=selection),)
        optional = ["proto"] * (settings.protocols != ("tcp",)) + ["tunnel"] * settings.by_tunnel
        self.schema = pa.schema([*_COLUMNS, *((name, pa.string()) for name in optional)])
        self._limits = (
            micros(settings.timeout),
            micros(settings.interactive_timeout),
            micros(settings.close_wait),
            micros(settings.datagram_timeout),
            NEVER if settings.max_duration is None else micros(settings.max_duration),
        )
        self._tables = states.transition_table(), states.port_table()
        self._conn_states = states.conn_state_table()

    @property
    def longest_pause(self) -> int:
        return max(self._limits[:-1])

    def result_keys(self, keys: pa.Array) -> pa.RecordBatch:
        blank = pa.py_buffer(bytes(len(keys) * CONNECTION_SIZE))
        column = pa.Array.from_buffers(self.state_schema[0].type, len(keys), [None, blank])
        results = self.close(
            keys, pa.record_batch([column], schema=self.state_schema), "open"
        ).results
        return results.select([name for name in _NAMING if name in self.schema.names])

    def advance(self, lists: Lists, state: pa.RecordBatch) -> Step:
        stored = state.column("connection")
        is_open, deadlines = valid_mask(stored), np.empty(len(lists), np.int64)
        changed = pa.allocate_buffer(len(lists) * CONNECTION_SIZE)
        connections = np.frombuffer(changed, np.uint8)
        connections[:] = _bytes_of(stored)

        tracker = Tracker(lists.keys, *self._tables, self._limits)
        tracker.advance(
            np.ascontiguousarray(lists.offsets),
            np.ascontiguousarray(lists.indices),
            as_numpy(lists.rows.column(TIME)),
            _bytes_of(lists.rows.column(SEGMENT.name)),
            connections,
            is_open,
            deadlines,
        )
        column = pa.Array.from_buffers(stored.type, len(lists), [None, changed])
        return self._step(tracker, pa.record_batch([column], schema=self.state_schema), deadlines)

    def close(self, keys: pa.Array, state: pa.RecordBatch, cause: Cause) -> Step:
        tracker = Tracker(keys, *self._tables, self._limits)
        tracker.close(_bytes_of(state.column("connection")), REASONS.index(REASON_FOR[cause]))
        return self._step(tracker, state, np.full(len(keys), FORGET))

    def _step(self, tracker: Tracker, state: pa.RecordBatch, deadlines: Int64s) -> Step:
        rows = np.frombuffer(tracker.finished(), _ROW)
        conn_states = self._conn_states[
            rows["orig_state"], rows["resp_state"], rows["no_bytes"], rows["aborted"]
        ]
        own = self._optional_columns(rows)
        if "proto" in own:
            sent = [np.minimum(rows[f"{side}_state"], 1) for side in ("orig", "resp")]
            of_udp = states.udp_state_table()[sent[0], sent[1]]
            # The state of ICMP is that of UDP where nobody has sent.
            of_others = np.where(rows["protocol"] == _UDP, of_udp, states.udp_state_table()[0, 0])
            conn_states = np.where(rows["protocol"] == _TCP, conn_states, of_others)
        texts = ("community_id", "orig_h", "resp_h", "history")
        columns = {
            **own,
            **{name: _text_of(rows, name) for name in texts},
            **{name: as_arrow(rows[name]) for name in ("orig_p", "resp_p", *_COUNTS)},
            **{name: as_arrow(rows[name]).view(TIMESTAMP) for name in ("start", "end")},
            **{name: as_arrow(rows[name], rows[name] > 0) for name in ("vlan", "inner_vlan")},
            "conn_state": strings([r[-1] for r in states.CONN_STATES]).take(as_arrow(conn_states)),
            "closed_by": strings(REASONS).take(as_arrow(rows["reason"])),
            "events": as_arrow(rows["orig_pkts"] + rows["resp_pkts"]),
            "duration": as_arrow((rows["active_until"] - rows["start"]) / 1e6),
        }
        columns["key"] = columns["community_id"]
        schema = self.schema.remove(0)
        results = pa.record_batch([columns[name] for name in schema.names], schema=schema)
        return Step(results, rows["owner"].copy(), state, deadlines, rows["ordinal"].copy())

    def _optional_columns(self, rows: npt.NDArray[np.void]) -> dict[str, pa.Array]:
        columns = {}
        if "proto" in self.schema.names:
            which = np.select([rows["protocol"] == _TCP, rows["protocol"] == _UDP], [0, 1], 2)
            columns["proto"] = strings(PROTOCOLS).take(as_arrow(which))
        if "tunnel" in self.schema.names:
            tunnels = rows["tunnel"].astype(np.int64) << 32 | rows["tunnel_id"]
            distinct, places = np.unique(tunnels, return_inverse=True)
            names = [_tunnel_name(Tunnel(n >> 32), n & 0xFFFFFFFF) for n in distinct.tolist()]
            columns["tunnel"] = strings(names).take(as_arrow(places, tunnels > 0))
        return columns


def _tunnel_name(kind: Tunnel, number: int) -> str:
    return f"{kind.name.lower()}:{number:{'08x' if kind == Tunnel.ENDPOINTS else 'd'}}"


def _bytes_of(array: pa.Array) -> npt.NDArray[np.uint8]:
    """The values of a fixed-size binary array, end to end."""
    width = array.type.byte_width
    data = array.buffers()[1] or b""
    return np.frombuffer(data, np.uint8, len(array) * width, array.offset * width)


def _text_of(rows: npt.NDArray[np.void], name: str) -> pa.Array:
    assert _ROW.fields is not None
    first, width = _ROW.fields[name][1], _ROW[name].itemsize
    offsets = pa.allocate_buffer(4 * len(rows) + 4)
    packed = pa.allocate_buffer(width * len(rows), resizable=True)
    packed.resize(pack_texts(rows, first, width, offsets, packed), shrink_to_fit=True)
    return pa.Array.from_buffers(pa.string(), len(rows), [None, offsets, packed])
