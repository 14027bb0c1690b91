"""JSON batches and split lines through Kafka, as a producer's records and from `replay`."""

import json

from tests.formats.samples import lines, requests
from tests.formats.test_batches import bodies, cri, otlp, split
from tests.pipeline.running import Pipeline
from tests.service.deployment import Deployment, event


def batch(*items):
    return b'{"records":[%s]}' % b",".join(items)


def test_each_item_of_a_batch_counts_once_through_a_crash(kafka, tmp_path, unique):
    late, nameless = event("b", -9000), b'{"time":1767225600}'
    first = [batch(*(event("a", n) for n in range(start, start + 50))) for start in (0, 50, 100)]
    second = [
        event("a", 150) + event("b", 151),
        batch(event("b", 152), late, nameless, nameless, event("b", 152)),
        batch(),
    ]
    with Deployment(tmp_path, unique, kafka.brokers, kafka={"partitions": 1}) as deployment:
        deployment.ship(first)
        worker = deployment.serve()
        deployment.until(lambda status: status.account["events"] == 150, "the first batches")
        deployment.kill(worker)
        deployment.ship(second)
        deployment.serve()
        account = deployment.finish().account
        deployment.until(lambda _: len(deployment.sessions()) == 2, "the sessions")

        assert [row[:2] for row in deployment.sessions()] == [("a", 151), ("b", 3)]
        assert (account["events"], account["late"], account["rejected"]) == (154, 1, 2)
        dead = {
            (each["offset"], each["item"], each["outcome"], each["record"].encode())
            for each in deployment.dead_letters()
        }
        assert dead == {(4, 2, "late", late), *((4, n, "rejected", nameless) for n in (3, 4))}


def test_replayed_batches_and_split_lines_give_the_embedded_sessions(
    kafka, spawn, tmp_path, unique
):
    """The batch is newest first, and spans hours: sent whole, most of it would be late."""
    text = lines(events=requests(90))
    batched, parts = tmp_path / "otlp.json", tmp_path / "0.log"
    batched.write_text(json.dumps(otlp(bodies(text[::2][::-1]))))
    parts.write_text("".join(f"{part}\n" for line in text[1::2] for part in split(cri, line, 50)))
    pipeline = Pipeline(tmp_path, unique, kafka)
    service = spawn("serve", pipeline.config)
    pipeline.replay(batched, parts)

    expected = pipeline.embedded(batched, parts)
    assert sum(expected["events"].to_pylist()) == len(text)
    pipeline.check_results(service, expected)
