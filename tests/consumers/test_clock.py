import random

import numpy as np
import pytest

from streamgom.consumers.clock import Clock
from streamgom.model.events import BEFORE_ALL, EARLIEST, LATEST
from tests.simulation.oracle import reference_clock


def after(times, lateness=0):
    return Clock().after(np.array(times, np.int64), lateness)


@pytest.mark.parametrize("seed", range(40))
def test_the_kernel_agrees_with_the_plain_rule_however_the_times_are_cut(seed):
    dice = random.Random(seed)
    errors = [0] * dice.randint(1, 20) + [-30, -5, 5, 1000, EARLIEST, LATEST]
    times = [n // dice.randint(1, 3) + dice.choice(errors) for n in range(dice.randint(0, 300))]
    lateness, clock, late, done = dice.choice([0, 5, 100]), Clock(), [], 0
    while done < len(times):
        cut = times[done : (done := done + dice.randint(0, 40))]
        clock, flags = clock.after(np.array(cut, np.int64), lateness)
        late += flags.tolist()
    wanted_late, wanted_time = reference_clock(times, lateness)
    assert (late, clock.time) == (wanted_late, BEFORE_ALL if wanted_time is None else wanted_time)
    assert clock == after(times, lateness)[0]


def test_seven_stamps_far_ahead_do_not_move_it_and_the_eighth_does():
    assert after([100] * 15 + [10**9] * 7)[0].time == 100
    assert after([100] * 15 + [10**9] * 8)[0].time == 10**9


def test_an_event_exactly_the_lateness_behind_is_on_time():
    clock, late = after([100] * 8 + [90, 89], lateness=10)
    assert (late[-2:].tolist(), clock.worst_delay, clock.watermark(10)) == ([False, True], 11, 90)
