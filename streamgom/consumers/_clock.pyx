"""The partition clock's inner loop."""

from libc.stdint cimport INT64_MAX, int64_t, uint8_t

cdef enum:
    WINDOW = 15
    MAJORITY = 8


def run_clock(
    const int64_t[::1] times,
    int64_t[::1] window,
    int64_t clock,
    int64_t lateness,
    int64_t least_jump,
    uint8_t[::1] late,
):
    """Gives the clock, the worst delay, and the last jump's row (or -1) and its two ends."""
    cdef int64_t row, time, least, worst = 0, jump_row = -1, before = 0, after = 0
    cdef int slot = 0, other, ahead = 0
    if window.shape[0] != WINDOW or late.shape[0] != times.shape[0]:
        raise ValueError("the window holds 15 stamps, and `late` a flag for each time")
    with nogil:
        for other in range(WINDOW):
            ahead += window[other] > clock
        for row in range(times.shape[0]):
            time = times[row]
            late[row] = time < clock - lateness
            if late[row] and clock - time > worst:
                worst = clock - time
            ahead += (time > clock) - (window[slot] > clock)
            window[slot] = time
            slot = 0 if slot == WINDOW - 1 else slot + 1
            # `ahead` grows by one at most, so the eighth largest is the least of those ahead.
            if ahead == MAJORITY:
                least = INT64_MAX
                for other in range(WINDOW):
                    time = window[other] if window[other] > clock else INT64_MAX
                    least = time if time < least else least
                if least - clock > least_jump:
                    jump_row, before, after = row, clock, least
                clock, ahead = least, 0
                for other in range(WINDOW):
                    ahead += window[other] > clock
    return clock, worst, jump_row, before, after
