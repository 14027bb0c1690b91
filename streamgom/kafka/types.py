"""The names that code outside this package uses in place of aiokafka's own."""

from aiokafka import AIOKafkaConsumer as Consumer
from aiokafka import ConsumerRebalanceListener as RebalanceListener
from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient as Admin

__all__ = ["Admin", "Consumer", "ConsumerRecord", "RebalanceListener", "TopicPartition"]
