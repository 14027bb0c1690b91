"""The page for flows: who talks, on which ports, and how connections end."""

import pyarrow as pa
import pyarrow.compute as pc

from streamgom.report import wording
from streamgom.report.charts import timeline_chart
from streamgom.report.overview import Figure, Overview, Panel, top_list
from streamgom.report.tallies import Ranking, total

STATES = {
    "S0": "no reply",
    "S1": "open, not closed",
    "S2": "closed by the originator only",
    "S3": "closed by the responder only",
    "SF": "opened and closed",
    "REJ": "refused",
    "RSTO": "reset by the originator",
    "RSTR": "reset by the responder",
    "RSTOS0": "reset by the originator, with no reply",
    "RSTRH": "reset by the responder, with no SYN seen",
    "SH": "SYN then FIN, with no reply",
    "SHR": "SYN-ACK then FIN, with no SYN seen",
    "OTH": "seen midstream",
    "UDP S0": "no reply",
    "UDP SF": "answered",
    "UDP SHR": "only the reply was seen",
    "ICMP OTH": "any message",
}


class FlowsOverview(Overview):
    columns = (
        *("start", "end", "orig_h", "resp_h", "resp_p", "conn_state"),
        *("orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes"),
    )
    extras = ("proto",)
    settings = ("timeout",)

    def __init__(self, schema: pa.Schema) -> None:
        super().__init__(schema)
        self.packets = 0
        self.talkers, self.pairs, self.callers = Ranking(), Ranking(), Ranking()
        self.ports, self.states = Ranking(), Ranking()

    def add(self, rows: pa.RecordBatch) -> None:
        super().add(rows)
        originators, responders = rows.column("orig_h"), rows.column("resp_h")
        sent, answered = rows.column("orig_ip_bytes"), rows.column("resp_ip_bytes")
        self.packets += total(rows.column("orig_pkts")) + total(rows.column("resp_pkts"))
        self.talkers.add([originators], sent)
        self.talkers.add([responders], answered)
        self.pairs.add([originators, responders], pc.add(sent, answered))
        self.callers.add([originators])
        ports, states = rows.column("resp_p"), rows.column("conn_state").cast(pa.string())
        if "proto" in rows.schema.names:
            protocols = rows.column("proto").cast(pa.string())
            ports = pc.binary_join_element_wise(ports.cast(pa.string()), protocols, "/")
            ports = pc.if_else(pc.equal(protocols, "icmp"), protocols, ports)
            named = pc.binary_join_element_wise(pc.utf8_upper(protocols), states, " ")
            states = pc.if_else(pc.equal(protocols, "tcp"), states, named)
        self.ports.add([ports])
        coded = states.dictionary_encode()
        told = [f"{state}: {STATES[state]}" for state in coded.dictionary.to_pylist()]
        self.states.add([pa.array(told, pa.string()).take(coded.indices)])

    def figures(self) -> list[Figure]:
        return [
            Figure("Flows", f"{self.count:,}"),
            Figure("Packets", f"{self.packets:,}"),
            Figure("Traffic", wording.size(self.talkers.total)),
            self.mean_duration(),
        ]

    def panels(self) -> list[Panel]:
        return [
            timeline_chart("Flows over time", self.timeline),
            top_list("Top talkers", self.talkers, "IP bytes sent.", wording.size),
            top_list("Conversations", self.pairs, "IP bytes, both ways.", wording.size),
            top_list("Ports", self.ports, "Flows, by the responder's port."),
            top_list("States", self.states, "Flows, by how they ended."),
            top_list("Originators", self.callers, "Flows opened."),
            self.durations_chart(),
        ]
