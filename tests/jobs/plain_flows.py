"""Flows the plain way: branches in place of tables, and a set of every byte seen."""

import base64
import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from ipaddress import ip_address

from streamgom.jobs.flows.states import INTERACTIVE_PORTS, SERVER_PORTS
from tests.captures import SECOND

QUIET, DONE = ("inactive", "partial"), ("closed", "reset")


def community_id(one, other):
    low, high = sorted((ip_address(host).packed, port.to_bytes(2)) for host, port in (one, other))
    digest = hashlib.sha1(b"\0\0" + low[0] + high[0] + b"\6\0" + low[1] + high[1]).digest()
    return "1:" + base64.b64encode(digest).decode()


def kind_of(packet):
    kind = next((flag for flag in "RFS" if flag in packet.flags), "")
    return "H" if kind == "S" and "A" in packet.flags else kind


@dataclass
class Side:
    end: tuple
    state: str = "inactive"
    before: str = "inactive"
    initial: int | None = None
    sent: int = 1
    acked: int = 0
    fin: bool = False
    seen: set = field(default_factory=set)
    reported: int = 0

    @property
    def size(self):
        return max(max(self.sent, self.acked) - 1 - self.fin, 0)

    @property
    def healthy(self):
        return "established" in (self.state, self.before if self.state == "closed" else None)

    def become(self, state):
        self.before, self.state = self.state, state

    def number_from(self, initial):
        self.initial, self.sent, self.acked, self.seen = initial, 1, 0, set()

    def relative(self, number):
        reached = max(self.sent, self.acked)
        return reached + (number - self.initial - reached + 2**31) % 2**32 - 2**31


class Flow:
    def __init__(self, packet):
        source, target = packet.source[1], packet.target[1]
        from_server = source in SERVER_PORTS and (target not in SERVER_PORTS or source < target)
        swap = kind_of(packet) == "H" or (kind_of(packet) != "S" and from_server)
        ends = (packet.target, packet.source) if swap else (packet.source, packet.target)
        self.orig, self.resp = map(Side, ends)
        self.established = False
        self.begin_row(packet.time, "^" * swap)

    def begin_row(self, time, history=""):
        self.start = self.end = self.active_until = time
        self.history, self.counts, self.numbers = history, Counter(), {}
        for side in (self.orig, self.resp):
            side.reported = max(side.reported, side.size)

    @property
    def states(self):
        return self.orig.state, self.resp.state

    @property
    def over(self):
        return "reset" in self.states or self.states == ("closed", "closed")

    def wait(self):
        acknowledged = all(side.acked >= side.sent for side in (self.orig, self.resp))
        if "reset" in self.states or (self.over and acknowledged):
            return 5 * SECOND
        interactive = self.established and self.resp.end[1] in INTERACTIVE_PORTS
        return (3600 if interactive and not self.over else 300) * SECOND

    def sides(self, packet):
        return (self.orig, self.resp) if packet.source == self.orig.end else (self.resp, self.orig)

    def is_reused_by(self, packet):
        side, kind = self.sides(packet)[0], kind_of(packet)
        if kind == "H" and side is self.orig and side.state == "inactive":
            return True
        if kind not in ("S", "H") or side.initial == packet.seq % 2**32:
            return False
        if kind == "S":
            return not (side is self.resp and self.states == ("syn_sent", "inactive"))
        return self.orig.state == "inactive" or (self.over and self.orig.state != "syn_sent")

    def note(self, side, letter):
        self.history += letter if side is self.orig else letter.lower()

    def note_scaled(self, side, letter):
        self.counts[side.end, letter] += 1
        if re.fullmatch("10*", str(self.counts[side.end, letter])):
            self.note(side, letter)

    def take(self, packet):
        side, peer = self.sides(packet)
        kind = kind_of(packet)
        self.end = packet.time
        if not (side.state in DONE and peer.state in DONE):
            self.active_until = packet.time
        self.counts[side.end, "packets"] += 1
        self.counts[side.end, "ip"] += packet.ip_length
        self.note_class(side, packet, kind)
        if packet.window == 0 and kind != "R" and side.state != "reset" and peer.state != "closed":
            self.note_scaled(side, "W")
        self.follow_sequence(side, packet, kind)
        self.move(side, peer, packet, kind)
        self.established |= self.states == ("established", "established")
        if "A" in packet.flags and kind != "R":
            self.follow_ack(peer, side, packet.ack % 2**32)

    def note_class(self, side, packet, kind):
        flags, number = set(packet.flags), None
        if flags >= {"F", "R"}:
            letter = "I"
        elif "S" in flags and kind in ("F", "R"):
            letter = "Q"
        elif kind:
            letter, number = kind, (packet.seq + packet.payload * (kind == "F")) % 2**32
        else:
            letter = "D" if packet.payload else "A" if "A" in flags else ""
        slot = side.end, letter.replace("H", "S")
        if self.numbers.get(slot, "none") != number:
            self.numbers[slot] = number
            self.note(side, letter)

    def follow_sequence(self, side, packet, kind):
        syn, seq = "S" in packet.flags, packet.seq % 2**32
        if side.state == "inactive":
            side.number_from((seq - (not syn)) % 2**32)
        elif kind == "H" and seq != side.initial and not side.size:
            side.number_from(seq)
        payload = 0 if kind == "R" else packet.payload
        start = side.relative(seq)
        stop = start + syn + payload + (kind == "F")
        side.fin |= kind == "F"
        if side.state == "reset" or ((syn or kind == "R") and abs(stop - side.sent) > 2**20):
            return
        if payload and stop <= side.sent:
            self.note_scaled(side, "T")
        side.sent = max(side.sent, stop)
        side.seen.update(range(start, stop))

    def follow_ack(self, side, acker, number):
        if side.state == "inactive":
            side.number_from((number - 1) % 2**32)
        acked = side.relative(number)
        first, side.acked = max(side.acked, 1), max(side.acked, acked)
        for hole in {first, *(byte + 1 for byte in side.seen)} - side.seen:
            if first <= hole < acked and side.healthy and acker.healthy:
                self.note_scaled(side, "G")

    def move(self, side, peer, packet, kind):
        if kind == "R":
            if side.state != "reset" and self.states != ("closed", "closed"):
                side.become("reset")
        elif kind == "F":
            if side.state in ("established", "partial") and peer.state == "reset":
                peer.become("closed") if peer.before == "closed" else None
            if side.state not in DONE:
                side.become("closed")
        elif kind and side is self.resp:
            accepted_retry = kind == "H" and self.states == ("syn_sent", "reset")
            if side.state == "inactive" or (accepted_retry and side.before != "closed"):
                side.become("established")
                if peer.state == "syn_sent":
                    peer.become("established")
        elif kind == "S":
            if side.state == "inactive" or self.states == ("partial", "inactive"):
                side.become("established" if peer.state == "established" else "syn_sent")
        elif not kind and side.state == "inactive":
            if "A" in packet.flags and peer.state == "established":
                side.become("established")
            elif packet.payload or peer.state != "syn_sent":
                side.become("partial")

    def conn_state(self):
        orig, resp = self.states
        if resp == "reset":
            if orig == "syn_sent" or (orig == "reset" and self.orig.size == self.resp.size == 0):
                return "REJ"
            return "RSTRH" if orig in QUIET else "RSTR"
        if orig == "reset":
            if resp not in QUIET:
                return "RSTO"
            return "RSTOS0" if re.match(r"\^?S[^HAFGIQ]*R", self.history) else "OTH"
        if orig == "closed":
            return "SF" if resp == "closed" else "SH" if resp in QUIET else "S2"
        if resp == "closed":
            return "SHR" if orig in QUIET else "S3"
        known = {("syn_sent", "inactive"): "S0", ("established", "established"): "S1"}
        return known.get(self.states, "OTH")

    def row(self, reason):
        name = community_id(self.orig.end, self.resp.end)
        row = {"key": name, "community_id": name, "start": self.start, "end": self.end}
        for role, side in (("orig", self.orig), ("resp", self.resp)):
            row[f"{role}_h"], row[f"{role}_p"] = side.end
            row[f"{role}_pkts"] = self.counts[side.end, "packets"]
            row[f"{role}_ip_bytes"] = self.counts[side.end, "ip"]
            row[f"{role}_bytes"] = max(side.size - side.reported, 0)
        return row | {
            "conn_state": self.conn_state(),
            "history": self.history,
            "events": row["orig_pkts"] + row["resp_pkts"],
            "duration": (self.active_until - self.start) / SECOND,
            "closed_by": "close" if self.over and reason != "max_duration" else reason,
            "vlan": None,
            "inner_vlan": None,
        }


def plain_flows(packets, max_duration=None):
    by_key, rows = defaultdict(list), []
    for packet in sorted(packets, key=lambda packet: packet.time):
        by_key[frozenset((packet.source, packet.target))].append(packet)
    for first, *rest in by_key.values():
        flow = Flow(first)
        flow.take(first)
        for packet in rest:
            expired = packet.time > flow.end + flow.wait()
            if expired or flow.is_reused_by(packet):
                rows.append(flow.row("timeout" if expired else "reuse"))
                flow = Flow(packet)
            elif max_duration is not None and packet.time - flow.start > max_duration * SECOND:
                rows.append(flow.row("max_duration"))
                flow.begin_row(packet.time)
            flow.take(packet)
        rows.append(flow.row("timeout"))
    return rows
