"""Polars: `polars_clicks.py FILE FOLDER`.

As in polars_sessions.py, the streaming engine first sums each key's half hours into spans, and only
the spans are sorted. The product is part of a span's key, so that every aggregate is one that
streams. It relies on the lines being in time order, and sums money as whole cents.
"""

import sys
from pathlib import Path

import polars as pl
from polars import col

GAP_MS = 30 * 60 * 1000
SCHEMA = {
    **dict.fromkeys(["anonymousId", "userId", "timestamp", "event"], pl.String),
    "properties": pl.Struct({"revenue": pl.Float64, "sku": pl.String}),
    "context": pl.Struct({"page": pl.Struct({"url": pl.String})}),
}


def scan(file: Path) -> pl.LazyFrame:
    cents = (col("properties").struct["revenue"] * 100).round().cast(pl.Int64)
    return pl.scan_ndjson(file, schema=SCHEMA).select(
        "userId",
        key="anonymousId",
        time=col("timestamp").str.to_datetime(
            "%Y-%m-%dT%H:%M:%S%.3fZ", time_unit="ms", cache=False
        ),
        cents=pl.when(col("event") == "Order Completed").then(cents),
        added=col("event") == "Product Added",
        sku=col("properties").struct["sku"],
        url=col("context").struct["page"].struct["url"],
    )


def sessionize(events: pl.LazyFrame) -> pl.LazyFrame:
    spans = events.group_by("key", "sku", half_hour=col("time").to_physical() // GAP_MS).agg(
        col("cents", "added").sum(),
        orders=col("cents").count(),
        start=col("time").min(),
        end=col("time").max(),
        events=pl.len(),
        landing=col("url").first(),
        person=col("userId").last(ignore_nulls=True),
    )
    # A key's spans of one half hour overlap, so a pause is measured from the latest end so far.
    pause = (col("start") - col("end").cum_max().over("key").shift()).to_physical()
    begins = (pause > GAP_MS) | (col("key") != col("key").shift())
    sessions = (
        spans.sort("key", "start")
        .group_by(number=begins.fill_null(True).cum_sum())
        .agg(
            col("key", "start", "landing").first(),
            col("end").max(),
            col("events", "added", "cents", "orders").sum(),
            col("person").last(ignore_nulls=True),
            products=col("sku").drop_nulls().n_unique(),
        )
    )
    return sessions.with_columns(
        duration=(col("end") - col("start")).to_physical() / 1000,
        closed_by=pl.lit("gap"),
        revenue=pl.when(col("orders") > 0).then(col("cents").cast(pl.Decimal(18, 2)) / 100),
    ).drop("number", "cents", "orders")


def main(file: Path, folder: Path) -> None:
    sessionize(scan(file)).sink_parquet(folder / "out.parquet", engine="streaming")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
