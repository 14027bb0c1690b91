"""Text is coded before it is sorted, so that four bytes are moved for each value."""

import numpy as np
import pyarrow as pa

from streamgom.model._numbering import number_keys
from streamgom.model.arrays import as_arrow, take, valid_mask


def coded_if_repeated(texts: pa.ChunkedArray) -> pa.Array | None:
    """As a dictionary array, if its values come at least twice on average."""
    if texts.null_count == len(texts):
        return None
    codes, values = [], list[pa.Array]()
    for chunk in texts.chunks:
        own_codes, firsts, _ = number_keys(_ignoring_nulls(chunk))
        codes.append(own_codes + sum(map(len, values)))
        values.append(take(_ignoring_nulls(chunk), as_arrow(firsts)))
    merged, firsts, _ = number_keys(candidates := pa.concat_arrays(values))
    if len(firsts) > len(texts) // 2:
        return None
    valid = np.concatenate(list(map(valid_mask, texts.chunks))) if texts.null_count else None
    indices = as_arrow(merged.astype(np.int32)[np.concatenate(codes)], valid)
    return pa.DictionaryArray.from_arrays(indices, take(candidates, as_arrow(firsts)), safe=False)


def _ignoring_nulls(texts: pa.Array) -> pa.Array:
    """A null has the code of the empty text, which must not become a null in the dictionary."""
    return pa.Array.from_buffers(
        texts.type, len(texts), [None, *texts.buffers()[1:]], offset=texts.offset
    )
