"""Results in a Kafka topic, which is only written."""
