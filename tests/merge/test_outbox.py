import pyarrow as pa

from streamgom.merge.reducer.outbox import weigh


def test_rows_weigh_the_same_however_they_are_batched():
    rows = [{"a": "x" * n, "b": n % 2 == 0} if n % 3 else None for n in range(20)]
    pairs = pa.array([[("k", n)] * n for n in range(20)], pa.map_(pa.string(), pa.int64()))
    for column in (pa.array(rows), pa.array([rows[:n] for n in range(20)]), pairs):
        assert weigh(column) == weigh(column[:7]) + weigh(column[7:]) > weigh(column[7:])
