"""`sessions` needs no flags for an analytics tool's export, and `init` writes a config for it."""

import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamgom
from streamgom.formats.exports import SNOWPLOW_COLUMNS
from tests.cli.test_command_line import invoke

START = 1_767_603_600
#: The device, the person, the event's id and its second. One event is sent twice.
EVENTS = [("d1", None, "m1", 0), ("d1", "ann", "m2", 60), ("d1", "ann", "m2", 60)]
EVENTS += [("d2", None, "m3", 90), ("d1", "ann", "m4", 7200)]


def written(second, pattern="%Y-%m-%d %H:%M:%S.000"):
    return datetime.fromtimestamp(START + second, UTC).strftime(pattern)


def segment(device, person, name, second):
    time, received = (written(s, "%Y-%m-%dT%H:%M:%S.000Z") for s in (second, 9000))
    times = {"receivedAt": received, "timestamp": time}
    return {"messageId": name, "type": "track", "anonymousId": device, "userId": person, **times}


def snowplow(device, person, name, second):
    times = {"collector_tstamp": written(9000), "derived_tstamp": written(second)}
    own = {"event_id": name, "domain_userid": device, "user_id": person, **times}
    return (
        dict.fromkeys(SNOWPLOW_COLUMNS.split())
        | own
        | {"network_userid": "n", "page_title": '"Tents" and more'}
    )


def amplitude(device, person, name, second):
    times = {"server_upload_time": written(9000), "event_time": written(second)}
    people = {"amplitude_id": 1, "device_id": device, "user_id": person}
    return {"$insert_id": name, "event_type": "View", "session_id": -1, **people, **times}


def mixpanel(device, person, name, second):
    people = {"distinct_id": device, "$user_id": person}
    return {"event": "View", "properties": {"time": START + second, "$insert_id": name, **people}}


def ga4(device, person, name, second):
    times = {"event_date": "20260105", "event_timestamp": str((START + second) * 10**6)}
    parameters = [{"key": "page_title", "value": {"string_value": name}}]
    people = {"user_id": person, "user_pseudo_id": device}
    return {**times, "event_name": "page_view", "event_params": parameters, **people}


def save(path, records):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif path.suffix == ".tsv":
        path.write_text("".join("\t".join(v or "" for v in r.values()) + "\n" for r in records))
    else:
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        *((tool, "a.json") for tool in (segment, snowplow, amplitude, mixpanel, ga4)),
        (snowplow, "a.tsv"),
        (ga4, "a.parquet"),
    ],
)
def test_an_export_gives_its_sessions_with_no_flags(tmp_path, monkeypatch, tool, name):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / name, [tool(*event) for event in EVENTS])
    said = invoke("sessions", name, "--to", "out").stderr
    assert f"an export of {tool.__name__}" in said.lower()
    rows = streamgom.query("out").sort_by("start")
    # GA4's events have no id to tell a retry by.
    assert [(r["key"], r["start"].timestamp() - START, r["events"]) for r in rows.to_pylist()] == [
        ("d1", 0, 3 if tool is ga4 else 2),
        ("d2", 90, 1),
        ("d1", 7200, 1),
    ]
    assert invoke("init", name).exit_code == 0
    assert streamgom.compute("streamgom.toml", name).sort_by("start") == rows
    assert streamgom.sessions(name).sort_by("start") == rows


def test_a_key_of_the_user_s_own_is_kept(tmp_path):
    save(tmp_path / "a.json", [segment(*event) for event in EVENTS[1:3]])
    [row] = streamgom.sessions(tmp_path / "a.json", key="userId").to_pylist()
    assert (row["key"], row["events"]) == ("ann", 2)
