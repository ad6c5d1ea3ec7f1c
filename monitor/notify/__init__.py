"""From the event log to the receivers.

    event log -> backlog -> silences -> routing -> outbox -> courier -> receiver
                 `----------- dispatch ---------'  (one of each per receiver)

`dispatch` and `outbox` decide, and are given the time; `notifier`, `courier` and `journal` own the
threads, the network and the store.
"""

from monitor.notify.checks import check_receivers, send_test_alert
from monitor.notify.notifier import Notifier

__all__ = ["Notifier", "check_receivers", "send_test_alert"]
