"""Records that are not one to a line: JSON in batches, and lines that a runtime split."""

import gzip
import json

import pytest

from streamgom.config.input import InputSettings
from streamgom.formats.decoders import decoder_for
from streamgom.formats.limits import LONGEST_RECORD
from streamgom.model.records import ITEM, ITEM_TEXT
from tests.formats.reading import WEB, as_records, from_topic, read, replayed
from tests.formats.samples import ALL, combined, lines, only, requests

EVENTS = requests()
OBJECTS = [{"client": event["key"]} | only(ALL[1:], [event])[0] for event in EVENTS]
LINES = lines()


def attributes(values):
    typed = {str: "stringValue", int: "intValue"}
    return [{"key": k, "value": {typed[type(v)]: str(v)}} for k, v in values.items()]


def otlp(records, service="web"):
    resource = {"attributes": attributes({"service.name": service})}
    scopes = [
        {"scope": {}, "logRecords": part, "schemaUrl": ""} for part in (records[:3], records[3:])
    ]
    return {"resourceLogs": [{"resource": resource, "scopeLogs": scopes}]}


def bodies(text):
    return [{"observedTimeUnixNano": "1" * 19, "body": {"stringValue": line}} for line in text]


def in_attributes(event):
    names = ("client.address", "url.path", "http.response.status_code", "http.response.body.bytes")
    names += ("http.request.referrer", "user_agent.original")
    values = dict(zip(names, (event[name] for name in ALL if name != "time"), strict=True))
    return {"timeUnixNano": f"{event['time']}000", "attributes": attributes(values)}


#: By name: the text of a batch of the events in a slice.
BATCHES = {
    "glued": lambda s: "".join(map(json.dumps, OBJECTS[s])),
    "spaced": lambda s: " ".join(map(json.dumps, OBJECTS[s])),
    "lines": lambda s: "\n".join(map(json.dumps, OBJECTS[s])),
    "array": lambda s: json.dumps(OBJECTS[s]),
    "azure": lambda s: json.dumps({"records": OBJECTS[s]}),
    "indented": lambda s: json.dumps({"Records": OBJECTS[s], "next": {"a": [1]}}, indent=1),
    "an item a line": lambda s: '{"records":[\n' + ",\n".join(map(json.dumps, OBJECTS[s])) + "\n]}",
    "any name": lambda s: json.dumps({"links": [{"a": 1}], "count": 7, "visits": OBJECTS[s]}),
    "with a time": lambda s: json.dumps({"time": 1768469405, "events": OBJECTS[s]}),
    "with a message": lambda s: json.dumps({"message": "ok", "data": OBJECTS[s]}),
    "cloudwatch": lambda s: json.dumps(
        {"logGroup": "web", "logEvents": [{"timestamp": 1, "message": line} for line in LINES[s]]}
    ),
    "otlp": lambda s: json.dumps(otlp(bodies(LINES[s]))),
    "otlp attributes": lambda s: json.dumps(otlp(list(map(in_attributes, EVENTS[s])))),
}


def batches(name, size=10):
    return [BATCHES[name](slice(start, start + size)) for start in range(0, len(EVENTS), size)]


def check_agreement(path, **settings):
    """Whole, in small blocks, from any record on, and through `replay`."""
    whole = read(path, **settings)
    small = read(path, block_bytes=333, **settings)
    assert (small.outcome, small.rejects, small.lines) == (
        whole.outcome,
        whole.rejects,
        whole.lines,
    )
    assert replayed(path, **settings).outcome == whole.outcome
    for number in (1, len(whole.events) // 2, len(whole.events) - 1):
        rest = read(path, start=whole.events[number]["position"], **settings)
        assert rest.events == whole.events[number:]
    return whole


@pytest.mark.parametrize("between", ["\n", ""])
@pytest.mark.parametrize("name", BATCHES)
def test_a_file_of_batches_gives_their_events(save, name, between):
    result = check_agreement(save(between.join(batches(name))))
    assert (result.rows, result.rejects, result.warnings) == (only(ALL, EVENTS), [], [])


@pytest.mark.parametrize("name", BATCHES)
def test_a_kafka_record_may_be_a_batch_whose_events_share_its_offset(name):
    result = from_topic(LINES[0], *batches(name), '{"records": []}', LINES[0])
    assert (result.rows[1:-1], result.rejects) == (only(ALL, EVENTS), [])
    assert result.column("position") == [0, *(1 + n // 10 for n in range(40)), 6]


def test_each_item_has_its_own_outcome_number_and_text():
    items = [OBJECTS[0], {"time": 1}, OBJECTS[1] | {"status": 500}, OBJECTS[2]]
    records = as_records([LINES[0], json.dumps({"records": items})])
    decoder = decoder_for(None, InputSettings(where=["status < 500"]), WEB)

    decoded = decoder.decode(records, 0, items=True)

    assert decoded.events[ITEM].to_pylist() == [0, 1, 4]
    assert json.loads(decoded.events[ITEM_TEXT][2].as_py()) == OBJECTS[2]
    [reject] = decoded.rejects.to_pylist()
    assert (reject["position"], reject[ITEM], reject["record"]) == (1, 2, b'{"time": 1}')
    assert decoded.filtered == 1


@pytest.mark.parametrize("name", ["glued", "azure", "otlp"])
def test_a_files_batch_may_be_longer_than_a_record(save, name):
    text = BATCHES[name](slice(None))
    if name == "glued":
        text *= 200
    else:
        large = {"records": OBJECTS * 200} if name == "azure" else otlp(bodies(LINES * 200))
        text = json.dumps(large)
    assert len(text) > LONGEST_RECORD
    result = read(save(gzip.compress(text.encode(), 1)), block_bytes=1 << 16)
    assert (result.rows, result.rejects) == (only(ALL, EVENTS) * 200, [])


@pytest.mark.parametrize("name", ["glued", "azure"])
def test_one_batch_among_ordinary_lines_is_taken_apart(save, name):
    text = list(map(json.dumps, OBJECTS))
    path = save([*text[:19], BATCHES[name](slice(19, 22)), "junk", *text[22:]])
    result = check_agreement(path)
    assert (result.rows, [reject["line"] for reject in result.rejects]) == (only(ALL, EVENTS), [21])


@pytest.mark.parametrize("kept", [13, 20, 24, -2])
def test_an_object_that_is_cut_short_spoils_no_other(save, kept):
    texts = list(map(json.dumps, OBJECTS))
    text = "".join([*texts[:5], texts[5][:kept], *texts[6:]])
    for result in (read(save(text)), from_topic(text)):
        assert (result.rows, len(result.rejects)) == (only(ALL, EVENTS[:5] + EVENTS[6:]), 1)


def test_text_between_glued_objects_spoils_none(save):
    result = check_agreement(
        save(BATCHES["glued"](slice(5)) + "oops" + BATCHES["glued"](slice(5, 40)))
    )
    assert (result.rows, [r["record"] for r in result.rejects]) == (only(ALL, EVENTS), [b"oops"])


def test_a_remark_may_stand_above_indented_json(save):
    result = read(save(["# exported", BATCHES["indented"](slice(None))]))
    assert (result.rows, result.rejects) == (only(ALL, EVENTS), [])


def test_an_events_own_array_is_no_batch(save):
    order = OBJECTS[0] | {"records": OBJECTS[1:3]}
    nameless = {"time": 1768469405, "events": [], "mentions": OBJECTS[1:3]}
    for indent in (None, 1):
        texts = [json.dumps(each, indent=indent) for each in (order, nameless)]
        for result in (read(save(texts)), from_topic(*texts)):
            assert (result.rows, len(result.rejects)) == (only(ALL, EVENTS[:1]), 1)


def test_a_filter_on_an_otlp_resource_leaves_out_other_services(save):
    parts = [("web", LINES[:20]), ("db", ["checkpoint done"] * 5), ("web", LINES[20:])]
    resources = [otlp(bodies(text), name)["resourceLogs"][0] for name, text in parts]
    text, where = json.dumps({"resourceLogs": resources}), ["service.name = web"]
    for result in (check_agreement(save(text), where=where), from_topic(text, where=where)):
        assert (result.rows, result.filtered, result.rejects) == (only(ALL, EVENTS), 5, [])


def docker(text, stream, is_last):
    return json.dumps(
        {"log": text + "\n" * is_last, "stream": stream, "time": "2030-01-01T00:00:00Z"}
    )


def cri(text, stream, is_last):
    return f"2030-01-01T00:00:00.1Z {stream} {'F' if is_last else 'P'} {text}"


def split(runtime, line, size=16_384, stream="stdout"):
    starts = range(0, len(line), size)
    return [runtime(line[at : at + size], stream, at == starts[-1]) for at in starts]


@pytest.mark.parametrize("size", [16_384, 9_001])
@pytest.mark.parametrize("runtime", [docker, cri])
def test_split_lines_are_joined_though_another_stream_comes_between(save, runtime, size):
    events = [
        e | {"path": "/?" + "a b" * 12_000} if n % 9 == 2 else e for n, e in enumerate(EVENTS)
    ]
    parts = [split(runtime, line, size) for line in lines(events=events)]
    parts[11].insert(1, runtime("a warning", "stderr", True))
    text = [part for line in parts for part in line]

    result = check_agreement(save(text))

    assert result.rows == only(ALL, events)
    assert [reject["line"] for reject in result.rejects] == [text.index(parts[11][1]) + 1]


@pytest.mark.parametrize("runtime", [docker, cri])
def test_a_part_alone_is_rejected_and_in_a_growing_file_waits(save, runtime):
    head, tail = split(runtime, combined(path="/" + "a" * 20_000))
    result = from_topic(head, tail)
    assert (result.events, len(result.rejects)) == ([], 2)
    assert "have the shipper join" in result.reasons[0]
    path = save([*split(runtime, LINES[0]), head])
    assert (len(read(path).rejects), len(read(path, growing=True).rejects)) == (1, 0)


def test_parts_past_the_longest_record_are_rejected_and_spoil_no_other_line(save):
    long = split(cri, combined(path="/" + "a" * 3 * LONGEST_RECORD))
    result = read(save([*long, *split(cri, LINES[0])]), block_bytes=1 << 16)
    assert result.rows == only(ALL, EVENTS[:1])


def test_lines_whose_end_a_shipper_dropped_are_not_joined(save):
    text = [docker(line, "stdout", is_last=False) for line in LINES]
    assert read(save(text)).rows == only(ALL, EVENTS)
