"""Sources and codecs, and that neither a file's form nor its blocks change what it holds."""

import bz2
import gzip
import io
import json
import lzma
import os
import struct
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import streamgom
from streamgom.config.input import InputSettings
from streamgom.errors import InputError, InputWarning, StateError
from streamgom.formats.decoders import decoder_for
from streamgom.formats.files import open_files
from tests.formats.reading import WEB, Read, as_records, micros, read, replayed
from tests.formats.samples import ALL, ENVELOPES, IIS_FIELDS, lines, only, requests

EVENTS = requests()
LOG = "".join(f"{line}\n" for line in lines()).encode()
TABLE = pa.Table.from_pylist(EVENTS).rename_columns({"key": "client"})
OBJECTS = TABLE.to_pylist()
CODECS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


def written_by(write, **options):
    sink = io.BytesIO()
    write(TABLE, sink, **options)
    return sink.getvalue()


def write_ipc(table, sink, new):
    with new(sink, table.schema) as writer:
        writer.write_table(table, 7)


FORMS = {
    "log": LOG,
    "windows log": b"\xef\xbb\xbf" + LOG.replace(b"\n", b"\r\n\r\n"),
    "log truncated in place": bytes(5000) + LOG,
    **{name: pack(LOG[:999]) + pack(LOG[999:]) for name, pack in CODECS.items()},
    "docker": list(map(ENVELOPES["docker"], lines())),
    "cloudfront": [
        "#Fields: date time edge sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status "
        "cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) result",
        *lines("cloudfront"),
    ],
    "json lines": list(map(json.dumps, OBJECTS)),
    "json array": json.dumps(OBJECTS),
    "indented json": [json.dumps(each, indent=2) for each in OBJECTS],
    "csv": written_by(pyarrow.csv.write_csv),
    "csv.gz": gzip.compress(written_by(pyarrow.csv.write_csv)),
    "parquet": written_by(pq.write_table, row_group_size=15),
    "parquet.gz": gzip.compress(written_by(pq.write_table)),
    "arrow file": written_by(write_ipc, new=pa.ipc.new_file),
    "arrow stream": written_by(write_ipc, new=pa.ipc.new_stream),
}
WORLD_CUP = b"".join(
    struct.pack(">4I4B", 898_000_000 + n, n % 3, 8, 9, 0, 66, 1, 1) for n in range(40)
)


@pytest.mark.parametrize("form", FORMS)
def test_the_same_events_in_any_form_give_the_same_rows(save, monkeypatch, form):
    path = save(FORMS[form])
    result = read(path)
    assert (result.rows, result.rejects, result.warnings) == (only(ALL, EVENTS), [], [])
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(path.read_bytes())))
    assert read("-").events == result.events


def test_the_same_events_in_any_form_give_the_same_sessions(save):
    expected = streamgom.sessions(TABLE)
    assert 4 < len(expected) < len(EVENTS)
    for form in ("log", "xz", "docker", "cloudfront", "json array", "csv", "parquet"):
        assert streamgom.sessions(save(FORMS[form])) == expected, form


@pytest.mark.parametrize("form", [*FORMS, "world cup", "w3c that changes"])
def test_blocks_of_any_size_from_any_start_and_their_records_agree(save, form):
    changing = [IIS_FIELDS, *lines("iis"), "x", "#Fields: c-ip date time", "a 2026-01-15 09:00:00"]
    path = save((FORMS | {"world cup": WORLD_CUP + b"cut", "w3c that changes": changing})[form])
    settings = {"where": ["status != 404"], "timezone": "Europe/Paris"}
    whole = read(path, **settings)
    assert len(whole.events) > 20
    assert replayed(path, **settings).outcome == whole.outcome
    pieces = read(path, block_bytes=333, **settings)
    assert (pieces.outcome, pieces.rejects) == (whole.outcome, whole.rejects)

    [file] = open_files([path], InputSettings(), WEB)
    stops = [block.stop for block in file.blocks(333)]
    for start in (whole.events[9]["position"], stops[len(stops) // 2], stops[-1]):
        rest = read(path, start=start, block_bytes=1000, **settings).events
        assert rest == [event for event in whole.events if event["position"] >= start]


def test_world_cup_records_are_known_by_their_content(save):
    first = {"key": "0", "time": 898 * 10**12, "path": "8", "status": 200, "bytes": 9}
    result = read(save(gzip.compress(WORLD_CUP + b"cut")))
    assert (result.rows[0], len(result.rows), len(result.rejects)) == (first, 40, 1)


@pytest.mark.parametrize("form", ["log", "json lines", "csv"])
def test_a_growing_files_unfinished_record_is_left_for_later(save, form):
    path = save(save(FORMS[form]).read_bytes()[:-9])
    result = read(path, growing=True, block_bytes=500)
    assert (result.rows, result.rejects) == (only(ALL, EVENTS[:-1]), [])


def test_a_rotated_set_is_in_time_order_however_it_is_named(save, tmp_path):
    text = lines()
    paths = [save(text[30:], "logs/a.log"), save(text[10:30], "logs/a.log.1")]
    paths.append(save(gzip.compress(save(text[:10]).read_bytes()), "logs/old/a.log.2.gz"))
    save("", "logs/empty.log")
    save("not a log", "logs/.DS_Store")
    for sources in (paths, paths[::-1], [tmp_path / "logs", paths[0]], [f"{tmp_path}/**/a.log*"]):
        assert read(*sources).rows == only(ALL, EVENTS)


def test_s3_takes_objects_folders_and_globs(s3, unique):
    store = s3.filesystem()
    store.create_dir(unique)
    for name, form in [("logs/2026/a.gz", "gzip"), ("logs/b[1].parquet", "parquet")]:
        with store.open_output_stream(f"{unique}/{name}", compression=None) as stream:
            stream.write(FORMS[form])
    for pattern, copies in [
        ("logs/b[1].parquet", 1),
        ("logs/", 2),
        ("logs/*/*.gz", 1),
        ("**/*.gz", 1),
    ]:
        assert read(f"s3://{unique}/{pattern}").rows == only(ALL, EVENTS) * copies
    with pytest.raises(InputError, match="no files found"):
        read(f"s3://{unique}/other/")


def test_a_cut_off_archive_gives_its_whole_lines_and_a_warning(save):
    packed = gzip.compress(LOG)
    result = read(save(packed[: len(packed) * 3 // 4]))
    assert 0 < len(result.rows) < len(EVENTS)
    assert (result.rows, result.rejects) == (only(ALL, EVENTS[: len(result.rows)]), [])
    assert "cut off" in result.warnings[0]


def tarred(content):
    sink, member = io.BytesIO(), tarfile.TarInfo("a.log")
    member.size = len(content)
    with tarfile.open(fileobj=sink, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return sink.getvalue()


def arrow_with_a_stray_offset():
    sink, offsets = io.BytesIO(), struct.pack("<4i", 0, 1, 2, 3)
    write_ipc(pa.table({"client": ["a", "b", "c"], "time": [7, 8, 9]}), sink, pa.ipc.new_stream)
    return sink.getvalue().replace(offsets, struct.pack("<4i", 0, 1 << 30, 2, 3))


UNREADABLE = {
    "damaged .*[Oo]ffset": arrow_with_a_stray_offset(),
    "damaged": gzip.compress(LOG)[:-8] + bytes(8),
    "cut off": FORMS["parquet"][:-20],
    "compressed twice": gzip.compress(gzip.compress(LOG)),
    "tar archive": tarred(LOG),
    "zip file": b"PK\x03\x04" + bytes(30),
    "streamgom flows": b"\xd4\xc3\xb2\xa1" + bytes(30),
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(save, cause):
    with pytest.raises(InputError, match=f"input: .*{cause}"):
        read(save(UNREADABLE[cause], "input"))


def test_a_missing_file_names_the_nearest(save):
    with pytest.raises(InputError, match=r"no such file; did you mean .*access\.log"):
        read(save(LOG, "access.log").with_name("acess.log"))


def test_rejects_bring_a_warning_or_with_strict_a_stop_and_none_readable_a_failure(save):
    path = save([*lines()[:2], "garbage", *lines()[2:]], "a.log")
    with pytest.warns(InputWarning, match=r"1 of 41 records.*a\.log:3: .*'garbage'"):
        assert sum(streamgom.sessions(path)["events"].to_pylist()) == len(EVENTS)
    with pytest.raises(InputError, match=r"a\.log:3: .*--strict"):
        streamgom.sessions(path, strict=True)
    with pytest.raises(InputError, match="garbage"):
        streamgom.sessions(save(["garbage"] * 3))


def test_a_stored_layout_opens_and_a_newer_or_damaged_one_is_refused():
    stored = Path(__file__).parents[1] / "stored" / "layout-v1" / "layout.json"
    decoder = decoder_for(stored.read_bytes(), InputSettings(), ())
    result = Read().add(decoder.decode(as_records(["a;01/02/2026"]), 0))
    assert result.rows == [{"key": "a", "time": micros("2026-02-01")}]
    for layout, cause in [(b'{"v":2}', "version 2.*upgrade"), (b'{"v":1,"format":7}', "damaged")]:
        with pytest.raises(StateError, match=cause):
            decoder_for(layout, InputSettings(), ())


@pytest.mark.parametrize("kept", [0, 100])
def test_a_log_cut_short_under_a_block_is_an_error_and_no_crash(tmp_path, kept):
    path = tmp_path / "access.log"
    path.write_bytes(LOG * 100)
    [file] = open_files([path], InputSettings(), WEB)
    first, second, *_ = file.blocks(1 << 16)
    decoded = first.decode()

    os.truncate(path, kept)
    decoded.events["user_agent"].to_pylist()

    for read_on in (decoded.confirm, second.decode, second.records):
        with pytest.raises(InputError, match="shrank"):
            read_on()
    path.write_bytes(LOG * 100)
    with pytest.raises(InputError, match="shrank"):
        decoded.confirm()
