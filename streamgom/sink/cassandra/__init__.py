"""Results as JSON rows in a Cassandra keyspace."""
