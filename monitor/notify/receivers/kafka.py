"""A Kafka topic: one JSON event a record, keyed by series so that its events stay in order."""

from contextlib import suppress

import msgspec
from kafka import KafkaProducer
from kafka.errors import KafkaError, MessageSizeTooLargeError

from monitor.config.alerts import KafkaTopic
from monitor.core.clock import SECOND
from monitor.core.errors import MonitorError
from monitor.kafka.connect import connect
from monitor.notify.notification import Notification
from monitor.notify.receivers.sender import Rejected, Sender, Undelivered

_CLOSING_TIMEOUTS = 3


class KafkaSender(Sender[KafkaTopic]):
    most = 1000
    """A notification is sent again whole, so one too large for the time-out would never get through."""
    _producer: KafkaProducer | None = None

    def send(self, notification: Notification) -> None:
        topic, timeout = self.receiver.topic, int(self.receiver.timeout)
        timeouts = dict.fromkeys(("max_block_ms", "request_timeout_ms", "delivery_timeout_ms"), timeout)
        try:
            self._producer = self._producer or connect(KafkaProducer, self.settings.kafka, **timeouts)
        except MonitorError as error:
            raise Undelivered(str(error)) from None
        records = []
        try:
            for event in notification.events:
                records.append(self._producer.send(topic, msgspec.json.encode(event), event.series.encode()))
            if notification.digest:
                body = msgspec.json.encode({"digest": notification.digest})
                records.append(self._producer.send(topic, body, b"digest"))
            for record in records:
                record.get(timeout / SECOND)
        except KafkaError as error:
            self.close()  # or what it still holds would follow the retry, out of order
            cause = f"Kafka did not take the alerts for the topic {topic}: {type(error).__name__}"
            failure = Rejected if isinstance(error, MessageSizeTooLargeError) else Undelivered
            raise failure(cause, perhaps_arrived=bool(records)) from None

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            # `close` leaves the producer running unless it can flush, so its records must expire first.
            with suppress(KafkaError):
                producer.close(timeout=_CLOSING_TIMEOUTS * self.receiver.timeout / SECOND)
