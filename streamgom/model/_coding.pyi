import pyarrow as pa

from streamgom.model.events import Int64s, Mask

def code_texts(
    texts: pa.Array, valid: Mask, indices: Int64s, bounds: Int64s
) -> tuple[Int64s, Int64s, Int64s, int]:
    """Give each share a dictionary of its own. A null counts as the empty text.

    Returns a code for each index, the rows that make up the dictionaries, each share's bounds
    among those, and the bytes of all the texts.
    """
