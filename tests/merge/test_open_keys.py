import numpy as np
import pyarrow as pa
import pytest

from streamgom.merge.open_keys import KeyStates, OpenKeys

WORDS = ["a", None, "longer than a view holds", "a"]
COLUMNS = [
    pa.array(WORDS),
    pa.array(WORDS, pa.string_view()),
    pa.array(WORDS, pa.large_string()),
    pa.array(WORDS).dictionary_encode(),
    pa.array([7, None, 9, 7]).dictionary_encode(),
    pa.array([[1], None, [], [2, 3]]),
]


def states(column, first):
    numbers = np.arange(first, first + len(column))
    keys, state = pa.array(map(str, numbers)), pa.record_batch({"kept": column})
    return KeyStates(keys, numbers.astype(np.uint64), state, numbers, numbers)


@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: str(column.type))
def test_a_jobs_state_comes_back_with_its_own_types(column):
    parts = [states(column, first) for first in (0, 4, 8)]
    schema, values = parts[0].state.schema, column.to_pylist()
    held = OpenKeys(schema)
    for part in parts:
        held.put(part)

    popped = held.pop(pa.array(["2", "9", "99"]), np.array([2, 9, 99], np.uint64))
    (due,) = held.pop_due(2)
    rest = held.peek()

    assert popped.schema == due.state.schema == rest.state.schema == schema
    assert popped["kept"].to_pylist() == [values[2], values[1], None]
    assert due.state["kept"].to_pylist() == values[:2]
    assert rest.state["kept"].to_pylist() == [values[n % 4] for n in (3, 4, 5, 6, 7, 8, 10, 11)]
