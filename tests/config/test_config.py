import tomllib
from datetime import timedelta

import pytest

from streamgom import ConfigError
from streamgom.config import Config, load_config, parse_config
from streamgom.config.base import format_duration, parse_duration
from streamgom.config.reference import JOBS, sections


@pytest.mark.parametrize(
    "spelling", ["90m", "1h30m", "1.5h", "1 hour 30 Min", "5400", 5400, 5400.0]
)
def test_durations_are_read_as_people_write_them(spelling):
    assert parse_duration(spelling) == timedelta(minutes=90)


@pytest.mark.parametrize("spelling", ["", "m", "-5m", "5 months", "1h30", "1e9", "999999d", True])
def test_what_is_not_clearly_a_duration_is_refused(spelling):
    with pytest.raises(ValueError, match=r"not a duration|100 years"):
        parse_duration(spelling)


@pytest.mark.parametrize("text", ["0s", "0.25s", "90s", "30m", "36h", "2d"])
def test_a_duration_is_written_in_its_largest_unit(text):
    assert format_duration(parse_duration(text)) == text


def test_every_problem_is_listed_with_its_place_and_fix(tmp_path):
    path = tmp_path / "web.toml"
    path.write_text('[input]\nlateness = "soon"\n[job]\ngapp = "5m"\n')
    with pytest.raises(ConfigError) as caught:
        load_config(path)
    assert str(caught.value).splitlines() == [
        f"{path}: input.lateness: 'soon' is not a duration; write one like 30m, 90s or 1h30m",
        f"{path}: job: unknown key 'gapp'; did you mean 'gap'?",
    ]


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"job": {"kind": "session"}}, "did you mean 'sessions'"),
        ({"sinks": {}}, "did you mean 'sink'"),
        ({"job": {"kind": "flows"}, "input": {"format": "json"}}, "reads the format pcap"),
        ({"name": "my/pipeline"}, "name: write a short name of letters"),
        ({"sink": {"file_size": "big"}}, "'big' is not a size; write one like 512MiB"),
        ({"run": {"memory": 512}}, "at least 1.0MiB; a number with no unit is bytes"),
    ],
)
def test_mistakes_are_named(sections, message):
    with pytest.raises(ConfigError, match=message):
        parse_config(sections)


def test_a_config_saved_on_windows_is_read(tmp_path):
    path = tmp_path / "web.toml"
    path.write_bytes(b'\xef\xbb\xbfname = "web"\r\n[job]\r\ngap = "5m"\r\n')
    assert load_config(path).job.gap == timedelta(minutes=5)


def test_a_zone_is_found_alike_for_input_and_statements():
    zone = {"timezone": "america/new york"}
    config = parse_config({"input": zone, "job": {"kind": "statements", "amount": "a", **zone}})
    assert config.input.timezone == config.job.timezone == "America/New_York"


def test_a_secret_is_the_same_from_the_environment_and_from_a_file_saved_on_windows(
    tmp_path, monkeypatch
):
    path, secret = tmp_path / "secret", "0123456789abcdef"
    monkeypatch.setenv("STREAMGOM_KEY_SECRET", secret)
    path.write_text(f"{secret}\r\n", "utf-8-sig")
    for settings in ({"hash_keys": True}, {"key_secret_file": path}):
        assert parse_config({"input": settings}).input.key_secret() == secret.encode()
    path.write_text(secret, "utf-16")
    with pytest.raises(ConfigError, match=r"input.key_secret_file: .* not UTF-8"):
        parse_config({"input": {"key_secret_file": path}}).input.key_secret()


def test_the_documented_defaults_are_the_real_ones():
    lines = []
    for section in sections():
        assert all(entry.description for entry in section.entries), section.name
        if section.kind in (None, next(iter(JOBS))):
            lines += [f"[{section.name}]"] if section.name else []
            lines += [f"{e.key} = {e.default}" for e in section.entries if e.default is not None]
    assert parse_config(tomllib.loads("\n".join(lines))).model_dump() == Config().model_dump()
