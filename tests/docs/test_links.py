import re
import subprocess
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import MANUAL, PAGES, ROOT, links, name_of, sections


def broken(targets, page):
    found = []
    for link in targets:
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if url.scheme:
            continue
        has_anchor = url.fragment and target.suffix == ".md"
        if not target.exists() or (has_anchor and url.fragment not in sections(target)):
            found.append(link)
    return found


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_lead_to_files_and_headings(page):
    assert broken(links(page), page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `[sink]` keys\n[a](#the-sink-keys) [b](page.md#keys) ![c](gone.png)\n")
    assert broken(links(page), page) == ["page.md#keys", "gone.png"]


def test_the_readme_lists_every_page_of_the_manual():
    listed = {urlsplit(link).path for link in links(ROOT / "README.md")}
    assert set(map(name_of, MANUAL)) - listed == set()


def test_every_page_that_the_code_names_is_there():
    names = subprocess.check_output(["git", "ls-files", "-z", ":!*.md"], cwd=ROOT, text=True)
    text = "".join((ROOT / name).read_text(errors="replace") for name in names.split("\0")[:-1])
    named = set(re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", text))
    assert "docs/reference/expressions.md" in named
    assert broken(named, ROOT / "README.md") == []


@pytest.mark.parametrize(
    ("module", "promised"),
    [("expressions/compiler.py", "regexp_extract"), ("sink/address.py", "password_file")],
)
def test_a_message_names_the_page_that_has_its_answer(module, promised):
    [page] = re.findall(r"docs/[\w/-]+\.md", (ROOT / "streamgom" / module).read_text())
    assert promised in (ROOT / page).read_text(encoding="utf-8")
