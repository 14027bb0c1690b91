"""A capture to TCP flows, against NFStream and TShark."""

import hashlib
import re
import subprocess
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.capture import SNAP_LENGTH, write_capture
from benchmarks.data import read_into_page_cache
from benchmarks.harness import CACHE, STREAMGOM, Engine, Options, compare, say
from benchmarks.peers import install
from benchmarks.release import released
from tests.servers.programs import find_program

PACKETS = 5_000_000
_CONVERSATION = re.compile(r"(\S+):(\d+) +<-> (\S+):(\d+) +(\d+) [\d,]+ \w+ +(\d+) ")


def run(options: Options) -> None:
    packets = options.events or PACKETS
    capture = CACHE / f"capture-{packets}.pcap"
    if not capture.exists():
        say(f"Generating {capture}")
        CACHE.mkdir(parents=True, exist_ok=True)
        write_capture(capture, packets)
    read_into_page_cache(capture)
    nfstream = [install.python(), install.FOLDER / "nfstream_flows.py", capture]
    ours = Engine(
        "streamgom",
        packets,
        lambda folder: [STREAMGOM, "flows", capture, "--to", folder],
        _of_streamgom,
        version("streamgom"),
    )
    engines = [
        ours,
        *released(ours, options),
        Engine(
            "nfstream",
            packets,
            lambda folder: [*nfstream, folder],
            _of_nfstream,
            install.package_version("nfstream"),
        ),
        *([_tshark(capture, packets)] if options.wants("tshark") else []),
        Engine("wc", packets, lambda _: ["wc", "-l", capture]),
    ]
    title = f"{packets:,} packets, captured up to {SNAP_LENGTH} bytes each, to TCP flows"
    compare("flows", title, engines, options)


def _tshark(capture: Path, packets: int) -> Engine:
    tshark = find_program("tshark")
    about = subprocess.run([tshark, "--version"], capture_output=True, text=True, check=True).stdout
    command = ["env", "LC_ALL=C", tshark, "-nqz", "conv,tcp", "-r", capture]
    return Engine(
        "tshark",
        packets,
        lambda folder: ["sh", "-c", 'exec "$@" > "$0"', folder / "flows.txt", *command],
        _of_tshark,
        re.search(r"\d+\.\d+\.\d+", about)[0],
    )


def _of_streamgom(folder: Path) -> str:
    flows = pa.concat_tables(map(pq.read_table, folder.rglob("*.parquet")))
    return _of_table(flows, "orig_h", "orig_p", "resp_h", "resp_p", "orig_pkts", "resp_pkts")


def _of_nfstream(folder: Path) -> str:
    flows = pyarrow.csv.read_csv(folder / "flows.csv")
    ends = "src_ip", "src_port", "dst_ip", "dst_port"
    return _of_table(flows, *ends, "src2dst_packets", "dst2src_packets")


def _of_tshark(folder: Path) -> str:
    """Its table has the packets towards the first end before those from it."""
    rows = _CONVERSATION.findall((folder / "flows.txt").read_text())
    return _digest((*ends, sent, received) for *ends, received, sent in rows)


def _of_table(flows: pa.Table, *names: str) -> str:
    return _digest(zip(*(flows[name].to_pylist() for name in names), strict=True))


def _digest(flows: Iterable[tuple[str | int, ...]]) -> str:
    """Of each flow's two ends, with the packets that each sent. Either end may come first."""
    ends = sorted(
        sorted([(host, int(port), int(sent)), (peer, int(peer_port), int(received))])
        for host, port, peer, peer_port, sent, received in flows
    )
    packets = sum(one[2] + other[2] for one, other in ends)
    checksum = hashlib.sha256(repr(ends).encode()).hexdigest()[:12]
    return f"{len(ends)} flows of {packets} packets, checksum {checksum}"
