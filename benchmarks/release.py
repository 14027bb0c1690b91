"""The released commit as one more engine, so that a change is measured in paired runs."""

from dataclasses import replace

from benchmarks.harness import Engine, Options
from tests.compat.release import COMMIT, Release


def released(ours: Engine, options: Options, name: str = "release") -> list[Engine]:
    """The same command and checks on a build of that commit, which is made only if it is wanted."""
    if not options.wants(name):
        return []
    # A path to this checkout would hide the release's own code.
    program = ["env", "-u", "PYTHONPATH", Release().program]

    def command(folder):
        return [*program, *ours.command(folder)[1:]]

    return [replace(ours, name=name, version=COMMIT, command=command)]
