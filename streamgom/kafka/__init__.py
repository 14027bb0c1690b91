"""Kafka clients, topics and fetching."""
