from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT, anchors, links, name_of


def broken_links(page):
    broken = []
    for link in links(page):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if url.scheme:
            continue
        has_anchor = url.fragment and target.suffix == ".md"
        if not target.exists() or (has_anchor and url.fragment not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_lead_to_files_and_headings(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `[sink]` keys\n[a](#the-sink-keys) [b](page.md#keys) ![c](gone.png)\n")
    assert broken_links(page) == ["page.md#keys", "gone.png"]


def test_the_readme_lists_every_page_of_the_manual():
    listed = {urlsplit(link).path for link in links(ROOT / "README.md")}
    assert {name_of(page) for page in ROOT.glob("docs/*.md")} - listed == set()
