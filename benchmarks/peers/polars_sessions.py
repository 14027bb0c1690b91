"""Polars: `polars_sessions.py FILE FOLDER`.

Events of a key in the same half hour of the clock always share a session, so the streaming engine
first sums those into spans, and only the spans are sorted. That is faster than `diff().over()` on
every event, and needs far less memory. Like a user who knows the file, it relies on the lines being
in time order.
"""

import sys
from pathlib import Path

import polars as pl
from polars import col

GAP_MS = 30 * 60 * 1000
REQUEST = {
    "path": pl.String,
    "status": pl.Int16,
    "bytes": pl.Int64,
    "referrer": pl.String,
    "user_agent": pl.String,
}


def scan_combined(file: Path) -> pl.LazyFrame:
    schema = dict.fromkeys(["client", "ident", "login", "clock", "zone"], pl.String) | REQUEST
    lines = pl.scan_csv(file, separator=" ", has_header=False, null_values="-", schema=schema)
    time = (col("clock") + col("zone")).str.to_datetime("[%d/%b/%Y:%H:%M:%S%z]", time_unit="ms")
    return lines.with_columns(time=time)


def scan_json(file: Path) -> pl.LazyFrame:
    # A Datetime in the schema is many times slower than parsing the text afterwards.
    lines = pl.scan_ndjson(file, schema={"time": pl.String, "client": pl.String} | REQUEST)
    pattern = "%Y-%m-%dT%H:%M:%S%.3fZ"
    return lines.with_columns(col("time").str.to_datetime(pattern, time_unit="ms", cache=False))


def sessionize(events: pl.LazyFrame) -> pl.LazyFrame:
    spans = events.group_by(key="client", half_hour=col("time").to_physical() // GAP_MS).agg(
        col("bytes").sum(),
        col("referrer", "user_agent").first(),
        start=col("time").min(),
        end=col("time").max(),
        events=pl.len(),
        errors=(col("status") >= 400).sum(),
        entry_page=col("path").first(),
        exit_page=col("path").last(),
    )
    pause = (col("start") - col("end").shift()).to_physical()
    begins = (pause > GAP_MS) | (col("key") != col("key").shift())
    sessions = (
        spans.sort("key", "start")
        .group_by(number=begins.fill_null(True).cum_sum())
        .agg(
            col("key", "start", "entry_page", "referrer", "user_agent").first(),
            col("end", "exit_page").last(),
            col("events", "bytes", "errors").sum(),
        )
    )
    duration = (col("end") - col("start")).to_physical() / 1000
    return sessions.drop("number").with_columns(duration=duration, closed_by=pl.lit("gap"))


def main(file: Path, folder: Path) -> None:
    scan = {".log": scan_combined, ".jsonl": scan_json, ".parquet": pl.scan_parquet}[file.suffix]
    sessions = sessionize(scan(file))
    if file.suffix == ".log":
        # The page is cut out of the request line only for the rows that are kept.
        pages = col("entry_page", "exit_page").str.split(" ").list.get(1)
        sessions = sessions.with_columns(pages)
    sessions.sink_parquet(folder / "out.parquet", engine="streaming")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
