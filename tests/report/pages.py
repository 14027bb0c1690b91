"""Reports of small inputs, and the text that they show."""

import json
import re
from html import unescape

import streamgom
from streamgom.report.page import make_report
from streamgom.sink.selection import Selection


def report_of(folder, events, job, **selection):
    """`events` is a table whose first two columns are the key and the time."""
    key, time = events.column_names[:2]
    config = {"input": {"key": key, "time": time}, "job": job}
    log = folder.with_suffix(".jsonl")
    log.write_text("".join(f"{json.dumps(row, default=str)}\n" for row in events.to_pylist()))
    return report_on(folder, config, log, **selection)


def report_on(folder, config, file, **selection):
    streamgom.run(config | {"sink": {"to": str(folder)}}, file)
    return make_report(folder, Selection.of(**selection), lambda _: None)


def figures(page):
    return dict(re.findall(r"<dt>(.*?)</dt><dd>(.*?)</dd>", page))


def panel(page, title):
    return re.search(rf"(?s)<h2>{title}</h2>(.*?)</section>", page)[1]


def rows(html):
    cells = (re.findall(r"(?s)<t[hd][^>]*>(.*?)</t[hd]>", row) for row in html.split("<tr")[1:])
    return [[unescape(re.sub(r"<.*?>", "", cell)) for cell in row] for row in cells]


def bars(html):
    return [unescape(title) for title in re.findall(r"<title>(.*?)</title>", html)]
