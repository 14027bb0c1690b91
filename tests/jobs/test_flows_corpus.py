"""Real captures, against what tshark and Zeek say about them."""

import json
from decimal import Decimal

import streamgom
from tests.reference import rows_of

ENDS = ("orig_h", "orig_p", "resp_h", "resp_p")
ZEEK = ("conn_state", "history", "orig_pkts", "resp_pkts")
ZEEK += ("orig_bytes", "resp_bytes", "orig_ip_bytes", "resp_ip_bytes")
#: Zeek logs each retry of a refused SYN as a connection. Here, as in tshark, retries are one flow.
SPLIT_BY_ZEEK = {("zeek-pop3-pop3.pcap", 26242), ("zeek-pop3-pop3.pcap", 26245)}
#: tshark's start is the first packet in the file. Here the SYN comes later, with an earlier time.
EARLIER_STARTS = {"1333039452.497516000": "1333039452.497486"}


def start_of(flow):
    return int(Decimal(EARLIER_STARTS.get(flow["start"], flow["start"])) * 10**6)


def test_real_captures_give_the_connections_of_tshark_and_the_columns_of_zeek(corpus):
    folder, split, checked = corpus / "captures", set(), 0
    for case in json.loads((folder / "cases.json").read_text()):
        name, rows = case["file"], rows_of(streamgom.flows(folder / case["file"]))
        flows = sorted(case["flows"], key=lambda flow: (flow["community_id"], flow["start"]))
        assert [(row["key"], row["start"], row["events"]) for row in rows] == [
            (flow["community_id"], start_of(flow), flow["packets"]) for flow in flows
        ], name

        for row, flow in zip(rows, flows, strict=True):
            if flow["orig_basis"] != "first_packet":  # which leaves the direction unknown
                assert [row[end] for end in ENDS] == [flow[end] for end in ENDS], name
            if "zeek_rows" in flow:
                split.add((name, flow["orig_p"]))
                assert (row["conn_state"], row["history"]) == ("REJ", "Sr")
                for count in ZEEK[2:]:
                    assert row[count] == sum(part[count] for part in flow["zeek_rows"])
            zeek = flow.get("zeek_C", flow)  # with checksums ignored, where that matters
            known = {column: zeek[column] for column in ZEEK if zeek.get(column) is not None}
            assert {column: row[column] for column in known} == known, name
            checked += bool(known)
    assert split == SPLIT_BY_ZEEK
    assert checked > 20
