"""The Python API leaves the process as it found it."""

import asyncio
import signal
import subprocess
import sys

from streamgom.replay.command import _stopping_on_signals
from tests.replay.logs import lines, write

# `signal.getsignal` does not see a handler that was set in C.
PROGRAM = """
import ctypes, faulthandler, gc, signal, sys, warnings

def handlers():
    found = {}
    for number in signal.valid_signals():
        action = (ctypes.c_void_p * 32)()
        ctypes.CDLL(None).sigaction(int(number), None, action)
        found[number] = action[0]
    return found

gc.disable()
faulthandler.enable()
before = handlers()
import streamgom
log, out = sys.argv[1:]
names = {"key": "client", "time": "time"}
results = streamgom.sessions(log, **names)
assert len(results) == 1
assert handlers() == before
streamgom.run({"input": names, "sink": {"to": out}}, log, incremental=True)
assert handlers() == before
"""


def test_no_signal_handler_is_left_behind(tmp_path):
    log = write(tmp_path / "log", lines(range(100)))
    subprocess.run([sys.executable, "-c", PROGRAM, log, tmp_path / "out"], check=True)


def test_following_puts_the_earlier_handlers_back():
    async def follow():
        with _stopping_on_signals() as stop:
            signal.raise_signal(signal.SIGTERM)
            await stop.wait()

    def own(*_):
        raise AssertionError("the signal was for the follower")

    earlier = signal.signal(signal.SIGTERM, own)
    try:
        asyncio.run(follow())
        assert signal.getsignal(signal.SIGTERM) is own
    finally:
        signal.signal(signal.SIGTERM, earlier)
