import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow.dataset as ds
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from streamgom.cli.app import COMMANDS, build_app
from streamgom.config import load_config
from tests.servers.commands import run_streamgom
from tests.servers.waiting import wait_until

PROGRAM = [sys.executable, "-m", "streamgom"]


def line(client="192.0.2.1", second=0, path="/"):
    time = f"05/Jan/2026:09:{second // 60:02}:{second % 60:02} +0000"
    return f'{client} - - [{time}] "GET {path} HTTP/1.1" 200 10 "-" "Agent"\n'


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "access.log"
    path.write_text(line() + line(second=5, path="/b") + "cut off\n" + line("192.0.2.2", 2000))
    return path


def invoke(*arguments):
    return CliRunner().invoke(
        build_app(), list(map(str, arguments)), prog_name="streamgom", catch_exceptions=False
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_examples(command):
    assert f"streamgom {command} " in invoke(command, "--help").stdout.split("Examples:")[1]


@pytest.mark.parametrize("command", ["sessions", "flows", "statements"])
def test_a_long_help_has_every_flag_once_in_sections_and_the_common_ones_first(command):
    shown = invoke(command, "--help").stdout
    _, common, *others = re.split(r"(?m)^\w[\w ]+:$", shown)[1:]
    flags = re.findall(r"(?m)^  (?:-h, )?(--[\w-]+)", shown)
    options = get_command(build_app(command)).commands[command].params[1:]
    assert sorted(flags) == sorted(["--help", *(option.opts[0] for option in options)])
    assert "--to " in common and "--spill " in others[-1] and len(others) > 2


def imported_by(*arguments):
    command = [sys.executable, "-v", *PROGRAM[1:], *arguments]
    trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return set(re.findall(r"import '([\w.]+)' #", trace))


def test_help_lists_every_command_and_loads_no_heavy_library():
    assert run_streamgom("--help").stdout.split() == invoke("--help").stdout.split()
    loaded = imported_by("--help")
    assert "typer" in loaded
    assert not loaded & {"pyarrow", "numpy", "pydantic", "rich"}


def test_a_run_from_a_log_to_parquet_loads_only_what_it_uses(log):
    loaded = imported_by("sessions", log, "--to", "out")
    assert {"pyarrow.parquet", "streamgom.cli.sessions"} <= loaded
    libraries = "aiokafka asyncio cassandra fastavro faust jinja2 pandas rich tomllib"
    parts = "numpy.ma numpy.random pyarrow.acero pyarrow.csv pyarrow.dataset pyarrow.json"
    own = "cli.query formats.packets jobs.flows kafka plan report sink.cost.choice sink.payload"
    assert not loaded & {*libraries.split(), *parts.split()}
    assert not loaded & {f"streamgom.{name}" for name in own.split()}


def test_json_is_all_that_stdout_holds(log):
    result = invoke("sessions", log, "--json")
    counts = {"read": 4, "events": 3, "filtered": 0, "late": 0, "rejected": 1, "results": 2}
    assert json.loads(result.stdout) == counts
    assert "access.log:3" in result.stderr


def test_without_a_destination_the_first_rows_are_shown_and_nothing_is_written(log):
    shown = invoke("sessions", log).stdout
    assert shown.index("192.0.2.1") < shown.index("192.0.2.2") < shown.index("2 sessions")
    assert list(log.parent.iterdir()) == [log]


def test_a_log_cannot_drive_the_terminal(log):
    log.write_text(line(path="/\x1b[2J") + "\x1b]0;title\x07\n")
    result = run_streamgom("sessions", log, env={"COLUMNS": "300"})
    assert "/\\x1b[2J" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["sessions", "access.log", "--gap", "soon"], 2, "--gap: 'soon' is not a duration"),
        (["sessions", "missing.log", "--aggregate", "n=summ(a)"], 2, "--aggregate n, at char"),
        (["sessions", "access.log", "--field", "lower(path)"], 2, "has no name"),
        (["sessions", "access.log", "--memory", "lots"], 2, "--memory"),
        (["sessions", "access.log", "--overwrite"], 2, "add --to"),
        (["statements", "access.log"], 2, "give either --amount, or --debit and --credit"),
        (["sessions", "access.log", "--where", "`status`"], 2, "--where: '`status`' is not"),
        (["sessions", "access.log", "--to", "out.csv"], 2, "a destination is a folder"),
        (["init", "access.log", "--name", "my site"], 2, "--name: write a short name"),
        (["init", "access.log", "--to", "ftp://x"], 2, "not a destination"),
        (["report", "access.log"], 2, "streamgom sessions FILE --to FOLDER"),
        (["run", "missing.toml", "access.log"], 2, "streamgom init"),
        (["sessions", "missing.log"], 3, "missing.log"),
        (["sessions", "access.log", "--strict"], 3, "access.log:3"),
        (["sessions", "access.log", "--format", "squid"], 3, "none of the 4 records"),
        (["sessions", "access.log", "--to", "access.log/out"], 2, "access.log"),
    ],
)
def test_a_mistake_gets_a_message_and_its_exit_code(log, arguments, code, message):
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr


def test_a_filled_folder_takes_other_input_only_with_overwrite(log):
    assert [invoke("sessions", log, "--to", "out").exit_code for _ in range(2)] == [0, 0]
    log.write_text(line("192.0.2.9"))
    assert invoke("sessions", log, "--to", "out").exit_code == 4
    assert invoke("sessions", log, "--to", "out", "--overwrite").exit_code == 0
    files = list(map(str, log.parent.glob("out/**/*.parquet")))
    assert ds.dataset(files).to_table()["key"].to_pylist() == ["192.0.2.9"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_no_output(log, stop):
    command = [*PROGRAM, "sessions", "-", "--to", "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        run.stdin.write((line() + "cut off\n").encode() * 200_000)
        run.stdin.flush()
        wait_until((log.parent / "out").exists, "the destination to be opened")
        run.send_signal(stop)
        assert run.wait(60) == 130
        assert b"Traceback" not in run.stderr.read()
    assert [path for path in log.parent.glob("out/**/*") if path.is_file()] == []


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_ends_a_run_quietly(log, flags):
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*PROGRAM, "sessions", log, *flags], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert run.returncode == 141
    assert b"Traceback" not in run.stderr


def test_a_full_disk_under_stdout_is_one_message(log):
    with Path("/dev/full").open("w") as full:
        run = subprocess.run([*PROGRAM, "sessions", log], stdout=full, stderr=subprocess.PIPE)
    assert run.returncode == 5
    assert run.stderr.endswith(b"error: cannot write the output: No space left on device\n")


def test_a_run_needs_no_stderr(log):
    command = ["sh", "-c", '"$@" 2>&-', "sh", *PROGRAM, "sessions", log, "--json"]
    assert json.loads(subprocess.check_output(command))["results"] == 2


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_bars_and_colour_unless_told_not_to(log, no_colour):
    log.write_text((line() + "cut off\n") * 60_000)
    screen, terminal = pty.openpty()
    env = os.environ | {"TERM": "xterm-256color", "NO_COLOR": no_colour}
    with subprocess.Popen([*PROGRAM, "sessions", log, "--json"], stderr=terminal, env=env):
        os.close(terminal)
        shown = b""
        with (
            os.fdopen(screen, "rb", buffering=0) as output,
            pytest.raises(OSError, match="Input/output"),
        ):
            while True:
                shown += output.read(4096)
    assert b"Reading" in shown
    assert (b"\x1b[33m" in shown) == (not no_colour)


def test_completion_offers_flags():
    env = {"_STREAMGOM_COMPLETE": "complete_bash", "COMP_WORDS": "streamgom sessions --ga"}
    assert run_streamgom(env=env | {"COMP_CWORD": "2"}).stdout.split() == ["--gap"]


def test_init_writes_a_config_that_runs_and_never_replaces_one(log):
    assert invoke("init", log, "--where", 'path ~ "^/b"', "--skip-bots").exit_code == 0
    config = load_config("streamgom.toml")
    assert (config.input.where, config.input.skip_bots) == (('path ~ "^/b"',), True)
    assert '# gap = "30m"' in (log.parent / "streamgom.toml").read_text()
    assert json.loads(invoke("run", "streamgom.toml", log, "--json").stdout)["filtered"] == 2
    assert invoke("init", log).exit_code == 2


@pytest.mark.parametrize("place", ["new/", "./old", "cassandra://127.0.0.1/web"])
def test_a_destination_without_its_flag_is_told_so(log, place):
    assert invoke("sessions", log, "--to", "old").exit_code == 0
    result = invoke("sessions", log, place)
    assert result.exit_code == 3
    assert "put --to before it" in result.stderr


def test_a_missing_log_is_not_taken_for_a_destination(log):
    for arguments in ([log, "other.log"], ["logs/"], ["other.log", "new/"]):
        result = invoke("sessions", *arguments)
        assert result.exit_code == 3
        assert "--to" not in result.stderr
