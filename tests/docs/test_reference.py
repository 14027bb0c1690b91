"""What the manual lists is what the code has."""

import importlib
import re

import pytest
from typer.main import get_command

import streamgom
from benchmarks.__main__ import BENCHMARKS
from docs import generate
from streamgom.cli.app import build_app
from streamgom.config.formats import FORMATS
from streamgom.config.reference import sections
from tests.docs.pages import MANUAL, ROOT, name_of

#: A manual that grows is read less. To add to it, leave something else out.
MOST_WORDS = 26_700


def read(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def quoted(page):
    return set(re.findall(r"`([\w./-]+)[`(]", read(page)))


def test_the_generated_pages_are_current():
    for path, text in generate.pages().items():
        assert path.read_text(encoding="utf-8") == text, "run python docs/generate.py"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("internals/benchmarks.md", BENCHMARKS),
        ("input.md", FORMATS),
        ("reference/python.md", streamgom.__all__),
    ],
    ids=["benchmarks", "formats", "python"],
)
def test_a_page_lists_all_of_its_names(page, names):
    assert set(names) - quoted(page) == set()


def test_the_architecture_has_the_layers_that_are_enforced():
    layers = re.search(r"(?s)\nlayers = \[(.*?)\]", (ROOT / "pyproject.toml").read_text())[1]
    enforced = [re.findall(r"\w+", layer) for layer in layers.strip().splitlines()]
    shown = re.findall(r"^\| (`.*?`) \|", read("architecture.md"), re.MULTILINE)
    assert [re.findall(r"`(\w+)", row) for row in shown] == enforced


def test_every_stored_format_is_listed_with_its_version():
    rows = re.findall(r"streamgom/(\S+\.py)\) \| (\d+) \|", read("stored-formats.md"))
    declared = []
    for path in (ROOT / "streamgom").rglob("*.py"):
        place = path.relative_to(ROOT / "streamgom")
        for name in re.findall(r"^(\w+) = \w*Format\(\d", path.read_text(), re.MULTILINE):
            module = importlib.import_module(".".join(["streamgom", *place.with_suffix("").parts]))
            declared.append((str(place), str(getattr(module, name).version)))
    assert sorted(rows) == sorted(declared)


@pytest.fixture(scope="module")
def flags():
    commands = get_command(build_app()).commands
    return {name: {flag for p in each.params for flag in p.opts} for name, each in commands.items()}


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "README.md"], ids=name_of)
def test_the_commands_and_config_keys_that_a_page_names_exist(page, flags):
    text = page.read_text(encoding="utf-8").replace("\\\n", "")
    for command, rest in re.findall(r"(?m)(?:^|`)streamgom (\w+)([^`\n]*)", text):
        if command in flags or "--" in rest:
            assert set(re.findall(r"--[\w-]+", rest)) <= flags[command]
    keys = {f"{section.name}.{entry.key}" for section in sections() for entry in section.entries}
    keys |= {section.name for section in sections()}
    starts = "|".join(section.name for section in sections() if section.name)
    assert set(re.findall(rf"`((?:{starts})\.[a-z_]+)[` ]", text)) <= keys


def test_the_manual_stays_short():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in MANUAL) <= MOST_WORDS
