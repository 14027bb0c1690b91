"""Small files are read together, and give just what they give when each is read alone."""

import gzip
import json
from dataclasses import replace

import pyarrow as pa
import pytest

from streamgom.config import parse_config
from streamgom.embedded.runner import Discard, Watcher, input_id, run
from streamgom.errors import InputError
from streamgom.formats.text import small_files
from streamgom.formats.text.file import TextFile


def line(file, number, agent="curl"):
    """Files share their times, so only ranks and positions can order the events."""
    return (
        f'10.0.0.{number % 3} - - [05/Jan/2026:10:00:0{number // 4} +0000] "GET /{file}/{number} '
        f'HTTP/1.1" {200 + number % 2 * 204} {number} "-" "{agent}"\n'
    )


def log(file):
    return "".join(line(file, number) for number in range(9)).encode()


def as_json(file):
    record = {"time": "2026-01-05T10:00:01Z", "remote_addr": "10.0.0.1", "path": f"/{file}"}
    return json.dumps(record).encode() + b"\n"


def in_parts(file):
    stamp = "2026-01-05T10:00:00Z stdout"
    split = line(file, 1)
    return f"{stamp} F {line(file, 0)}{stamp} P {split[:60]}\n{stamp} F {split[60:]}".encode()


ODDITIES = {
    "no last line end": lambda file: log(file).rstrip(),
    "blank lines": lambda file: log(file).replace(b"\n", b"\n\n"),
    "CRLF and a BOM": lambda file: b"\xef\xbb\xbf" + log(file).replace(b"\n", b"\r\n"),
    "a reject": lambda file: log(file) + b"nonsense\n" + log(file),
    "no derived key": lambda file: log(file) + log(file).replace(b"10.0.0.1", b"10.0.0.9"),
    "a remark": lambda file: log(file) + b"# rotated\n",
    "a remark first": lambda file: b"# rotated\n" + log(file),
    "empty": lambda file: b"",
    "compressed": lambda file: gzip.compress(log(file)),
    "cut off": lambda file: gzip.compress(log(file))[:-20],
    "larger than it looks": lambda file: gzip.compress(log(file) * 100),
    "no agent": lambda file: line(file, 0, agent="-").encode(),
    "JSON": as_json,
    "a batch": lambda file: as_json(file) + b"[%s,%s]\n" % (as_json("a")[:-1], as_json("b")[:-1]),
    "split lines": in_parts,
    "a table": lambda file: b"time,remote_addr\n2026-01-05 10:00:01,10.0.0.%d\n" % file,
}


class Kept(Discard, Watcher):
    def __init__(self):
        self.rows, self.rejects = [], []

    def opened(self, files):
        self.files = sorted((file.name, file.rank, file.description) for file in files)
        self.input_id = input_id(files)

    def write(self, rows):
        self.rows += rows.to_pylist()

    def reject(self, rows: pa.RecordBatch):
        self.rejects += rows.to_pylist()


def outcome(folder, **sections):
    kept = Kept()
    config = parse_config({"run": {"threads": 1}} | sections)
    summary = run(config, [folder], kept, watcher=kept)
    rows = sorted(kept.rows, key=lambda row: row["id"])
    summary = replace(summary, warnings=sorted(summary.warnings))
    return rows, kept.rejects, summary, kept.files, kept.input_id


def fill(folder, makers):
    for number, make in enumerate(makers):
        (folder / f"{number:03}.log").write_bytes(make(number))


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"input": {"key": "k", "fields": {"k": "nullif(remote_addr, '10.0.0.9')"}}},
        {"job": {"collect": "path"}, "input": {"where": "status < 400", "skip_bots": True}},
    ],
)
def test_odd_files_among_plain_ones_give_what_they_give_alone(tmp_path, monkeypatch, sections):
    odd = [make for name, make in ODDITIES.items() if not (sections and name == "a table")]
    fill(tmp_path, [log, log, *(each for make in odd for each in (make, make, log))])
    together = outcome(tmp_path, **sections)
    monkeypatch.setattr(small_files, "SMALL_BYTES", 0)
    assert together == outcome(tmp_path, **sections)
    assert together[0] and together[1]


def test_plain_files_are_not_each_recognised(tmp_path, monkeypatch):
    fill(tmp_path, [log, ODDITIES["compressed"], ODDITIES["blank lines"]] * 20)
    recognised, recognise = [], TextFile.__init__
    monkeypatch.setattr(TextFile, "__init__", lambda *given: recognised.append(recognise(*given)))
    summary = outcome(tmp_path, run={"memory": "1MiB", "threads": 2})[2]
    assert (summary.events, len(recognised)) == (60 * 9, 2)


def test_a_block_may_lose_all_of_its_files(tmp_path):
    fill(tmp_path, [log, log, ODDITIES["larger than it looks"]])
    assert outcome(tmp_path)[2].events == 102 * 9


def test_strict_names_the_file_and_the_line(tmp_path):
    fill(tmp_path, [log, log, log, ODDITIES["a reject"], log])
    with pytest.raises(InputError, match=r"003\.log:10: "):
        outcome(tmp_path, input={"strict": True})
