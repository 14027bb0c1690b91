"""Named Arrow batches as compressed bytes, for stored state."""

from collections.abc import Mapping

import pyarrow as pa

from streamgom.shuffle.frames import Bytes

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_READ_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)
_NAME = b"part"


def pack(parts: Mapping[str, pa.RecordBatch]) -> bytes:
    """An Arrow IPC stream for each part, end to end, with the part's name on its batch."""
    packed = pa.BufferOutputStream()
    for name, batch in parts.items():
        with pa.ipc.new_stream(packed, batch.schema, options=_OPTIONS) as stream:
            stream.write_batch(batch, custom_metadata={_NAME: name})
    return bytes(packed.getvalue())


def unpack(packed: Bytes) -> dict[str, pa.RecordBatch]:
    source, parts = pa.BufferReader(packed), {}
    while source.tell() < len(packed):
        stream = pa.ipc.open_stream(source, options=_READ_OPTIONS)
        batch, metadata = stream.read_next_batch_with_custom_metadata()
        parts[metadata[_NAME].decode()] = batch
        stream.read_all()  # its end marker
    return parts
