"""Durable state: the point log, the event log and snapshots, in SQLite or in Kafka topics."""
