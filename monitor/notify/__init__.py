"""From the event log to the receivers.

    event log -> problems -> backlog -> routing -> silences -> budget -> outbox -> worker -> receiver
                 `------------------- dispatch -------------------'     `- one of each per receiver -'

Each stage passes an alert on, or writes to the notification `log` why it did not. `dispatch` and `outbox`
decide, and are given the time. `notifier`, `worker` and `state` own the threads, the network and the store.
`simulation` runs the deciding parts for a replay.
"""

from monitor.notify.notifier import Notifier

__all__ = ["Notifier"]
