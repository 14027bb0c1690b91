"""A format is accepted only where its fields make sense, and a flag with no work says so."""

import json

import pyarrow as pa
import pytest

import streamgom
from streamgom.config.formats import FORMATS
from streamgom.errors import InputError
from streamgom.formats.text.line_formats import OTHER_FORMATS
from streamgom.model.events import Field
from tests.formats.reading import from_topic, micros, read, replayed
from tests.formats.samples import (
    ALL,
    COMMON,
    ENVELOPES,
    LINES,
    combined,
    lines,
    only,
    requests,
    written,
)  # fmt: skip

EVENTS = requests()
NAMED = {
    "envoy": "envoy",
    "istio": "istio",
    "nlb": "nlb",
    "s3": "s3",
    "cloudfront-realtime": "cloudfront real-time",
    "npm": "proxy manager",
    "apache-tls": "apache tls",
    "uwsgi": "uwsgi",
    "rails": "rails",
    "heroku": "heroku router",
    "caddy": "caddy console",
    "combined": "one dash",
}


def test_every_line_format_can_be_named():
    assert set(OTHER_FORMATS) <= set(FORMATS)


@pytest.mark.parametrize("form", NAMED)
def test_a_named_format_reads_its_lines_in_any_envelope_and_no_others(form):
    text, fields = lines(NAMED[form]), LINES[NAMED[form]][1]
    for wrap in (str, *ENVELOPES.values()):
        assert from_topic(*map(wrap, text), format=form).rows == only(fields, EVENTS)
    assert from_topic(*lines("squid"), format=form).events == []


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_no_part_of_an_envelope_passes_for_a_field_of_the_users_format(envelope):
    text = written("{t:%FT%T}Z {key} {path} a b c d e f", EVENTS)
    wrapped = list(map(ENVELOPES[envelope], text))
    result = from_topic(*wrapped, format="$time_iso8601 $remote_addr $uri $rest")
    assert result.rows == only(ALL[:3], EVENTS)


@pytest.mark.parametrize(
    ("form", "template"),
    [
        ("$time_iso8601 $stream $flag $remote_addr", "{t:%FT%T}Z stdout F {key}"),
        ("$time_iso8601 $level: $remote_addr", "{t:%FT%T}Z INFO: {key}"),
        ("$remote_addr | $time | $a | $b", "{key} | {t:%s} | 1 | 2"),
    ],
)
def test_the_users_format_may_take_in_an_envelope(form, template):
    assert from_topic(*written(template, EVENTS), format=form).rows == only(ALL[:2], EVENTS)


UNKNOWN = [
    "INFO - main [2026-01-15 09:30:00] started, with 3 workers",
    "2026-01-15 09:30:00 INFO [2026-01-15 09:30:00] hello, world",
    "2026-01-15 09:30:00,123 INFO request done, user 7",
    "09:30:00 - - " + combined().partition("- - ")[2],
    "2026-01-15T09:30:00Z - - " + combined().partition("- - ")[2],
    "user=ada - - " + combined().partition("- - ")[2],
    "web pod 1 " + lines("envoy")[0],
    "10.0.0.1 shop web 10.0.0.2 " + combined().partition("- - ")[2],
    '["192.0.2.1", "2026-01-15", "/"]',
    "{'ip': '192.0.2.1', 'time': '2026-01-15'}",
]


@pytest.mark.parametrize("line", UNKNOWN)
def test_an_unknown_line_is_no_event_and_no_table_and_the_error_says_what_to_do(save, line):
    for wrap in (str, *ENVELOPES.values()):
        assert from_topic(wrap(line), wrap(line)).events == [], wrap(line)
    with pytest.raises(InputError, match=r"no known format .*--format.*The first is"):
        streamgom.sessions(save([line] * 5))


def test_what_stands_before_a_tab_is_no_part_of_a_list_of_clients():
    assert from_topic(*["12\t" + combined("192.0.2.1, 10.0.0.2")] * 2).events == []


def test_a_client_that_makes_no_sense_is_named_and_a_pasted_format_takes_it(save):
    path = save([combined("user=ada")] * 3)
    with pytest.raises(InputError, match="'user=ada' is no address or host name"):
        streamgom.sessions(path)
    assert set(read(path, format="%h %l %u %t").column("key")) == {"user=ada"}


def test_names_masked_addresses_and_hashes_are_clients():
    clients = [
        "localhost",
        "a_b.example",
        "192.0.2.*",
        "unix:",
        "34600",
        "q+Z/3g==",
        "a.example:80",
    ]
    assert from_topic(*map(combined, clients)).column("key") == clients


def test_an_odd_referrer_or_agent_stays_where_it_is():
    start = combined().partition(' "-"')[0]
    tails = [
        ' "a.example" "Mozilla/5.0" "-"',
        ' "Bot/1" "Bot/2"',
        ' "-" "-" "HTTP/1.1"',
        ' "x" "y"',
    ]
    result = from_topic(*(start + tail for tail in tails))
    assert result.column("referrer") == ["a.example", "Bot/1", None, "x"]
    assert result.column("user_agent") == ["Mozilla/5.0", "Bot/2", None, "y"]


def test_a_connection_with_no_request_has_no_path():
    [line] = written(LINES["elb"][0], EVENTS[:1])
    tcp = line.partition('"')[0] + '"- - - " "-" - -'
    for form in ("auto", "elb"):
        assert from_topic(*[tcp] * 3, format=form).column("path") == [None] * 3


def test_a_dash_for_a_size_is_zero_and_no_size_at_all_is_null(save):
    dashed = combined().replace(" 5 ", " - ")
    assert streamgom.sessions(save([dashed] * 9))["bytes"].to_pylist() == [0]
    w3c = ["#Fields: date time c-ip sc-status", "2026-01-15 09:30:00 192.0.2.1 200"]
    assert streamgom.sessions(save(w3c))["bytes"].to_pylist() == [None]


FORWARDED = {
    "haproxy": LINES["haproxy"][0].replace("{key}:", "10.0.0.9:").replace(
        "{{shop.example}}", "{{shop.example|{key}, 10.0.0.2|{user_agent}}} {{10.9.9.9}}"
    ),
    "istio": LINES["istio"][0].replace('3 "-"', '3 "{key}"').replace("{socket}", "10.0.0.9:1"),
    "after the host": LINES["combined"][0].replace("{key}", "10.0.0.9") + ' "shop.example" "{key}"',
    "with no quotes": LINES["combined"][0].replace("{key}", "10.0.0.9") + " {key}, 10.0.0.2",
    "heroku": LINES["heroku router"][0].replace('"{key}"', '"192.0.2.66, {key}, 10.0.0.2"'),
}  # fmt: skip


@pytest.mark.parametrize("name", FORWARDED)
def test_trusted_proxies_find_the_forwarded_list_wherever_it_is(save, name):
    result = read(save(written(FORWARDED[name], EVENTS)), trusted_proxies="10.0.0.0/8")
    assert (only(COMMON, result.rows), result.warnings) == (only(COMMON, EVENTS), [])


def test_bots_are_skipped_though_the_host_comes_before_the_request(save):
    events = [*EVENTS, EVENTS[0] | {"user_agent": "Mozilla/5.0 (compatible; Googlebot/2.1)"}]
    result = read(save(lines("host first", events)), skip_bots=True)
    assert (result.rows, result.filtered, result.warnings) == (only(ALL, EVENTS), 1, [])


@pytest.mark.parametrize(
    ("text", "settings", "warning"),
    [
        (lines("common"), {"skip_bots": True}, "--skip-bots finds no user agent"),
        (["ip,time,path", "a,1768469405,"], {"skip_assets": True}, "--skip-assets finds no path"),
        (lines("haproxy"), {"trusted_proxies": "10.0.0.0/8"}, "finds no forwarded-for"),
        (lines("caddy"), {"trusted_proxies": "10.0.0.0/8"}, "finds no forwarded-for"),
        (lines(), {"trusted_proxies": "10.0.0.0/8", "key": "user"}, "not a client's address"),
        (lines("forwarded list"), {"trusted_proxies": "172.16.0.0/12"}, "from one of them"),
        (lines(), {"decimal": ","}, "--decimal does nothing"),
        ([combined("shop.example", more=' "192.0.2.1:5123"')], {}, "the name 'shop.example'"),
        (lines(), {"envelope": "data.raw"}, "--envelope finds no JSON field"),
        (lines(), {"format": "combined", "delimiter": ";"}, "--delimiter is for tables"),
        (lines(), {"timezone": "Europe/Paris"}, "--timezone changes nothing"),
        ([combined().partition('"')[0] + "something else"], {}, "a key and a time, but no request"),
    ],
)
def test_a_flag_or_a_field_with_nothing_to_work_on_draws_a_warning(save, text, settings, warning):
    [found] = read(save(text), **settings).warnings
    assert warning in found


def test_flags_that_have_work_draw_no_warning(save):
    flags = {"skip_bots": True, "skip_assets": True, "trusted_proxies": "10.0.0.0/8"}
    assert read(save(lines("forwarded list")), **flags).warnings == []
    assert read(save([json.dumps({"a": {"b": combined()}})]), envelope="a.b").warnings == []
    assert read(save([combined("a.example", agent="Chrome/143.0.0.0 x")])).warnings == []
    assert read(save(lines("nlb")), timezone="Europe/Paris").warnings == []


_FIELDS = "c-ip cs-uri-stem cs-uri-query sc-status sc-bytes"
_ROW = "{key} {stem} {query} {status} {bytes}"
_ZEEK = "#separator \\x09\n#path\thttp\n#fields\tts\tid.orig_h\turi\tstatus_code\tresponse_body_len"
HEADED = {
    "local": (f"#Fields: date-local time-local {_FIELDS}", "{t:%F %T}.000 " + _ROW),
    "two clocks": (
        f"#Fields: date-utc time-utc date-local time-local {_FIELDS}",
        "{t:%F %T} 2030-01-01 01:00:00 " + _ROW,
    ),
    "padded": (f"#Fields:  date  time  {_FIELDS}", ("{t:%F %T} " + _ROW).replace(" ", "   ")),
    "an empty cell": (f"#Fields: date time cs-username {_FIELDS}", "{t:%F %T}  " + _ROW),
    "quoted": (f'#Fields: date time "x-name" {_FIELDS}', '{t:%F %T} "a b" "{key}"' + _ROW[5:]),
    "tabs after a remark": (
        f"#Fields: date time {_FIELDS}\n#Remark: none",
        ("{t:%F %T} " + _ROW).replace(" ", "\t"),
    ),
    "commas": (
        "#Fields: " + f"date-time {_FIELDS}".replace(" ", ","),
        ("{t:%FT%T}Z " + _ROW).replace(" ", ","),
    ),
    "blue coat": (f"#Fields: localtime {_FIELDS}", "[{t:%d/%b/%Y:%T} +0000] " + _ROW),
    "zeek": (
        _ZEEK + "\treferrer\n#types\ttime\taddr\tstring\tcount\tcount\tstring",
        "{t:%s}.000000\t{key}\t{path}\t{status}\t{bytes}\t(empty)",
    ),
}


@pytest.mark.parametrize("name", HEADED)
def test_a_log_with_a_header_is_read_as_its_server_writes_it(save, name):
    header, template = HEADED[name]
    path = save([header, *written(template, EVENTS), "#close\t2026-01-15"])
    result = read(path)
    assert (result.rows, result.rejects, result.warnings) == (only(COMMON, EVENTS), [], [])
    assert replayed(path).outcome == read(path, block_bytes=99).outcome == result.outcome


@pytest.mark.parametrize("envelope", ["docker", "cri", "compose", "syslog", "heroku"])
def test_a_header_and_its_changes_are_followed_inside_an_envelope(save, envelope):
    text = ["#Version: 1.0", HEADED["local"][0], *written(HEADED["local"][1], EVENTS[:20])]
    text += [HEADED["two clocks"][0], *written(HEADED["two clocks"][1], EVENTS[20:])]
    path = save(list(map(ENVELOPES[envelope], text)))
    result = read(path)
    assert (result.rows, result.rejects) == (only(COMMON, EVENTS), [])
    assert replayed(path).outcome == result.outcome


def test_a_header_in_a_user_agent_is_none(save):
    assert len(read(save([combined(agent="a: #Fields: date time c-ip")] * 2)).events) == 2


def test_a_w3c_log_with_no_date_is_refused(save):
    with pytest.raises(InputError, match="a time but no date"):
        read(save(["#Fields: time c-ip", "09:30:00 192.0.2.1"]))


def test_zeek_logs_that_are_joined_each_keep_their_columns(save):
    other = ["#fields\tid.orig_h\tts", *written("{key}\t{t:%s}.0", EVENTS[20:])]
    path = save([HEADED["zeek"][0], *written(HEADED["zeek"][1], EVENTS[:20]), *other])
    assert only(ALL[:2], read(path, key="id.orig_h", time="ts").rows) == only(ALL[:2], EVENTS)


def test_columns_name_the_fields_of_w3c_rows_with_tabs_or_spaces_in_any_envelope():
    rows = written("{t:%s} {key} {status}", EVENTS)
    rows = [row.replace(" ", "\t") if n % 2 else row for n, row in enumerate(rows)]
    for wrap in (str, ENVELOPES["cri"], ENVELOPES["docker"]):
        result = from_topic(*map(wrap, rows), columns="timestamp,c-ip,sc-status")
        assert result.rows == only(("key", "time", "status"), EVENTS)


def test_nan_is_no_value_and_infinity_no_number():
    values = [float("nan"), float("inf"), float("-inf"), 2.5] * 30
    records = [json.dumps({"ip": "a", "time": 1768469405, "x": x, "y": [x]}) for x in values]
    result = from_topic(*records, fields=[Field("x", pa.float64(), "x")])
    assert (result.column("x"), result.rejects) == ([None, None, None, 2.5] * 30, [])
    assert "missing" in from_topic(json.dumps({"ip": values[0], "time": 1})).reasons[0]


@pytest.mark.parametrize(
    ("text", "zone", "moment"),
    [
        ("2026-01-15 04:30:00 EST", "America/New_York", "2026-01-15 09:30"),
        ("2026-11-01 01:30:00 EDT", "America/New_York", "2026-11-01 05:30"),
        ("2026-11-01 01:30:00 EST", "America/New_York", "2026-11-01 06:30"),
        ("Thu Jan 15 10:30:00 CET 2026", "Europe/Paris", "2026-01-15 09:30"),
        ("Jan 15, 2026 3:00 PM IST", "Asia/Kolkata", "2026-01-15 09:30"),
        ("2026-01-15 12:30 MSK", "Europe/Moscow", "2026-01-15 09:30"),
        ("2013-01-15 13:30 MSK", "Europe/Moscow", "2013-01-15 09:30"),
        ("2026-01-15 04:30:00 PST", "America/New_York", None),
        ("2026-01-15 04:30:00 EST", None, None),
    ],
)
def test_a_zones_abbreviation_is_read_where_the_zone_is_given(text, zone, moment):
    result = from_topic(json.dumps({"ip": "a", "time": text}), timezone=zone)
    assert result.column("time") == ([micros(moment)] if moment else [])
    if moment:
        table = pa.table({"ip": ["a"], "time": [text]})
        assert read(table, timezone=zone).column("time") == [micros(moment)]
