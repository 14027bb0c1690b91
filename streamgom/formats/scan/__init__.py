"""The compiled scanner: a record's bytes to numbered slots, and slots to Arrow columns."""
