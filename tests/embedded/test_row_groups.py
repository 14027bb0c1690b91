"""Small row groups are read together, each with its own dictionaries."""

import pyarrow as pa
import pyarrow.parquet as pq

import streamgom
from streamgom.formats.columnar.row_groups import RowGroups


def test_any_row_groups_give_the_same_sessions(tmp_path):
    count = 60
    events = pa.table(
        {
            "client": [f"10.0.0.{n % 4 + n // 20}" for n in range(count)],
            "time": pa.array([1_767_571_200 + 200 * n for n in range(count)], pa.timestamp("s")),
            "path": pa.array([f"/{n // 3}" for n in range(count)]).dictionary_encode(),
            "referrer": [None if n < 14 or n % 3 == 0 else f"r{n % 5}" for n in range(count)],
            "page": [{"title": f"t{n % 9}"} for n in range(count)],
        }
    )
    results = []
    for rows in (count, 7, 1):
        pq.write_table(events, path := tmp_path / f"{rows}.parquet", row_group_size=rows)
        found = streamgom.sessions(path, key="client", time="time", collect="referrer,page.title")
        results.append(found.sort_by("id").to_pylist())
    assert results[0] == results[1] == results[2]
    assert sum(row["events"] for row in results[0]) == count


def test_runs_of_groups_keep_to_both_limits(tmp_path):
    pq.write_table(pa.table({"n": range(25)}), path := tmp_path / "a.parquet", row_group_size=10)
    groups = RowGroups(lambda: pa.OSFile(str(path)))
    assert list(groups.neighbours(15, 1 << 20)) == [([0], 10), ([1, 2], 15)]
    assert list(groups.neighbours(99, 1)) == [([0], 10), ([1], 10), ([2], 5)]
