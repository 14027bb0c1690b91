import random
from collections import Counter
from dataclasses import replace

import orjson
import pytest

from streamgom.config import parse_config
from streamgom.consumers.chunks import Segmenter
from streamgom.consumers.fetches import Chunk
from streamgom.consumers.group import group
from streamgom.consumers.horizon import Horizon
from streamgom.consumers.order import order
from streamgom.consumers.progress import Progress
from streamgom.formats.decoders import decoder_for
from streamgom.jobs import build_job
from streamgom.merge.merger import Merger
from streamgom.model.stamps import StampKind, stamp
from streamgom.shuffle import wire
from streamgom.shuffle.bodies import Window, unpack_bodies
from streamgom.shuffle.dead_letters import DeadLetter
from streamgom.shuffle.wire import BODY_BYTES
from tests.simulation import workloads
from tests.simulation.brokers import Batch
from tests.simulation.world import JSON_INPUT

CONFIG = parse_config({"input": JSON_INPUT})
SEGMENTER = Segmenter(CONFIG, build_job(CONFIG))


def chunk_of(partition, first, records):
    return Chunk(partition, *Batch(dict(enumerate(records, first)), first + len(records)).whole())


def process(progress, *records):
    return SEGMENTER.process([chunk_of(0, progress.offset, records)], {0: progress}, 1)


def event(key, second):
    return orjson.dumps({"user": key, "ts": second})


def test_a_header_that_is_no_stamp_rejects_only_its_record():
    hold = stamp(StampKind.HOLD, 0, 0, position=1)
    records = (event("A", 1), b"mine"), (b"", hold), (event("B", 2), None)
    outcome = process(Progress("0", 0), *records)
    assert (outcome.progress[0].account.events, outcome.progress[0].account.read) == (1, 2)
    [[dead_letter]] = outcome.dead_letters
    assert (dead_letter.offset, dead_letter.record, "header" in dead_letter.reason) == (
        0,
        event("A", 1),
        True,
    )


@pytest.mark.parametrize("character", ["\x01", "\U0001f600"])
def test_progress_fits_in_a_commit_whatever_the_keys_and_comes_back_the_same(character):
    progress = Progress("0123abcd", 10**15)
    for chunk in range(100):
        keys = [character * 200 + str(n) for n in range(9)]
        records = [(event(key, 2e11 + chunk), None) for key in keys]
        progress = process(progress, *records).progress[0]
    assert len(progress.hot.counts) == 5 and len(progress.to_metadata().encode()) < 4096
    assert Progress.from_commit(progress.offset, progress.to_metadata()) == progress


def test_a_hot_flow_is_named_by_the_community_id_that_its_results_have():
    config = parse_config({"job": {"kind": "flows"}, "input": {"format": "pcap"}})
    job, packets = build_job(config), workloads.flows(random.Random(0), disorder=False).records
    piece = Batch({n: (packet, None) for n, packet in enumerate(packets)}, len(packets)).whole()
    outcome = Segmenter(config, job).process([Chunk(0, *piece)], {0: Progress("0", 0)}, 1)

    merger, events = Merger(job), Counter()
    merger.add(order(group(decoder_for(None, config.input, ()).decode(piece.records, 0).events)))
    for row in merger.close("end").to_pylist():
        events[row["community_id"]] += row["events"]
    hot = dict(outcome.progress[0].hot.counts)
    assert len(hot) == 5 and hot.items() <= events.items()


KINDS = {
    "event": lambda dice: event(dice.choice("ABC"), dice.choice([1000, 1001, 1002, 5, 10**9])),
    "broken": lambda dice: b"{broken",
    "filtered": lambda dice: b'{"user": "A", "ts": 1000, "app": "other"}',
    "blank": lambda dice: b"",
    "batch": lambda dice: b'{"records":[%b,%b]}' % (event("A", 1000), KINDS["filtered"](dice)),
}


@pytest.mark.parametrize("seed", range(40))
def test_partitions_that_are_taken_together_fare_as_they_do_alone(seed):
    dice = random.Random(seed)
    config = parse_config(
        {"input": JSON_INPUT | {"where": ["app != other"]}, "repair": {"within": "1d"}}
    )
    kinds = ["event"] * 6 + dice.sample(sorted(KINDS), dice.randint(0, 3))
    chunks, before = [], {}
    for n in (4, 0, 2):
        records = [(KINDS[dice.choice(kinds)](dice), None) for _ in range(dice.choice([0, 3, 40]))]
        chunks.append(chunk_of(n, 7 * n, records))
        before[n] = Progress("0", 7 * n, horizon=Horizon(2 * 10**9, dice.choice([0, 99, 99])))

    def outcome(*groups):
        done = [Segmenter(config, build_job(config)).process(each, before, 5) for each in groups]
        segments = [wire.decode(record, "") for each in done for _, record in each.shuffle]
        events = [
            (late, row["key"], *(event[name] for name in ("time", "source", "position")))
            for segment in segments
            for late, body in enumerate(segment.bodies())
            if len(body)
            for row in unpack_bodies([Window(body)])[0][0].to_arrow().to_pylist()
            for event in row["events"]
        ]
        return (
            {
                n: replace(progress, ahead=(), hot=progress.hot.shares())
                for each in done
                for n, progress in each.progress.items()
            },
            {n for each in done for n in each.beyond},
            {letter for each in done for letters in each.dead_letters for letter in letters},
            {each for segment in segments for each in segment.ranges},
            sorted(events),
        )

    assert outcome(chunks) == outcome(*([chunk] for chunk in chunks))


def test_each_reducer_gets_one_record_for_all_partitions():
    chunks = [chunk_of(n, 0, [(event(f"visitor-{n}", 1), None)]) for n in range(200)]
    done = SEGMENTER.process(chunks, dict.fromkeys(range(200), Progress("0", 0)), 200)
    assert [reducer for reducer, _ in done.shuffle] == [*range(8)]


@pytest.mark.parametrize("byte", [b"\x00", b"\xff"])
def test_the_letter_of_a_huge_record_fits_in_a_message_and_says_that_it_was_cut(byte):
    dead_letter = DeadLetter("rejected", "no time", 0, 0, byte * 2_000_000).to_json("input")
    assert len(dead_letter) < BODY_BYTES and orjson.loads(dead_letter)["truncated"]
