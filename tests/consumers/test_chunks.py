import random
from collections import Counter

import orjson
import pytest

from streamgom.config import parse_config
from streamgom.consumers.chunks import Chunk, Segmenter
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.consumers.progress import Progress
from streamgom.formats.decoders import decoder_for
from streamgom.jobs import build_job
from streamgom.merge.merger import Merger
from streamgom.model.stamps import Kind, stamp
from streamgom.shuffle.dead_letters import DeadLetter
from streamgom.shuffle.wire import BODY_BYTES
from tests.simulation import workloads
from tests.simulation.brokers import Batch
from tests.simulation.world import JSON_INPUT

CONFIG = parse_config({"input": JSON_INPUT})
SEGMENTER = Segmenter(CONFIG, build_job(CONFIG.job))


def process(progress, *records):
    batch = Batch(dict(enumerate(records, progress.offset)), progress.offset + len(records))
    return SEGMENTER.process(progress, Chunk(0, 1, *batch.whole()))


def event(key, second):
    return orjson.dumps({"user": key, "ts": second})


def test_a_header_that_is_no_stamp_rejects_only_its_record():
    hold = stamp(Kind.HOLD, 0, 0, position=1)
    records = (event("A", 1), b"mine"), (b"", hold), (event("B", 2), None)
    outcome = process(Progress("0", 0), *records)
    assert (outcome.progress.account.events, outcome.progress.account.read) == (1, 2)
    [dead_letter] = outcome.dead_letters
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
        progress = process(progress, *((event(key, 2e11 + chunk), None) for key in keys)).progress
    assert len(progress.hot.counts) == 5 and len(progress.to_metadata().encode()) < 4096
    assert Progress.from_commit(progress.offset, progress.to_metadata()) == progress


def test_a_hot_flow_is_named_by_the_community_id_that_its_results_have():
    config = parse_config({"job": {"kind": "flows"}, "input": {"format": "pcap"}})
    job, packets = build_job(config.job), workloads.flows(random.Random(0), disorder=False).records
    piece = Batch({n: (packet, None) for n, packet in enumerate(packets)}, len(packets)).whole()
    outcome = Segmenter(config, job).process(Progress("0", 0), Chunk(0, 1, *piece))

    merger, events = Merger(job), Counter()
    merger.add(order(group(decoder_for(None, config.input, ()).decode(piece.records, 0).events)))
    for row in merger.close("end").to_pylist():
        events[row["community_id"]] += row["events"]
    hot = dict(outcome.progress.hot.counts)
    assert len(hot) == 5 and hot.items() <= events.items()


@pytest.mark.parametrize("byte", [b"\x00", b"\xff"])
def test_the_letter_of_a_huge_record_fits_in_a_message_and_says_that_it_was_cut(byte):
    dead_letter = DeadLetter("rejected", "no time", 0, 0, byte * 2_000_000).to_json("input")
    assert len(dead_letter) < BODY_BYTES and orjson.loads(dead_letter)["truncated"]
