"""Whoever is on call gets from each alert, and each problem that `status` names, to its cure."""

import re

import pytest
import yaml

from streamgom.problems import Kind
from tests.docs.pages import ROOT, text_at

TASKS = ROOT / "docs/tasks"
[ALERTS] = yaml.safe_load((ROOT / "deploy/monitoring/alerts.yaml").read_text())["groups"]
RUNBOOKS = {rule["alert"]: rule["annotations"]["runbook"] for rule in ALERTS["rules"]}
#: What the reader must be told to do, in the words of the page.
CURES = {
    Kind.STOPPED: "Change it back",
    Kind.TOPIC_LOST: "streamgom rebuild",
    Kind.UNAVAILABLE: "Mend the server",
    Kind.NO_WORKERS: "streamgom serve",
    Kind.STALLED: "restart the worker",
    Kind.CLOCK_JUMPED: "run the `rebuild`",
    Kind.CLOCK_STOPPED: "input.time",
    Kind.REPLAY_FAILED: "--abandon",
    Kind.FUTURE_STAMPS: "Set the producer's clock",
    Kind.INPUT_AHEAD: "check `input.timezone`",
    Kind.INPUT_SKIPPED: "raise the topic's retention",
    Kind.SET_ASIDE: "dead-letters",
    Kind.STORAGE_REMADE: "rebuild",
    Kind.TOPIC_SETTINGS: "kafka-configs.sh",
    Kind.FILES_REFUSED: "rebuild",
    Kind.REPAIR_BEHIND: "Mend the store",
    Kind.REPAIR_TOO_OLD: "raise `repair.within`",
}


def listed_problems():
    """Each one's severity and link, in the table that the alert for all problems leads to."""
    table = text_at(RUNBOOKS["StreamgomProblem"])
    rows = re.findall(r"^\| (\w+) \| (`.+`) \| \[.+\]\((.+)\) \|$", table, re.MULTILINE)
    return {
        name: (severity, link)
        for severity, names, link in rows
        for name in re.findall(r"\w+", names)
    }


def test_the_table_lists_every_problem_with_its_severity():
    severities = {name: severity for name, (severity, _) in listed_problems().items()}
    assert severities == {kind.value: kind.severity for kind in Kind}


@pytest.mark.parametrize("kind", Kind)
def test_a_problem_leads_to_its_cure(kind):
    _, link = listed_problems()[kind]
    section = " ".join(text_at(link, TASKS).split())
    assert f"`{kind}`" in section
    assert CURES[kind] in section


@pytest.mark.parametrize("alert", RUNBOOKS)
def test_an_alert_links_to_the_part_of_a_task_page_that_names_it(alert):
    assert (ROOT / RUNBOOKS[alert]).parent == TASKS
    assert f"`{alert}`" in text_at(RUNBOOKS[alert])
