from streamgom.model.events import Int64s, Mask

def write_runs(values: Int64s, indices: Int64s | None, bounds: Int64s) -> list[memoryview]:
    """For each share `i`, the run of `values[indices[bounds[i]:bounds[i + 1]]]`."""

def read_runs(data: bytes, places: Int64s, kept: Mask | None) -> tuple[Int64s, Int64s]:
    """The `kept` values of the runs at `places`, and each run's bounds among them.

    `places` are moved past the runs. `data` must end with eight spare bytes.
    """
