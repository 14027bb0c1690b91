"""DuckDB: `duckdb_clicks.py FILE FOLDER`.

As in duckdb_sessions.py, a hash aggregate first sums each key's half hours into spans, and only
the spans are sorted. It reads only the members that it needs, and no two times are equal.
"""

import sys
from pathlib import Path

import duckdb

GAP_US = 30 * 60 * 1_000_000

SESSIONS = f"""
    WITH clicks AS (
        SELECT anonymousId AS key, epoch_us("timestamp") AS us, userId, event,
            properties.revenue, properties.sku, context.page.url
        FROM read_ndjson($file, columns = {{anonymousId: VARCHAR, userId: VARCHAR,
            "timestamp": TIMESTAMP, event: VARCHAR,
            properties: 'STRUCT(revenue DECIMAL(18, 2), sku VARCHAR)',
            context: 'STRUCT(page STRUCT(url VARCHAR))'}})),
    spans AS (
        SELECT key, min(us) AS first_us, max(us) AS last_us, count(*) AS events,
            sum(CASE WHEN event = 'Order Completed' THEN revenue END) AS revenue,
            count(CASE WHEN event = 'Product Added' THEN 1 END) AS added,
            arg_min(url, us) AS landing, arg_max(userId, us) AS person,
            list(sku) FILTER (sku IS NOT NULL) AS skus
        FROM clicks GROUP BY key, us // {GAP_US}),
    marked AS (
        SELECT *, coalesce(first_us - lag(last_us) OVER visitor > {GAP_US}, true)::INT AS begins
        FROM spans WINDOW visitor AS (PARTITION BY key ORDER BY first_us)),
    numbered AS (
        SELECT *, sum(begins) OVER (
            PARTITION BY key ORDER BY first_us ROWS UNBOUNDED PRECEDING) AS number
        FROM marked)
    SELECT key, make_timestamp(min(first_us)) AS start, make_timestamp(max(last_us)) AS "end",
        sum(events)::BIGINT AS events, (max(last_us) - min(first_us)) / 1e6 AS duration,
        'gap' AS closed_by, sum(revenue) AS revenue, sum(added)::BIGINT AS added,
        arg_min(landing, first_us) AS landing, arg_max(person, first_us) AS person,
        list_unique(flatten(list(skus)))::BIGINT AS products
    FROM numbered GROUP BY key, number"""


def main(file: Path, folder: Path) -> None:
    # Bound parameters would make the client import pandas, which is not DuckDB's work.
    source, target = ("'" + str(p).replace("'", "''") + "'" for p in (file, folder / "out.parquet"))
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET preserve_insertion_order = false")
        connection.execute(f"COPY ({SESSIONS.replace('$file', source)}) TO {target}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
