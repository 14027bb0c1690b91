"""streamgom with a sort of all records in place of group, order and merge: `FILE FOLDER`.

The reader, the job and the output are the product's own. The sort has every advantage: it compares
integers, moves no field but the key and the time, runs on every core, and has no memory budget.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa

from streamgom.config import parse_config
from streamgom.consumers.order import order
from streamgom.embedded.budget import Budget
from streamgom.formats.files import open_files
from streamgom.jobs import build_job
from streamgom.merge.merger import Merger
from streamgom.model._numbering import number_keys
from streamgom.model.arrays import as_arrow, as_numpy, valid_mask
from streamgom.model.events import KEY, TIME
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.sink.base import Description
from streamgom.sink.output import open_output

THREADS = os.cpu_count() or 1


def sessionize(job: Job, events: pa.RecordBatch, share: int) -> pa.RecordBatch:
    """Sort one thread's share of the keys by key and time, and run the job on it."""
    keys, rows = events.column(KEY), events.drop_columns(KEY)
    codes = as_numpy(keys.indices)
    mine = np.flatnonzero(codes % THREADS == share)
    indices = mine[np.lexsort((as_numpy(rows.column(TIME))[mine], codes[mine]))]

    sorted_codes = codes[indices]
    starts = np.flatnonzero(np.diff(sorted_codes, prepend=-1))
    names = keys.dictionary.take(as_arrow(sorted_codes[starts]))
    _, _, hashes = number_keys(names)
    lists = Lists(names, hashes, np.append(starts, len(indices)), indices, rows)

    merger = Merger(job)
    merger.add(order(job.fold(lists)))
    return merger.close("end")


def one_column(column: pa.ChunkedArray, is_key: bool) -> pa.Array:
    """Blocks' dictionaries are laid end to end, so no text is copied for each event."""
    if not pa.types.is_dictionary(column.type):
        return column.combine_chunks()
    texts = [chunk.dictionary for chunk in column.chunks]
    firsts = np.cumsum([0, *map(len, texts[:-1])]).tolist()
    places = np.concatenate(
        [
            as_numpy(chunk.indices) + first
            for chunk, first in zip(column.chunks, firsts, strict=True)
        ]
    )
    dictionary = pa.concat_arrays(texts)
    if is_key:
        return dictionary.dictionary_encode().take(as_arrow(places))
    valid = np.concatenate([valid_mask(chunk.indices) for chunk in column.chunks])
    return pa.DictionaryArray.from_arrays(as_arrow(places, valid), dictionary, safe=False)


def main(file: str, folder: str) -> None:
    config = parse_config({"input": {"key": "client", "time": "time"}})
    job = build_job(config)
    [source] = open_files([file], config.input, job.fields)
    blocks = source.blocks(Budget.of(config.run).block_bytes)
    description = Description.of(job, config.input)
    with (
        ThreadPoolExecutor(THREADS) as pool,
        open_output([folder], description, config.sink, input_id=None, mode="new") as output,
    ):
        table = pa.Table.from_batches(pool.map(lambda block: block.decode().events, blocks))
        names = table.column_names
        columns = pool.map(one_column, table.columns, [name == KEY for name in names])
        events = pa.record_batch(list(columns), names)
        del table
        for rows in pool.map(partial(sessionize, job, events), range(THREADS)):
            output.write(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
