import json
import logging
from datetime import timedelta

import pytest

from streamgom.errors import ConfigError
from streamgom.service import metrics
from streamgom.service.health import Health, listening, parse_address
from streamgom.service.logs import JsonFormatter, LibraryRepeats
from tests.servers.process import free_port, http_get


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def health(clock):
    return Health(timedelta(seconds=60), clock)


@pytest.fixture
def get(health):
    port = free_port()
    with listening(str(port), health, 'we"b'):
        yield lambda path: http_get(f"http://127.0.0.1:{port}{path}")


def test_a_process_is_ready_once_every_role_has_gone_round_and_until_it_drains(health, get):
    assert get("/readyz") == (503, "starting\n")
    consumer, reducer = health.watch("consumer"), health.watch("reducer")
    consumer()
    assert get("/readyz") == (503, "the reducer is starting\n")
    reducer()
    assert get("/readyz?verbose") == (200, "ok\n")
    health.drain()
    assert get("/readyz") == (503, "draining\n")
    assert get("/healthz") == (200, "ok\n")


def test_one_stalled_role_fails_liveness_until_it_moves_again(health, clock, get):
    consumer, reducer = health.watch("consumer"), health.watch("reducer")
    reducer()
    clock.now = 60
    consumer()
    assert get("/healthz")[0] == 200
    clock.now = 61
    assert get("/healthz") == (503, "the reducer has made no progress for 61 s\n")
    assert get("/readyz")[0] == 503
    assert 'progress_age_seconds{pipeline="we\\"b",role="reducer"} 61.0' in get("/metrics")[1]
    reducer()
    assert get("/healthz")[0] == 200


def test_a_partition_that_moved_away_is_no_longer_reported(get):
    metrics.INPUT_LAG.labels(907).set(5)
    metrics.OPEN_KEYS.labels(907).set(6)
    metrics.forget_partition(907)
    metrics.forget_reducer(908)
    text = get("/metrics")[1]
    assert 'partition="907"' not in text
    assert 'reducer="907"} 6.0' in text


def test_an_unknown_path_is_not_echoed(get):
    assert get("/<script>") == (404, "try /healthz, /readyz or /metrics\n")


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("9464", ("127.0.0.1", 9464)),
        (":9464", ("127.0.0.1", 9464)),
        (" localhost:80 ", ("localhost", 80)),
        ("0.0.0.0:9464", ("0.0.0.0", 9464)),
        ("[::1]:9464", ("::1", 9464)),
        ("fd00::7:9464", ("fd00::7", 9464)),
    ],
)
def test_an_address_without_a_host_is_the_loopback(text, address):
    assert parse_address(text) == address


@pytest.mark.parametrize("text", ["", "localhost", "0", ":70000", "http://localhost:80", "a:-1"])
def test_a_bad_address_is_refused_with_an_example(text):
    with pytest.raises(ConfigError, match="such as 9464"):
        parse_address(text)


def test_a_port_in_use_is_named(health):
    port = str(free_port())
    with (
        listening(port, health, "web"),
        pytest.raises(ConfigError, match=f"{port}: Address already in use"),
        listening(port, health, "web"),
    ):
        pass


def test_a_log_record_is_one_line_of_json_whatever_its_text():
    error = ValueError("bad")
    record = logging.makeLogRecord(
        {
            "name": "streamgom.service",
            "levelname": "WARNING",
            "created": 86_400.5,
            "msg": "cannot read %s",
            "args": ("a\nb\x1b[2J\x9b\udcff",),
            "exc_info": (ValueError, error, None),
            "wait": timedelta(seconds=2),
        }
    )
    line = JsonFormatter(pipeline="web").format(record)
    assert line.isascii()
    assert line.isprintable()
    assert json.loads(line) == {
        "time": "1970-01-02T00:00:00.500+00:00",
        "level": "warning",
        "message": "cannot read a\nb\x1b[2J\x9b\udcff",
        "logger": "streamgom.service",
        "pipeline": "web",
        "wait": "0:00:02",
        "traceback": "ValueError: bad",
    }


def test_a_library_repeats_itself_twice_a_minute_and_streamgom_as_often_as_it_likes():
    repeats = LibraryRepeats()

    def shown(name, line):
        records = ({"name": name, "lineno": line, "created": second} for second in range(70))
        return [each["created"] for each in records if repeats.filter(logging.makeLogRecord(each))]

    assert shown("aiokafka.conn", 1) == [0, 30, 60]
    assert shown("aiokafka.conn", 2) == [0, 30, 60]
    assert shown("streamgom.service.worker", 3) == list(range(70))
