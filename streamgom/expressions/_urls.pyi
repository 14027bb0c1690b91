from enum import IntEnum

import pyarrow as pa

class Part(IntEnum):
    HOST = 0
    PATH = 1
    PARAMETER = 2

def url_parts(urls: pa.Array, part: Part, name: bytes = b"") -> pa.Array: ...
