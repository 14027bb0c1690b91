"""Times, keys, filters and limits."""

import hmac
import json

import pytest

import streamgom
from streamgom.errors import ConfigError, InputError
from streamgom.formats.limits import DEEPEST_JSON, LONGEST_KEY, LONGEST_RECORD
from tests.formats.reading import from_topic, micros, read
from tests.formats.samples import combined, lines, requests

TIMES = {
    "2026-01-15T09:30:05": [
        *("2026-01-15T09:30:05Z", "2026-01-15 09:30:05", "2026-01-15t09:30:05z"),
        *("2026-01-15T15:15:05+05:45", "2026-01-15T04:30:05-0500", "2026-01-15 10:30:05+01"),
        *("2026-01-15 09:30:05 UTC", "2026-01-15 10:30:05 +0100 CET", "2026/01/15 09:30:05"),
        *("20260115093005", "20260115T093005Z", "1768469405", "1768469405000", "1.768469405e9"),
        *("15/Jan/2026:09:30:05 +0000", "Thu, 15 Jan 2026 09:30:05 GMT", "15.01.2026 09:30:05"),
        *("Thu Jan 15 09:30:05 UTC 2026", "Jan 15, 2026 9:30:05 AM", "1/15/2026 9:30:05 AM"),
        *("Jan 15, 2026 @ 09:30:05.000", "Thu Jan 15 2026 10:30:05 GMT+0100 (Central Europe)"),
        "2026-01-15T10:30:05+01:00[Europe/Paris]",
    ],
    "2026-01-15T09:30:05.123456": [
        *("2026-01-15T09:30:05.123456789012Z", "2026-01-15 09:30:05,123456"),
        *("1768469405.123456", "1768469405123.456", "1768469405123456", "1768469405123456789"),
    ],
    "2026-01-15": ["2026-01-15", "20260115", "15-Jan-26", "15 January 2026", "2026-01-14T24:00"],
    "1969-12-31T23:59:59": ["1969-12-31T23:59:59Z", "-1"],
}


@pytest.mark.parametrize(("moment", "text"), [(m, text) for m in TIMES for text in TIMES[m]])
def test_a_time_is_read_without_a_flag(save, moment, text):
    assert read(save(f'ip,time\na,"{text}"\n')).column("time") == [micros(moment)]


@pytest.mark.parametrize(
    "text", ["2026-02-30", "2026-01-15T25:00", "2026-01-15 09:30 IST", "09:30"]
)
def test_an_impossible_or_unclear_time_is_rejected(text):
    [reason] = from_topic(json.dumps({"ip": "a", "time": text})).reasons
    assert "not a valid time" in reason


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("a,2026-02-01,09:30", {"time": "day+clock"}),
        ("a,01/02/2026,9:30 am", {"time": "day+clock", "time_format": "%d/%m/%Y"}),
        ("a,2026_032_0930,", {"time": "day", "time_format": "%Y_%j_%H%M"}),
        ("a,2026-02-01 10:30,", {"time": "day", "timezone": "europe/paris"}),
        ("a,2026-02-01 07:30,", {"time": "day", "timezone": "UTC-2"}),
        ("a,2026-02-01 09:30Z,", {"time": "day", "timezone": "Asia/Tokyo"}),
        ("a,46054.395833333336,", {"time": "day", "time_format": "excel"}),
    ],
)
def test_settings_say_where_and_how_a_time_is_written(save, text, settings):
    result = read(save(["ip,day,clock", text]), **settings)
    assert result.column("time") == [micros("2026-02-01 09:30")]


def test_an_open_order_of_day_and_month_stops_unless_a_later_row_settles_it(save):
    rows = ["ip,time", *["a,01/02/2026"] * 30_000]
    with pytest.raises(InputError, match=r"'01/02/2026'.*--time-format %d/%m/%Y or %m/%d/%Y"):
        read(save(rows[:3]))
    assert set(read(save([*rows, "a,01/13/2026"])).column("time")[:-1]) == {micros("2026-01-02")}
    assert from_topic('{"ip":"a","time":"01/02/2026"}').events == []


def test_l4_offsets_count_and_a_session_spans_the_end_of_summer_time(save):
    nepal = from_topic(combined(time="16/Aug/2024:15:45:00 +0545"))
    assert nepal.column("time") == [micros("2024-08-16 10:00")]
    times = ["27/Oct/2024:02:55:00 +0200", "27/Oct/2024:02:05:00 +0100"]
    sessions = streamgom.sessions(save([combined(time=time) for time in times]))
    assert sessions["duration"].to_pylist() == [600]


def test_l1_the_client_is_the_last_address_outside_the_trusted_proxies():
    lists = ["203.0.113.7, 10.0.0.2", "198.51.100.1, 203.0.113.7, 10.0.0.2", "-"]
    logged = [combined("10.0.0.9", more=f' "{each}"') for each in lists]
    logged.append(combined("192.0.2.1", more=' "198.51.100.1"'))
    keys = from_topic(*logged, trusted_proxies="10.0.0.0/8").column("key")
    assert keys == ["203.0.113.7", "203.0.113.7", "10.0.0.9", "192.0.2.1"]
    assert from_topic(logged[0], combined(lists[1])).column("key") == ["10.0.0.9", "198.51.100.1"]


def test_l2_an_address_has_one_spelling():
    [balanced] = lines("alb", [requests()[0] | {"key": "2001:db8::5"}])
    clients = ["2001:DB8:0:0:0:0:0:5", "[2001:db8::5]:443", "::ffff:192.0.2.1", "192.0.2.1:80"]
    keys = from_topic(balanced, *map(combined, clients)).column("key")
    assert keys == ["2001:db8::5"] * 3 + ["192.0.2.1"] * 2


def test_the_parts_of_a_compound_key_cannot_run_together():
    assert from_topic(combined(), key="client,user_agent").column("key") == ["192.0.2.1|A"]
    pairs = [("a|b", "c"), ("a", "b|c"), ("a\\", "b|c"), ("a|b\\", "c"), ("a", None)]
    records = [json.dumps({"x": x, "y": y, "time": 1768469405}) for x, y in pairs]
    assert len(set(from_topic(*records, key="x,y").column("key"))) == len(pairs)


def test_a_hashed_key_is_the_hmac_of_its_one_spelling(monkeypatch):
    with pytest.raises(ConfigError, match="STREAMGOM_KEY_SECRET"):
        from_topic(combined(), hash_keys=True)
    monkeypatch.setenv("STREAMGOM_KEY_SECRET", "s" * 16)
    keys = from_topic(combined("::ffff:192.0.2.1"), hash_keys=True).column("key")
    assert keys == [hmac.digest(b"s" * 16, b"192.0.2.1", "sha256")[:16].hex()]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"skip_bots": True}, "ab"),
        ({"skip_assets": True}, "ac"),
        ({"where": ["path ~ ^/shop", "status < 400"]}, "ab"),
        ({"where": ["path !~ CSS", "client != a"]}, "c"),
        ({"where": ["method = POST"]}, ""),
        ({"where": ["referrer = -"]}, "abc"),
        ({"where": ["time >= 2026-01-16"]}, "c"),
        ({"where": ["time >= 20260116"]}, "c"),
        ({"where": ["time >= 20260116000000"]}, "c"),
        ({"where": ["time >= 1768521600"]}, "c"),
        ({"where": ["time >= 1768521600000"]}, "c"),
        ({"where": ["time < 16/Jan/2026:01:00:00 +0100"]}, "ab"),
        ({"where": ["time >= 2026-01-16T01:00"], "timezone": "Europe/Paris"}, "c"),
        ({"where": ["time >= 16/01/2026"], "time_format": "%d/%m/%Y"}, "c"),
    ],
)
def test_filtered_records_are_counted(save, settings, kept):
    crawler = combined("c", "16/Jan/2026:00:00:00 +0000", agent="Mozilla/5.0 (Googlebot/2.1)")
    path = save([combined("a", path="/shop?a.js"), combined("b", path="/shop/a.CSS?v=1"), crawler])
    result = read(path, **settings)
    assert (result.column("key"), result.filtered) == (list(kept), 3 - len(kept))


@pytest.mark.parametrize("value", ["yesterday", "01/02/2026", "20261301", "1e400"])
def test_a_condition_on_something_that_is_no_clear_time_is_refused(value):
    with pytest.raises(ConfigError, match="is not a time"):
        from_topic(combined(), where=[f"time > {value}"])


def test_a_filter_or_key_on_an_unknown_field_names_the_nearest(save):
    with pytest.raises(InputError, match="did you mean 'status'"):
        read(save(lines()), where=["staus < 400"])
    with pytest.raises(InputError, match=r"did you mean 'request\.client_ip'"):
        read(save(lines("caddy")), key="request.clientip")


@pytest.mark.parametrize("block_bytes", [1 << 16, 1 << 23])
@pytest.mark.parametrize("encoding", [None, "latin1"], ids=["seeking", "streaming"])
def test_a_line_past_the_limit_is_rejected_and_one_at_it_is_read(save, block_bytes, encoding):
    room = LONGEST_RECORD - len(combined(agent=""))
    text = [combined(agent="a" * size) for size in (room, room + 1, 3 * room, 1)]
    result = read(save(text), block_bytes=block_bytes, encoding=encoding)
    assert list(map(len, result.column("user_agent"))) == [room, 1]
    assert [(r["line"], len(r["record"])) for r in result.rejects] == [(2, 4096), (3, 4096)]
    assert "longer than 1,000,000 bytes" in result.reasons[0]


def test_json_and_keys_past_their_limits_are_rejected():
    def record(depth=1, key="a"):
        return f'{{"ip":"{key}","time":1768469405,"x":{"[" * (depth - 1)}1{"]" * (depth - 1)}}}'

    within = [record(DEEPEST_JSON), record(key="k" * LONGEST_KEY)]
    past = [record(DEEPEST_JSON + 1), record(400_000), record(key="k" * (LONGEST_KEY + 1))]
    result = from_topic(*within, *past)
    assert len(result.events) == 2
    too_deep = "the JSON is nested more than 256 deep"
    assert result.reasons == [too_deep, too_deep, "the key is longer than 32,768 bytes"]
