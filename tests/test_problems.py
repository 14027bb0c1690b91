import pytest

from streamgom.errors import UnavailableError
from streamgom.problems import EVENT_SECONDS, GRACE_SECONDS, Kind, Problem, Problems


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


def test_a_problem_stands_until_it_is_resolved_or_old(clock):
    problems = Problems(clock)
    for partition in (0, 1):
        problems.report(Kind.INPUT_SKIPPED, f"partition {partition}", partition)
    problems.resolve(Kind.INPUT_SKIPPED, 0)
    assert problems.current() == [Problem(Kind.INPUT_SKIPPED, "partition 1")]
    clock.now = EVENT_SECONDS
    assert problems.current() == []


def test_a_flood_of_reports_is_logged_every_five_minutes_and_the_latest_stands(clock, caplog):
    problems = Problems(clock)
    for clock.now in range(700):
        problems.report(Kind.SET_ASIDE, f"offset {clock.now}")
    assert caplog.messages == ["offset 0", "offset 300", "offset 600"]
    assert problems.current() == [Problem(Kind.SET_ASIDE, "offset 699")]


def test_a_retried_failure_is_a_problem_only_while_it_goes_on(clock):
    problems = Problems(clock)
    with problems.retrying() as failed:
        failed(UnavailableError("down"))
        assert problems.current() == []
        clock.now = GRACE_SECONDS
        failed(UnavailableError("still down"))
        cure = "still down. The work waits, and goes on once that is mended"
        assert problems.current() == [Problem(Kind.UNAVAILABLE, cure)]
    assert problems.current() == []


def test_a_look_replaces_what_the_last_one_found_and_logs_only_what_is_new(clock, caplog):
    problems, stalled = Problems(clock), Problem(Kind.STALLED, "stalled")
    problems.replace("look", [stalled, Problem(Kind.SET_ASIDE, "late")], 60)
    problems.replace("look", [stalled], 60)
    assert (problems.current(), caplog.messages) == ([stalled], ["stalled", "late"])
