import random

import pytest

from tests.captures import (
    CLIENT,
    SECOND,
    SERVER,
    between,
    client,
    exchange,
    packet_events,
    server,
    traffic,
)
from tests.jobs.driving import (
    at_once,
    from_stored_state,
    in_pieces,
    job_of,
    merger_with,
    without_ids,
)
from tests.jobs.plain_flows import plain_flows
from tests.reference import rows_of

HANDSHAKE = [client(0, "S", 1000), server(0.1, "SA", 5000, 1001), client(0.2, "A", 1001, 5001)]


def flows(packets, *columns, by_vlan=False, **settings):
    """Some columns of the flows, which must be the same with a cut after every packet."""
    job, events = job_of(kind="flows", **settings), packet_events(packets, by_vlan=by_vlan)
    rows = at_once(job, events)
    assert in_pieces(job, events, min(len(events), 12)) == rows
    assert len({row["id"] for row in rows}) == len(rows)
    return [tuple(row[name] for name in columns) for row in rows]


def test_f1_data_after_a_half_close_and_the_last_ack_belong_to_the_flow():
    closing = [
        client(1, "FA", 1001, 5001),
        server(2, "A", 5001, 1002),
        server(3, "A", 5001, 1002, 100),
        server(4, "FA", 5101, 1002),
        client(5, "A", 1002, 5102),
    ]
    columns = "events", "resp_bytes", "conn_state", "history", "duration", "end", "closed_by"
    assert flows(HANDSHAKE + closing, *columns) == [
        (8, 100, "SF", "ShAFadf", 4.0, 5 * SECOND, "close")
    ]


def test_f2_retries_of_an_unanswered_syn_are_one_flow():
    retries = [client(time, "S", 1000) for time in (0, 1, 3, 7, 15)]
    assert flows(retries, "events", "conn_state", "history") == [(5, "S0", "S")]


def test_f3_a_delayed_syn_joins_its_flow_and_another_syn_begins_a_new_one():
    packets = [
        server(0, "SA", 5000, 1001),
        client(1, "A", 1001, 5001, 10),
        client(2, "FA", 1011, 5001),
        server(3, "FA", 5001, 1012),
    ]
    assert flows([*packets, client(4, "S", 1000)], "events", "conn_state") == [(5, "SF")]
    first, second = flows([*packets, client(4, "S", 900_000)], "events", "community_id")
    assert (first[0], second[0], first[1]) == (4, 1, second[1])


@pytest.mark.parametrize("before", [[], HANDSHAKE])
def test_f4_repeated_fins_and_resets_are_one_flow(before):
    fins = [client(time, "FA", 1001, 5001) for time in (10, 11, 13, 17, 25)]
    resets = [server(26, "R", 5001), server(26.1, "R", 5001)]
    assert flows(before + fins + resets, "events", "conn_state") == [(len(before) + 7, "RSTR")]


def test_f4_a_segment_sent_twice_counts_two_packets_and_its_bytes_once():
    twice = [client(time, "A", 1001, 5001, 100) for time in (1, 2)]
    assert flows(HANDSHAKE + twice, "orig_pkts", "orig_bytes", "history") == [(4, 100, "ShADT")]


@pytest.mark.parametrize("opening", [HANDSHAKE, HANDSHAKE[1:]], ids=["syn", "syn_ack"])
def test_f5_every_part_of_a_long_connection_has_the_same_originator(opening):
    packets = [*opening, server(30, "A", 5001, 1001, 10), server(61, "A", 5011, 1001, 7)]
    columns = "orig_h", "orig_p", "resp_bytes", "conn_state", "closed_by"
    assert flows(packets, *columns, max_duration="60s") == [
        (*CLIENT, 10, "S1", "max_duration"),
        (*CLIENT, 7, "S1", "timeout"),
    ]


def test_f6_vlans_are_kept_apart_only_when_asked():
    packets = [client(0, "S", 1000, vlans=(100, 7)), client(0, "S", 1000, vlans=(200, 7))]
    columns = "vlan", "inner_vlan", "events"
    assert sorted(flows(packets, *columns, by_vlan=True)) == [(100, 7, 1), (200, 7, 1)]
    assert flows(packets, *columns) == [(None, None, 2)]


@pytest.mark.parametrize(
    ("conn_state", "history", "packets"),
    [
        ("REJ", "Sr", [client(0, "S", 1000), server(1, "RA", 0, 1001)]),
        ("S1", "ShA", HANDSHAKE),
        ("S2", "ShAF", [*HANDSHAKE, client(1, "FA", 1001, 5001)]),
        ("S3", "ShAf", [*HANDSHAKE, server(1, "FA", 5001, 1001)]),
        ("RSTO", "ShAR", [*HANDSHAKE, client(1, "R", 1001)]),
        ("RSTOS0", "SR", [client(0, "S", 1000), client(1, "R", 1001)]),
        ("RSTRH", "^hr", [server(0, "SA", 5000, 1001), server(1, "R", 5001)]),
        ("SH", "SF", [client(0, "S", 1000), client(1, "F", 1001)]),
        ("SHR", "^hf", [server(0, "SA", 5000, 1001), server(1, "F", 5001)]),
        ("S1", "^hS", [server(0, "SA", 5000, 1001), client(1, "S", 1000)]),
        ("S1", "Ss", [client(0, "S", 1000), server(0, "S", 5000)]),
        ("S1", "ShAg", [*HANDSHAKE, client(1, "A", 1001, 5101)]),
        ("S1", "ShAW", [*HANDSHAKE, client(1, "A", 1001, 5001, window=0)]),
        ("SH", "Q", [client(0, "SF", 1000)]),
        ("OTH", "I", [client(0, "FR", 1000)]),
        ("OTH", "", [client(0, "", 1000)]),
    ],
)
def test_states_and_histories(conn_state, history, packets):
    assert flows(packets, "conn_state", "history") == [(conn_state, history)]


def test_a_refused_syn_whose_retry_is_accepted_is_one_good_connection():
    packets = [client(0, "S", 1000), server(0.1, "RA", 0, 1001), *exchange(1)]
    columns = "conn_state", "history", "orig_bytes", "resp_bytes"
    assert flows(packets, *columns) == [("SF", "SrhADdFf", 100, 200)]


def test_bytes_are_counted_through_several_wraps_of_the_sequence_numbers():
    acks = [client(step, "A", 1001, 5001 + step * 2**30) for step in range(1, 11)]
    assert flows(HANDSHAKE + acks, "resp_bytes", "history") == [(10 * 2**30, "ShAgg")]


def test_a_side_that_is_never_seen_has_no_bytes():
    packets = [client(0, "S", 1000), client(1, "A", 1001, 5001), client(2, "FA", 1001, 5051)]
    assert flows(packets, "conn_state", "resp_bytes") == [("SH", 0)]


def test_more_holes_than_are_tracked_report_no_gap_once_they_are_filled():
    slots = [*range(1, 20, 2), *range(0, 20, 2)]
    data = [client(1 + n / 100, "A", 1001 + 10 * slot, 5001, 10) for n, slot in enumerate(slots)]
    packets = [*HANDSHAKE, *data, server(2, "A", 5001, 1201)]
    assert flows(packets, "orig_bytes", "history") == [(200, "ShADTTa")]


def test_a_history_that_is_full_ends_in_x():
    resets = [client(number / 100, "R", 1000 + number) for number in range(100)]
    assert flows(resets, "history", "events") == [("R" * 63 + "X", 100)]


@pytest.mark.parametrize(
    ("packets", "port", "wait"),
    [
        (exchange(), 7000, 5),
        (exchange()[:-1], 7000, 300),
        (HANDSHAKE, 80, 300),
        (HANDSHAKE, 22, 3600),
    ],
    ids=["closed", "last_fin_unanswered", "open", "interactive"],
)
def test_a_silence_of_exactly_the_time_out_stays_in_the_flow(packets, port, wait):
    def count(silence):
        stray = client(packets[-1].time / SECOND + silence, "A", 1001, 5001)
        return len(flows(between([*packets, stray], CLIENT, (SERVER[0], port))))

    assert (count(wait), count(wait + 1e-6)) == (1, 2)


def test_connections_that_begin_in_one_microsecond_have_their_own_ids():
    assert flows([client(0, "S", seq) for seq in (1, 2, 3)], "events") == [(1,)] * 3


def test_the_open_flow_has_the_id_of_the_finished_one_and_no_state_is_left():
    merger = merger_with(job_of(kind="flows"), packet_events(HANDSHAKE))
    assert not len(merger.advance(SECOND))
    (unfinished,) = rows_of([merger.open_results()], ids=True)
    (finished,) = rows_of([merger.advance(301 * SECOND)], ids=True)
    assert unfinished == finished | {"closed_by": "open"}
    assert merger.open_keys == 0


def unruly_packets(seed):
    """Any flags in any order, with numbers near a wrap, so that every rule is met."""
    chance, packets = random.Random(seed), []
    mix = ["S", "SA", "FA", "F", "R", "RA", "SF", "FR", "", *["A"] * 14]
    for number in range(400):
        bases = {client: 2**32 - 25, server: chance.getrandbits(32)}
        time, own = 0, []
        opening = [(client, "S"), (server, "SA")][chance.choice([0, 0, 1, 2]) :]
        for step in range(chance.randint(1, 16)):
            side, flags = chance.choice([client, server]), chance.choice(mix)
            side, flags = opening[step] if step < len(opening) else (side, flags)
            other = server if side is client else client
            time += chance.choice([0, 1, 1, 1, 1, 1, 1, 2, 2, 5, 6, 301])
            seq = chance.choice([0, 0, 0, 10]) if "S" in flags else 1 + 10 * chance.randrange(6)
            ack = 1 if "S" in flags else 1 + 10 * chance.randrange(7) + chance.randrange(2)
            sizes = {"payload": chance.choice([0, 0, 10]), "window": chance.randrange(8)}
            own.append(side(time, flags, bases[side] + seq, bases[other] + ack, **sizes))
        hosts = [f"10.{n}.{number // 200}.{number % 200}" for n in chance.choices([0, 99], k=2)]
        if chance.random() < 0.3:
            hosts = [f"2001:db8:{n}::{number + 1:x}" for n in chance.choices([1, 2], k=2)]
        ports = chance.sample([22, 80, 443, 7000, 50000], 2)
        packets += between(own, *zip(hosts, ports, strict=True))
    return packets


@pytest.mark.parametrize("max_duration", [None, 4])
@pytest.mark.parametrize("packets", [traffic(300), unruly_packets(1)], ids=["usual", "unruly"])
def test_the_kernel_agrees_with_the_plain_reference_whole_and_in_pieces(packets, max_duration):
    job, events = job_of(kind="flows", max_duration=max_duration), packet_events(packets)
    rows = at_once(job, events)

    def in_order(rows):
        return sorted(rows, key=lambda row: str(sorted(row.items())))

    assert in_order(without_ids(rows)) == in_order(plain_flows(packets, max_duration))
    assert in_pieces(job, events, 25) == rows


def test_the_state_that_version_1_stored_is_carried_on():
    """The sample was taken after the first four packets."""
    job, events = job_of(kind="flows"), packet_events(exchange())
    assert from_stored_state(job, "flows-state-v1", 4000, events[4:]) == at_once(job, events)
