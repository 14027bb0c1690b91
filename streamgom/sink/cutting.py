"""Cuts a result that is too large for its destination, so that it cannot stop a pipeline."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.model.arrays import as_arrow, as_numpy
from streamgom.model.job import RESULT_COLUMNS
from streamgom.model.times import show_time
from streamgom.problems import PROBLEMS, Kind
from streamgom.sink import payload, plain

#: Ends a text that was cut.
MARK = "…[cut]"
#: The member that a payload gains when anything in it was cut.
CUT = "_cut"
_WHOLE = [field.name for field in RESULT_COLUMNS]


def cut_row(row: pa.RecordBatch, most_bytes: int, versioned: bool = True) -> str:
    """One result's payload, with its longest texts and lists cut until it fits."""

    def encode(longest: int) -> pa.Array:
        cut = {
            name: row[name] if name in _WHOLE else _cut(row[name], longest)
            for name in row.schema.names
        }
        return payload.encode(pa.record_batch({**cut, CUT: as_arrow(np.ones(1, bool))}), versioned)

    return _fitting(encode, most_bytes)


def cut_item(item: pa.Array, most_bytes: int) -> str:
    """The same for one item of a list."""
    return _fitting(lambda longest: payload.encode_values(_cut(item, longest)), most_bytes)


def report_cut(place: object, row: pa.RecordBatch, setting: str) -> None:
    start = show_time(int(as_numpy(row["start"])[0]))
    PROBLEMS.report(
        Kind.SET_ASIDE,
        f"{place}: the result {row['id'][0].as_py()} of {start} is too large, and is stored with "
        f'its longest values cut and the mark "{CUT}"; to store them whole, raise {setting}',
        str(place),
    )


def _fitting(encode: Callable[[int], pa.Array], most_bytes: int) -> str:
    longest = most_bytes // 2
    while len((written := encode(longest)[0]).as_buffer()) > most_bytes and longest:
        longest //= 2
    return str(written.as_py())


def _cut(array: pa.Array, longest: int) -> pa.Array:
    """With no text, bytes or list longer than that. It reads back as the same type."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _cut(array.dictionary_decode(), longest)
    if pa.types.is_struct(kind):
        members = [_cut(member, longest) for member in array.flatten()]
        return pa.StructArray.from_arrays(members, kind.names, mask=array.is_null())
    if plain.is_list(kind):
        offsets, items = plain.items_of(array)
        lists = pa.ListArray.from_arrays(offsets, _cut(items, longest), mask=array.is_null())
        return lists if pa.types.is_fixed_size_list(kind) else pc.list_slice(lists, 0, longest or 1)
    if plain.is_text(kind):
        texts = array.cast(pa.large_string())
        shortened = payload.join(pc.utf8_slice_codeunits(texts, 0, longest), MARK)
        return pc.if_else(pc.greater(pc.utf8_length(texts), longest), shortened, texts)
    if plain.is_binary(kind) and not pa.types.is_fixed_size_binary(kind):
        return pc.binary_slice(array.cast(pa.large_binary()), 0, longest)
    return array
