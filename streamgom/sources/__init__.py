"""Where bytes come from: files, buckets and compressed streams."""
