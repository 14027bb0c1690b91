"""Line formats, alone and inside shippers' envelopes, in files and as a topic's records."""

import json

import pytest

from streamgom.errors import ConfigError
from tests.formats.reading import from_topic, micros, read
from tests.formats.samples import (
    ALL,
    COMMON,
    ENVELOPES,
    IIS_FIELDS,
    LINES,
    combined,
    lines,
    only,
    requests,
    written,
)  # fmt: skip

EVENTS = requests()


@pytest.mark.parametrize("name", LINES)
def test_a_format_is_known_without_a_flag_even_if_most_lines_are_broken(save, name):
    _, fields, title = LINES[name]
    good = lines(name)
    result = read(save([good[0][-9:], *["upstream timed out"] * 100, *good]))
    assert result.rows == only(fields, EVENTS)
    assert len(result.rejects) == 101
    assert title in result.descriptions[0]


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_an_envelope_gives_the_inner_lines_time_and_fields(save, envelope):
    for name, (_, fields, _) in LINES.items():
        wrapped = list(map(ENVELOPES[envelope], lines(name)))
        assert from_topic(*wrapped).rows == only(fields, EVENTS), name
        assert read(save(wrapped)).rows == only(fields, EVENTS), name


def test_what_stands_before_a_line_never_becomes_part_of_its_key():
    grepped = [prefix + line for prefix in ("a.log:", "/var/log/a.log.1:") for line in lines()]
    assert from_topic(*grepped).rows == only(ALL, EVENTS) * 2
    assert from_topic(f"a.log:12:{combined()}").column("key") == ["192.0.2.1"]
    unknown = [json.dumps(combined()), f"web: [1.5, {json.dumps({'log': combined()})}]"]
    assert len(from_topic(*unknown).rejects) == 2


def test_a_topic_may_mix_every_format():
    mixed = [lines(name)[0] for name in LINES]
    assert from_topic(*mixed).rows == [only(fields, EVENTS)[0] for _, fields, _ in LINES.values()]


def test_a_filter_on_the_envelope_leaves_out_other_containers_without_rejecting_them():
    records = [
        json.dumps({"log": log, "kubernetes": {"container_name": name}})
        for name, log in [("web", combined()), ("db", "checkpoint done"), ("admin", combined())]
    ]
    assert len(from_topic(*records).rejects) == 1
    result = from_topic(*records, where=["kubernetes.container_name = web"])
    assert (len(result.events), result.filtered, result.rejects) == (1, 2, [])


def test_a_setting_names_another_field_for_the_line():
    record = json.dumps({"data": {"raw": combined()}})
    assert from_topic(record).events == []
    assert from_topic(record, envelope="data.raw").column("key") == ["192.0.2.1"]


def test_iis_without_a_header_draws_a_warning_and_with_one_does_not(save):
    assert "default order" in read(save(lines("iis"))).warnings[0]
    result = read(save(["#Software: IIS", IIS_FIELDS, *lines("iis")]))
    assert (result.rows, result.warnings) == (only(LINES["iis"][1], EVENTS), [])


@pytest.mark.parametrize("block_bytes", [50, 700, 1 << 20])
def test_w3c_columns_may_change_within_a_file(save, block_bytes):
    later = ["#Fields: c-ip date time", *written("{key} {t:%F %T}", EVENTS[20:])]
    result = read(save([IIS_FIELDS, *lines("iis")[:20], *later, "x"]), block_bytes=block_bytes)
    assert only(ALL[:2], result.rows) == only(ALL[:2], EVENTS)
    assert [reject["line"] for reject in result.rejects] == [43]


PASTED = [
    (
        "log_format main '$remote_addr - $remote_user [$time_local] \"$request\" '\n"
        '    \'$status $body_bytes_sent "$http_referer" "$http_user_agent"\';',
        LINES["combined"][0],
        ALL,
    ),
    (r'LogFormat "%h %l %u %t \"%r\" %>s %b" common', LINES["common"][0], COMMON),
    (
        r"%v:%p %h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\"",
        LINES["virtual host"][0],
        ALL,
    ),
    (
        "$time_iso8601|$status|$remote_addr|$request_uri|$bytes_sent",
        "{t:%FT%T}+00:00|{status}|{key}|{path}|{bytes}",
        COMMON,
    ),
    (
        r"time:$msec\thost:$remote_addr\treq:$request\tstatus:$status\tsize:$body_bytes_sent",
        "time:{t:%s}.000\thost:{key}\treq:GET {path} HTTP/2.0\tstatus:{status}\tsize:{bytes}",
        COMMON,
    ),
    ("%{%Y-%m-%d %H:%M:%S}t %a %U%q %s %B", "{t:%F %T} {key} {path} {status} {bytes}", COMMON),
    ("[%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t] %a", "[{t:%d/%b/%Y %T}.000 +0000] {key}", ALL[:2]),
    (
        "%{msec}t %{X-Forwarded-For}i %>s",
        "{t:%s}000 {key}, 10.0.0.2 {status}",
        (*ALL[:2], "status"),
    ),
    (
        'log_format j escape=json \'{"a":"$remote_addr",\' \'"b":"$time_iso8601"}\';',
        '{{"a":"{key}","b":"{t:%FT%T}+00:00"}}',
        ALL[:2],
    ),
    (
        "log_format main  '$remote_addr '   # who\n  '[$time_local]';  # when",
        "{key} [{t:%d/%b/%Y:%T} +0000]",
        ALL[:2],
    ),
]


@pytest.mark.parametrize(("pasted", "template", "fields"), PASTED, ids=range(len(PASTED)))
def test_a_pasted_format_reads_its_lines(save, pasted, template, fields):
    text = written(template, EVENTS)
    assert read(save(text), format=pasted).rows == only(fields, EVENTS)
    assert from_topic(*text, format=pasted).rows == only(fields, EVENTS)


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [("$remote_addr$status $msec", "nothing between"), ("log_format a '$msec", "cut short")],
)
def test_a_pasted_format_that_cannot_work_is_refused(pasted, cause):
    with pytest.raises(ConfigError, match=cause):
        from_topic("x", format=pasted)


def test_a_format_of_ones_own_makes_each_variable_a_field(save):
    path = save(["2026-01-15T00:00:00Z user=ada signed in twice"])
    result = read(path, format="$time_iso8601 user=$name $rest", key="name")
    assert result.rows == [{"key": "ada", "time": micros("2026-01-15")}]


def test_ingress_nginx_offers_its_own_fields(save):
    path = save(lines("ingress-nginx"))
    assert set(read(path, key="proxy_upstream_name").column("key")) == {"shop-web-80"}


def test_l3_escapes_and_empty_fields_parse_and_a_cut_line_is_rejected_in_place(save):
    empty = '192.0.2.1 - "" [15/Jan/2026:00:00:00 +0000] "-" 408 - "-" "-"'
    text = [combined(agent=r"Tab 8\" v2"), "192.0.2.1 - - [15/Ja", combined(agent=r"Tab 8\x22 v2")]
    result = read(save([*text, empty]))
    assert result.column("user_agent") == ['Tab 8" v2', 'Tab 8" v2', None]
    assert result.rows[2] == {"key": "192.0.2.1", "time": micros("2026-01-15"), "status": 408}
    assert [(r["line"], r["record"]) for r in result.rejects] == [(2, text[1].encode())]
