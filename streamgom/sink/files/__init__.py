"""Results as Parquet or Avro files, in a folder on disk or in a bucket."""
