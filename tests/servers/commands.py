"""Running the `streamgom` command as a user does."""

import json
import os
import subprocess
import sys
from pathlib import Path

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
    path.write_text("".join(_assignments(sections, prefix="")))
    return path


def _assignments(table, prefix):
    for key, value in table.items():
        name = prefix + json.dumps(key)
        if isinstance(value, dict):
            yield from _assignments(value, f"{name}.")
        else:
            yield f"{name} = {json.dumps(value, default=str, ensure_ascii=False)}\n"
