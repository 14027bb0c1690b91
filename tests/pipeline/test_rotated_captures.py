"""A connection, and one fragmented packet of it, that span rotated files."""

from tests.captures import ethernet, exchange, fragments, frames_of, pcap
from tests.pipeline.running import Pipeline


def test_a_flow_and_its_fragments_span_rotated_captures(kafka, spawn, tmp_path, unique):
    packets = exchange(1_767_225_600)
    pieces = [(packets[4].time, ethernet(piece)) for piece in fragments(packets[4], 80)]
    parts = [frames_of(packets[:4]) + pieces[:2], pieces[2:] + frames_of(packets[5:])]
    files = [tmp_path / "b.pcap", tmp_path / "a.pcap"]
    for file, frames in zip(files, parts, strict=True):
        file.write_bytes(pcap(frames))

    pipeline = Pipeline(tmp_path, unique, kafka, job={"kind": "flows"})
    service = spawn("serve", pipeline.config)
    pipeline.replay(*reversed(files))

    pipeline.check_results(service, pipeline.embedded(*files), "flows")
    (flow,) = pipeline.parquet_rows()
    assert (flow["history"], flow["events"], flow["resp_ip_bytes"]) == ("ShADdFf", 8, 320)
