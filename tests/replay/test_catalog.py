"""Files are known by content: what a survey finds new after each thing that happens to a log."""

import shutil

import pytest

from streamgom.config import parse_config
from streamgom.model.events import BEFORE_ALL
from streamgom.replay.sources import Opener
from streamgom.replay.survey import Survey
from streamgom.replay.watch import Watch
from tests.replay.logs import JSON, age, append, compress, line, lines, write


class Looker:
    """Calling it gives the number of new records."""

    def __init__(self, pattern, input=JSON):
        self.config, self.entries = parse_config({"input": input}), {}
        self.pattern = str(pattern)
        self.restart()

    def restart(self):
        self.watch = Watch([self.pattern], Opener(self.config.input, ()))

    def __call__(self, final=False):
        self.survey = survey = Survey(self.config, BEFORE_ALL, True, lambda: None)
        self.watch.look(survey, self.entries, final)
        self.watch.settle(survey)
        self.entries |= survey.entries
        return sum(block.records for each in survey.additions for block in each.blocks)


@pytest.fixture
def look(tmp_path):
    return Looker(tmp_path)


@pytest.mark.parametrize("length", [1, 3, 16, 17, 2000])
def test_appending_renaming_copying_and_compressing_bring_only_new_lines(look, tmp_path, length):
    log = write(tmp_path / "access.log", lines(range(length)))
    assert [look(), look()] == [length, 0]
    shutil.copy(log, tmp_path / "backup")
    append(log, lines([5000, 5001]))
    assert look() == 2
    append(log, line(5002))
    log = log.rename(tmp_path / "access.log.1")
    assert look() == 1
    append(log, line(5003))
    compress(log, "access.log.2.gz")
    assert look() == 1
    look.restart()
    assert look() == 0
    assert not look.survey.refused


def test_copies_of_different_lengths_found_together_count_once(look, tmp_path):
    for name, length in [("a", 40), ("b.gz", 90), ("c", 5), ("d", 60)]:
        write(tmp_path / name, lines(range(length)))
    assert look() == 90


def test_hosts_whose_logs_begin_with_the_same_line_stay_apart(look, tmp_path):
    for host in "abc":
        write(tmp_path / host, line(0, "health check") + lines([1, 2], host))
    assert look() == 9
    append(tmp_path / "b", line(3, "b"))
    assert look() == 1


def test_a_file_truncated_in_place_and_written_again_is_new(look, tmp_path):
    log = write(tmp_path / "access.log", lines(range(50)))
    assert look() == 50
    write(log, lines(range(100, 170)))
    assert look() == 70


def test_a_file_edited_in_the_middle_is_refused(look, tmp_path):
    log = write(tmp_path / "access.log", lines(range(50)))
    look()
    write(log, lines([*range(30), *range(31, 60)]))
    assert look() == 0
    assert "differs before there" in str(look.watch.refused[str(log)])


def test_an_unfinished_last_line_waits_until_it_ends_or_the_file_settles(look, tmp_path):
    log = write(tmp_path / "access.log", lines([1, 2]) + line(3)[:12])
    assert (look(), look.survey.waiting) == (2, [str(log)])
    append(log, line(3)[12:] + line(4).rstrip())
    assert [look(), look()] == [1, 0]
    age(log)
    assert look() == 1
    append(log, "\n" + line(5))
    assert look() == 1


def test_a_line_taken_unfinished_and_rejected_is_sent_again_whole(look, tmp_path):
    log = write(tmp_path / "access.log", lines([1, 2]) + line(3)[:12])
    assert look(final=True) == 3
    append(log, line(3)[12:] + line(4))
    assert look() == 2


def test_a_last_line_does_not_wait_until_other_files_have_made_it_late(look, tmp_path):
    write(tmp_path / "monday", lines(range(20)).rstrip())
    write(tmp_path / "tuesday", lines(range(86_400, 86_420)).rstrip())
    assert (look(), look.survey.waiting) == (39, [str(tmp_path / "tuesday")])


def test_lines_written_just_before_a_rotation_out_of_the_pattern_are_found(tmp_path):
    log = write(tmp_path / "access.log", lines(range(5)))
    write(tmp_path / "access.log.9", lines([-100]))
    look = Looker(log)
    assert look() == 5
    append(log, line(5))
    log.rename(tmp_path / "access.log.1")
    write(log, lines([6, 7]))
    assert [look(), look()] == [3, 0]


def test_tables_with_the_same_header_are_different_files_and_can_grow(tmp_path):
    look = Looker(tmp_path, {"format": "csv", "key": "client", "time": "time"})
    for name in "ab":
        write(tmp_path / name, f"client,time\n{name},2026-01-01T00:00:00Z\n")
    assert look() == 2
    append(tmp_path / "a", '"two\nlines",2026-01-01T00:00:01Z\n')
    assert look() == 1
    append(tmp_path / "a", "a,2026-01-01T00:00:02Z\n")
    assert look() == 1


def test_a_file_that_fails_to_be_read_gets_a_second_look_and_is_reported_once(look, tmp_path):
    log = write(tmp_path / "error.log", "something went wrong\n")
    survey = Survey(look.config, BEFORE_ALL, True, lambda: None)
    look.watch.look(survey, {}, final=False)
    assert [look.watch.doubts(survey), look.watch.doubts(survey)] == [True, False]
    look()
    assert list(look.survey.refused) == [str(log)]
    append(log, "and again\n")
    look()
    assert (list(look.survey.refused), list(look.watch.refused)) == ([], [str(log)])


def test_a_file_of_another_format_is_refused_alone(look, tmp_path):
    write(tmp_path / "access.log", lines([1, 2]))
    write(tmp_path / "empty", "")
    write(tmp_path / "error.log", "something went wrong\n")
    assert look() == 2
    assert list(look.watch.refused) == [str(tmp_path / "error.log")]
