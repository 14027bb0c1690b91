"""MkDocs hooks, which keep the site whole by itself.

Pages link to files of the repository, so the site gets a copy of each, as text.
"""

import logging
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from mkdocs.utils import get_relative_url

log = logging.getLogger("mkdocs.hooks")

DOCS = Path(__file__).resolve().parent
LINK_UPWARDS = re.compile(r"(?<=\]\()\.\./[^)#]+(?=\))")
LOADED = re.compile(r"""<(?:script|link|img|iframe)\b[^>]*=["']?((?:https?:)?//[^"' >]+)""")


def _copy_of(link: str, page: File) -> tuple[Path, str] | None:
    """The file and its place in the site, if the link leads to one outside the manual."""
    target = ((DOCS / page.src_uri).parent / link).resolve()
    if target.is_relative_to(DOCS) or not target.is_file():
        return None
    return target, f"source/{target.relative_to(DOCS.parent).as_posix()}.txt"


def on_files(files: Files, config: MkDocsConfig) -> None:
    for page in files.documentation_pages():
        for link in LINK_UPWARDS.findall(page.content_string):
            if (copy := _copy_of(link, page)) and copy[1] not in files.src_uris:
                files.append(File.generated(config, copy[1], abs_src_path=str(copy[0])))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    def redirected(link: re.Match[str]) -> str:
        copy = _copy_of(link[0], page.file)
        return get_relative_url(copy[1], page.file.src_uri) if copy else link[0]

    return LINK_UPWARDS.sub(redirected, markdown)


def on_post_page(output: str, page: Page, **_: object) -> None:
    for address in LOADED.findall(output):
        log.warning("%s loads %s from another host", page.file.src_uri, address)
