"""The examples in the docs work as written.

A page's blocks run in order, in a folder that holds `examples/` and the files of `samples`. An `sh`
block runs if it starts with one of `RUNNABLE`; a command that needs a server belongs in `console`.
The tutorial starts its own servers, and tutorial.py follows it.
"""

import itertools
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import streamgom
from examples.traffic import write
from examples.visits import generate
from streamgom.config import load_config, parse_config
from tests import captures
from tests.docs.pages import PAGES, ROOT, TUTORIAL, blocks, name_of

RUNNABLE = ("streamgom", "python -m examples")
LEDGER = """\
account,time,amount
A-1001,2026-01-05T09:00:00Z,250.00
A-1002,2026-01-09T12:30:00Z,80.10
A-1001,2026-01-20T16:45:00Z,-19.99
A-1001,2026-02-02T08:15:00Z,-40.00
"""
#: The keyspaces that the docs' CQL reads: each one's input and config.
KEYSPACES = {
    "web": ("access.log", {"sink": {"cassandra": {"lookups": "time"}}}),
    "net": (
        "capture.pcap",
        {"job": {"kind": "flows"}, "sink": {"cassandra": {"lookups": "time,host"}}},
    ),
    "bank": (
        "ledger.csv",
        {
            "input": {"key": "account", "time": "time"},
            "job": {"kind": "statements", "amount": "amount"},
            "sink": {},
        },
    ),
}


def runnable(page):
    found = [] if page == TUTORIAL else blocks(page, "sh", "python")
    return [block for block in found if block[0] == "python" or block[2].startswith(RUNNABLE)]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name in ("access.log", "events.jsonl", "events.parquet"):
        write(folder / name, generate(5000))
    captures.write_capture(folder / "capture.pcap", captures.traffic(50))
    (folder / "ledger.csv").write_text(LEDGER)
    return folder


def as_shell_script(page):
    """Python blocks that follow one another share a process, and keep the page's line numbers."""
    script = []
    for language, run in itertools.groupby(runnable(page), lambda block: block[0]):
        if language == "sh":
            script += [code for _, _, code in run]
        else:
            source = ""
            for _, line, code in run:
                source += "\n" * (line - 1 - source.count("\n")) + code
            script.append(f"cat > example.py <<'END'\n{source}END\npython example.py\n")
    return "".join(script)


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=name_of)
def test_commands_and_python_run(page, samples, tmp_path):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    finished = subprocess.run(
        ["bash", "-exc", as_shell_script(page)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "HOME": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    assert "Traceback" not in finished.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=name_of)
def test_toml_blocks_are_valid_configs(page, samples, monkeypatch):
    monkeypatch.chdir(samples)
    for _, line, text in blocks(page, "toml"):
        parse_config(tomllib.loads(text), f"{name_of(page)}:{line}")


def test_the_example_configs_are_valid():
    configs = [load_config(path) for path in ROOT.glob("examples/*.toml")]
    assert "web" in {config.name for config in configs}


def test_cql_runs_on_the_tables_that_streamgom_writes(cassandra, samples, unique):
    for keyspace, (file, config) in KEYSPACES.items():
        sink = config["sink"] | {"to": cassandra.url(f"{unique}_{keyspace}")}
        streamgom.run(config | {"sink": sink}, samples / file)
    text = "".join(code for page in PAGES for _, _, code in blocks(page, "cql"))
    text = re.sub(rf"\b({'|'.join(KEYSPACES)})\.", rf"{unique}_\1.", re.sub("--.*", "", text))
    statements = [statement for statement in text.split(";") if statement.strip()]
    assert statements
    with cassandra.session() as cql:
        for statement in statements:
            print(statement)  # shown if it fails
            cql.execute(statement)
