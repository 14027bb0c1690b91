"""A build of the released commit, in an environment of its own with that commit's dependencies."""

import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from tests.servers.process import Process
from tests.servers.programs import CACHE

#: It wrote version 1 of every stored format.
COMMIT = "8a8bc9b"
ROOT = Path(__file__).parents[2]
# A path to this checkout would hide the release's own code.
_APART = ("env", "-u", "PYTHONPATH")


class Release:
    """Builds it on first use, and keeps the build for later runs."""

    def __init__(self):
        self._home = CACHE / f"release-{COMMIT}-{sys.implementation.cache_tag}"
        self.python = self._home / "bin/python"
        self.program = self._home / "bin/streamgom"
        with FileLock(f"{self._home}.lock"):
            if not self.program.exists():
                self._build()

    def process(self, *arguments, log_path, **options):
        """A command to run in the background, not yet started."""
        return Process([*_APART, self.program, *arguments], log_path, **options)

    def run(self, *arguments, program=None, **options):
        """Run a command to its end, and give what it printed."""
        command = [*_APART, program or self.program, *map(str, arguments)]
        finished = subprocess.run(command, capture_output=True, text=True, **options)
        assert finished.returncode == 0, f"{arguments}:\n{finished.stderr}"
        return finished.stdout

    def _build(self):
        uv = Path(sys.executable).with_name("uv")
        with tempfile.TemporaryDirectory() as source:
            archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
            assert archive.returncode == 0, f"this clone lacks {COMMIT}: git fetch --unshallow"
            subprocess.run(["tar", "-xC", source], input=archive.stdout, check=True)
            pins = ["--constraints", "constraints.txt", "--build-constraints", "constraints.txt"]
            for command in (
                ["venv", "--clear", "--python", sys.executable, self._home],
                ["pip", "install", "--compile-bytecode", "--python", self.python, *pins, "."],
            ):
                subprocess.run([uv, "--quiet", *command], cwd=source, check=True)


if __name__ == "__main__":
    print(Release().program)
