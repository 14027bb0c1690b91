"""Running the `streamgom` command as a user does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import tomli_w

from tests.servers.process import Process
from tests.servers.waiting import PATIENCE_SECONDS

STREAMGOM = Path(sys.executable).with_name("streamgom")


def run_streamgom(*arguments, exit_code=0, env=None, timeout=PATIENCE_SECONDS, **options):
    """Run a command to its end. `exit_code=None` accepts any."""
    finished = subprocess.run(
        [STREAMGOM, *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    if exit_code not in (None, finished.returncode):
        output = finished.stdout + finished.stderr
        raise AssertionError(f"{arguments} exited with {finished.returncode}:\n{output}")
    return finished


def streamgom_process(*arguments, log_path, **options):
    """A command to run in the background, not yet started."""
    return Process([STREAMGOM, *arguments], log_path, **options)


def write_config(path, **sections):
    """Write TOML: `write_config(path, name="web", kafka={"brokers": ...})`."""
    with_paths_as_text = json.loads(json.dumps(sections, default=str))
    path.write_text(tomli_w.dumps(with_paths_as_text), encoding="utf-8")
    return path
