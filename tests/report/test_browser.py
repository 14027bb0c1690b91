"""The pages in headless Chromium."""

import json
import os
import re
import subprocess
import threading
from functools import partial
from html import unescape
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pytest

from tests.report.pages import report_of
from tests.servers.programs import find_program
from tests.servers.waiting import PATIENCE_SECONDS
from tests.sink.results import at

MARKUP = '"></th><img src=/leak onerror="document.title=1"><script>document.title=2</script>{{7*7}}'
#: A page that looks into the report, which may run no script of its own.
INSPECTOR = """<link rel="icon" href="data:,">
<iframe src="report.html" width="{width}" height="900"></iframe><script>
onload = () => {{
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  document.body.textContent = JSON.stringify({{
    title: page.title,
    active: all("script, img, iframe, a").length,
    texts: all("bdi").map((each) => each.textContent),
    bars: all("svg .bar").filter((each) => each.getBoundingClientRect().height > 1).length,
    colours: [...new Set(all("svg .bar").map((each) => getComputedStyle(each).fill))],
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  }});
}};</script>"""


def chromium(folder, *arguments):
    command = [
        find_program("chromium"),
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        f"--user-data-dir={folder / 'profile'}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *arguments,
    ]
    options = {"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
    return subprocess.run(command, check=True, **options).stdout


def inspect(folder, page, width):
    """What the browser makes of a page, and the paths that it asks for."""
    (folder / "report.html").write_text(page)
    (folder / "index.html").write_text(INSPECTOR.format(width=width))
    requested = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            dom = chromium(folder, "--dump-dom", f"http://127.0.0.1:{server.server_port}/")
        finally:
            server.shutdown()
    return json.loads(unescape(re.search(r"<body>(.*)</body>", dom)[1])), requested


@pytest.mark.parametrize("width", [1200, 380])
def test_charts_are_drawn_log_text_stays_text_and_nothing_is_fetched(tmp_path, width):
    events = pa.table(
        {
            "user": ["a", "a", "a", "b"],
            "ts": [at(0), at(5), at(9000), at(20)],
            "path": [MARKUP, "/" + "long" * 5000, "/\u202egnp.exe", "/"],
        }
    )
    page = report_of(tmp_path / "out", events, {"collect": "path", "pauses": True})
    seen, requested = inspect(tmp_path, page, width)
    assert requested == ["/", "/report.html"]
    assert not re.search(r"(?i)(href|src)=[\"'](?!data:)|url\(|@import", page)
    assert seen["title"].startswith("Sessions") and seen["active"] == 0
    assert {MARKUP, "/\\u202egnp.exe"} <= set(seen["texts"])
    assert max(map(len, seen["texts"])) < 300
    assert seen["bars"] == 8 and len(seen["colours"]) == 2
    assert seen["overflow"] == 0


def test_each_statement_prints_on_a_sheet_of_its_own(tmp_path):
    ledger = pa.table({"account": ["A", "B", MARKUP], "time": [at(0)] * 3, "sum": ["1", "2", "3"]})
    page = report_of(tmp_path / "out", ledger, {"kind": "statements", "amount": "sum"})
    (tmp_path / "report.html").write_text(page)
    chromium(tmp_path, f"--print-to-pdf={tmp_path}/a.pdf", (tmp_path / "report.html").as_uri())
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "a.pdf").read_bytes())) == 3
    assert "<img" not in page
