"""What the command leaves unimported, and that it still comes when it is needed."""

import subprocess
import sys

DEFERRING = """
import sys
from concurrent.futures import ThreadPoolExecutor
from streamgom.cli.deferred import SLOW_MODULES, Deferring
sys.meta_path.insert(0, Deferring(SLOW_MODULES))

import pyarrow.compute
from importlib.metadata import entry_points
assert not {"pyarrow._compute", "email"} & set(sys.modules)
assert entry_points(name="streamgom")
numbers, early = pyarrow.array([3, 4]), pyarrow.compute
with ThreadPoolExecutor(8) as pool:
    taken = pool.map(lambda _: early.take(numbers, [1]).to_pylist(), range(8))
assert list(taken) == [[4]] * 8
assert pyarrow.compute.sum(numbers).as_py() == 7
"""


def test_a_deferred_module_loads_at_its_first_use():
    subprocess.run([sys.executable, "-c", DEFERRING], check=True)
