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
    cdef int64_t ordered_since = 0, eighth
    cdef int slot = 0, ahead
    if window.shape[0] != WINDOW or late.shape[0] != times.shape[0]:
        raise ValueError("the window holds 15 stamps, and `late` a flag for each time")
    with nogil:
        ahead = count_after(&window[0], clock)
        for row in range(times.shape[0]):
            time = times[row]
            late[row] = time < clock - lateness
            if late[row] and clock - time > worst:
                worst = clock - time
            ahead += (time > clock) - (window[slot] > clock)
            window[slot] = time
            slot = 0 if slot == WINDOW - 1 else slot + 1
            if row and time < times[row - 1]:
                ordered_since = row
            if ahead < MAJORITY:
                continue
            # `ahead` grows by one at most, so the eighth largest is the least of those ahead.
            eighth = row + 1 - MAJORITY
            if eighth >= ordered_since and clock < times[eighth] < times[eighth + 1]:
                least, ahead = times[eighth], MAJORITY - 1
            else:
                least = least_after(&window[0], clock)
                ahead = count_after(&window[0], least)
            if least - clock > least_jump:
                jump_row, before, after = row, clock, least
            clock = least
    return clock, worst, jump_row, before, after


cdef inline int64_t least_after(const int64_t* window, int64_t clock) noexcept nogil:
    cdef int64_t least = INT64_MAX
    cdef int slot
    for slot in range(WINDOW):
        least = min(least, window[slot] if window[slot] > clock else INT64_MAX)
    return least


cdef inline int count_after(const int64_t* window, int64_t clock) noexcept nogil:
    cdef int slot, count = 0
    for slot in range(WINDOW):
        count += window[slot] > clock
    return count
