from streamgom.model.events import Int64s

def read_frames(raw: bytes, starts: Int64s, stops: Int64s, room: memoryview, ends: Int64s) -> int:
    """Decode the frames `raw[starts[i]:stops[i]]` end to end into `room`, as many as fit.

    Returns their number, and puts where each one ends in `ends`.
    """
