"""What one core does in a second. Sizing rests on these figures and on no others.

The benchmarks measure a consumer and a sessions reducer together, and Cassandra's rows. The figures
here are about a quarter and two fifths of those, since small batches cost more than a backlog's and
some cores are half as fast. How the roles' sum divides, and the other figures, are estimates.
"""

#: Records that a consumer fetches, decodes, groups and sends on.
CONSUMER_RECORDS = 300_000
#: Events that a reducer merges and passes through each job. A user's job is taken to be Python.
REDUCER_EVENTS = {"sessions": 700_000, "flows": 500_000, "statements": 500_000}
CUSTOM_REDUCER_EVENTS = 100_000
#: Results that a reducer writes to each kind of destination.
SINK_RESULTS = {"parquet": 500_000, "avro": 50_000, "cassandra": 25_000, "kafka": 100_000}


def sink_results(kind: str) -> int:
    """A kind that has not been measured is taken for Parquet."""
    return SINK_RESULTS.get(kind, SINK_RESULTS["parquet"])
