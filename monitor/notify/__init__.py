"""From the event log to the receivers.

    event log -> problems -> backlog -> silences -> routing -> budget -> outbox -> worker -> receiver
                 `--------------- dispatch ----------------'   `--- one of each per receiver ---'

`dispatch` and `outbox` decide, and are given the time; `notifier`, `worker` and `state` own the
threads, the network and the store. `simulation` runs the deciding parts for a replay.
"""

from monitor.notify.checks import check_receivers, send_test_alert
from monitor.notify.notifier import Notifier

__all__ = ["Notifier", "check_receivers", "send_test_alert"]
