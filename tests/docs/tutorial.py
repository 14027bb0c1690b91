"""`make tutorial`: follows docs/tutorial.md as written, in this checkout and in one shell.

A `text` block is what the `sh` block before it prints, where `...` stands for anything. A block
that only reads is repeated until it prints that, as the service works in the background.
"""

import doctest
import itertools
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from functools import partial

import pytest

from tests.docs.pages import ROOT, TUTORIAL, blocks
from tests.servers import stack
from tests.servers.waiting import wait_until

READING = ("streamgom status", "streamgom query", "cql")
DONE = "--- the block is done ---"


@contextmanager
def shell():
    """Gives a function that runs commands and returns their stdout. A failed one ends the shell."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    bash = subprocess.Popen(["bash", "-e"], cwd=ROOT, start_new_session=True, **pipes)

    def run(commands):
        print(f"{{ {commands}}} </dev/null; echo '{DONE}'", file=bash.stdin, flush=True)
        lines = []
        for line in bash.stdout:
            if line.strip() == DONE:
                return "".join(lines)
            lines.append(line)
        pytest.fail(f"this failed:\n{commands}{''.join(lines)}")

    with bash:
        try:
            yield run
        finally:
            with suppress(ProcessLookupError):
                os.killpg(bash.pid, signal.SIGKILL)


def steps():
    """Each block of commands, with the output that the page shows for it, if any."""
    found = [*blocks(TUTORIAL, "sh", "text"), ("sh", 0, "")]
    for (language, _, commands), (following, _, output) in itertools.pairwise(found):
        if language == "sh":
            yield commands, output if following == "text" else None


def prints(run, commands, expected):
    print(printed := run(commands))
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(expected, printed, flags)


@pytest.mark.timeout(1800)
def test_the_tutorial_works_as_written(request):
    assert not stack.keeper_pid(), "a stack is running; `make stack-stop` stops it"
    request.addfinalizer(stack.stop)
    with shell() as run:
        for commands, expected in steps():
            print(commands)
            if expected is None:
                print(run(commands))
            elif commands.startswith(READING):
                reading = partial(prints, run, f"{commands.strip()} || true\n", expected)
                wait_until(reading, f"this output:\n{expected}", every=2)
            else:
                assert prints(run, commands, expected), expected
