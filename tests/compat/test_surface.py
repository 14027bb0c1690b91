"""A program written against the release keeps working."""

import subprocess
import sys
from pathlib import Path

SURFACE = Path(__file__).with_name("surface.py")


def test_no_flag_config_key_metric_or_python_name_is_gone(released):
    then = set(released.run(SURFACE, program=released.python).splitlines())
    now = set(subprocess.check_output([sys.executable, SURFACE], text=True).splitlines())
    one_of_each_kind = {
        "flag sessions --gap",
        "config sessions job.gap",
        "metric streamgom_records counter outcome",
        "python sessions(skip_bots)",
        "python Job.advance(lists) at 1",
        "python faust.Session.events",
    }
    assert one_of_each_kind <= then
    assert sorted(then - now) == []
