"""What the command leaves unimported, and that it still comes when it is needed."""

import subprocess
import sys

SLOW = {
    *("pyarrow._compute", "email", "asyncio", "rich", "sqlglot", "pandas", "fastavro", "tenacity"),
    *("aiokafka", "cassandra", "pyiceberg", "obstore", "google.protobuf"),
}
DEFERRING = """
import sys
from concurrent.futures import ThreadPoolExecutor
from streamgom.cli.deferred import defer_slow_work
defer_slow_work()

import pyarrow.compute
from importlib.metadata import entry_points
assert not {"pyarrow._compute", "email"} & set(sys.modules)
assert entry_points(name="streamgom")
numbers, early = pyarrow.array([3, 4]), pyarrow.compute
with ThreadPoolExecutor(8) as pool:
    taken = pool.map(lambda _: early.take(numbers, [1]).to_pylist(), range(8))
assert list(taken) == [[4]] * 8
assert pyarrow.compute.sum(numbers).as_py() == 7

from dataclasses import FrozenInstanceError, dataclass, field, replace
@dataclass(frozen=True, order=True)
class Pair:
    left: int
    right: tuple = field(default_factory=tuple)
pair = replace(Pair(0), left=1)
assert {pair} == {Pair(1, right=())} and Pair(0) < pair and repr(pair) == "Pair(left=1, right=())"
try:
    pair.left = 2
except FrozenInstanceError:
    print("frozen")
"""


def test_deferred_modules_and_methods_work_at_their_first_use():
    assert subprocess.check_output([sys.executable, "-c", DEFERRING]) == b"frozen\n"


def test_a_plain_log_needs_none_of_the_slow_modules(tmp_path):
    log = tmp_path / "access.log"
    log.write_text('10.0.0.1 - - [05/Jan/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "x"\n' * 9)
    command = [sys.executable, "-X", "importtime", "-m", "streamgom", "sessions", log]
    done = subprocess.run([*command, "--to", tmp_path / "out"], capture_output=True, text=True)
    assert done.stdout.startswith("1 session in"), done.stderr
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyarrow.parquet" in imported
    assert not imported & SLOW
