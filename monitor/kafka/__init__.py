"""All contact with Kafka."""
