"""The project's Markdown pages, parsed as GitHub would show them."""

import itertools
import re
from collections import Counter
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = sorted([*ROOT.glob("*.md"), *MANUAL, *ROOT.glob("deploy/**/*.md")])
TUTORIAL = ROOT / "docs/tutorial.md"


def name_of(page):
    return str(page.relative_to(ROOT))


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, *languages):
    """The page's code blocks in these languages, as (language, first line's number, code)."""
    fences = (token for token in tokens(page) if token.type == "fence")
    return [(one.info, one.map[0] + 2, one.content) for one in fences if one.info in languages]


def links(page):
    inline = (child for token in tokens(page) for child in token.children or [])
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    return list(filter(None, targets))


def sections(page):
    """Each heading's anchor, with the text from there to the next heading."""
    seen, starts, parsed = Counter(), {}, tokens(page)
    for place, token in enumerate(parsed):
        if token.type == "heading_open":
            title = "".join(child.content for child in parsed[place + 1].children)
            slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            starts[f"{slug}-{seen[slug]}" if seen[slug] else slug] = token.map[0]
            seen[slug] += 1
    lines = page.read_text(encoding="utf-8").splitlines()
    spans = itertools.pairwise([*starts.values(), None])
    return {
        anchor: "\n".join(lines[slice(*span)]) for anchor, span in zip(starts, spans, strict=True)
    }


def text_at(link, folder=ROOT):
    """The section that a reader lands on, which is the first where the link has no anchor."""
    path, _, anchor = link.partition("#")
    found = sections(folder / path)
    return found[anchor] if anchor else next(iter(found.values()))
