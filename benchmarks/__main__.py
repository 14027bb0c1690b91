"""Run benchmarks: `python -m benchmarks combined --events 1000000 --only streamgom polars`.

Input is generated once, into ~/.cache/streamgom/bench. Results are kept in benchmarks/results/.
"""

import argparse
import compileall
import pkgutil
import signal
import sys

from benchmarks.harness import Options
from benchmarks.process import ROOT, BenchmarkError
from tests.servers.programs import MissingProgramError

#: Each benchmark's function, and what it measures.
BENCHMARKS = {
    "combined": ("files:combined", "an access log to Parquet, against DuckDB and Polars"),
    "json": ("files:json", "the same from JSON lines"),
    "parquet": ("files:parquet", "the same from Parquet, and against a full sort"),
    "defined": ("defined:run", "a clickstream with five aggregates, against DuckDB and Polars"),
    "unfolded": ("files:unfolded", "options that need every event in the merge"),
    "dressed": ("dressed:combined", "envelopes, escapes and non-ASCII text, against plain lines"),
    "dressed-json": ("dressed:json", "the same for JSON lines"),
    "scale": ("files:scale", "100 million events against 10 million"),
    "many-files": ("files:many_files", "2,000 files of 500 lines against one file"),
    "gil": ("gil:run", "the share of a run on files that holds the GIL"),
    "startup": ("files:startup", "--help, and a 1,000-line log"),
    "kafka": ("service:kafka", "a backlog, against Flink, Spark, Kafka Streams and Bytewax"),
    "steady": ("live:steady", "CPU at 50,000 events a second, against Flink and the release"),
    "trickle": ("live:trickle", "CPU at 200 events a second, over 8 and 200 partitions"),
    "checkpoints": ("live:checkpoints", "bytes to Kafka and a takeover, with a million sessions"),
    "records": ("records:run", "a backlog as Avro and Protobuf, against the same as JSON"),
    "hot-key": ("service:hot_key", "a backlog in which one key has half of the events"),
    "latency": ("latency:run", "from the watermark to Cassandra, at half of capacity"),
    "takeover": ("recovery:takeover", "a reducer takes over a million open sessions"),
    "memory": ("service:memory", "the service's memory in long and in skewed runs"),
    "repair": ("repair:service", "the service with and without repair, with 1% of events late"),
    "repair-history": ("repair:history", "one repair, at one day of history and at ten"),
    "rebuild": ("rebuild:run", "`rebuild` from a topic, against the service"),
    "flows": ("flows:run", "a capture to flows, against NFStream and TShark"),
    "cassandra-writes": ("cassandra_writes:run", "rows into Cassandra"),
    "storage": ("storage:run", "the cost model's choices against measured costs"),
    "iceberg": ("iceberg:run", "a table after a week of the service, against one run"),
    "chart": ("chart:run", "draw docs/performance.svg from the results"),
}


def positive(text: str) -> int:
    if (number := int(text.replace(",", ""))) < 1:
        raise ValueError(text)
    return number


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"  {name:18}{about}" for name, (_, about) in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="+", choices=BENCHMARKS, metavar="NAME", help="see below")
    parser.add_argument("--events", type=positive, help="the input's size, if not the full one")
    parser.add_argument("--runs", type=positive, default=3, help="runs of each engine (3)")
    parser.add_argument(
        "--only", nargs="+", default=(), metavar="ENGINE", help="others keep their last results"
    )
    parser.add_argument("--prepare", action="store_true", help="only make the input")
    given = parser.parse_args()
    options = Options(given.events, given.runs, given.only, given.prepare)

    # An installed package comes with its bytecode, and a checkout may have none.
    compileall.compile_dir(ROOT / "streamgom", quiet=1)
    # Leave through the `with` blocks, which stop the servers and engines.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    failed = []
    for name in given.names:
        try:
            pkgutil.resolve_name(f"benchmarks.{BENCHMARKS[name][0]}")(options)
        except (BenchmarkError, MissingProgramError) as error:
            print(f"{name}: {error}", file=sys.stderr)
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
