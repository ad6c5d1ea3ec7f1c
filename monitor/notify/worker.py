"""The thread that carries one outbox to its receiver, and keeps trying."""

import logging
import math
import random
import threading
import time

from monitor.config.settings import Settings
from monitor.core.clock import SECOND, wall_clock
from monitor.notify.delivery_log import DeliveryLog
from monitor.notify.notification import Notification
from monitor.notify.outbox import Outbox
from monitor.notify.receivers import Trial, make_sender
from monitor.notify.receivers.sender import Rejected, Sender, Undelivered
from monitor.notify.state import State

# All in seconds.
FIRST_RETRY = 0.5
LONGEST_RETRY = 30.0
_BUSY_POLL, _IDLE_POLL = 0.1, 1.0
_AFTER_REJECTION = 0.2
_STORE_PATIENCE = 2.0
_RETIRED_PATIENCE = 3600.0

log = logging.getLogger(__name__)


def back_off(failures: int) -> float:
    """Doubles from `FIRST_RETRY`, with jitter so that monitors do not return to a receiver together."""
    return min(FIRST_RETRY * 2 ** min(failures - 1, 32), LONGEST_RETRY) * random.uniform(0.75, 1.0)


class Worker(threading.Thread):
    """`lock` guards the outbox and this, and is never held while a receiver is spoken to."""

    def __init__(
        self,
        outbox: Outbox,
        settings: Settings,
        lock: threading.Condition,
        state: State,
        delivery_log: DeliveryLog,
    ) -> None:
        super().__init__(name=f"notify-{outbox.receiver.label}", daemon=True)
        self.retired = False
        self._outbox, self._lock, self._state, self._log = outbox, lock, state, delivery_log
        self._sender = self._wanted = make_sender(outbox.receiver, settings)
        self._finishing = self._abandoned = False
        self._failures, self._failing_since = 0, math.inf
        self._retry_at = self._allowed_at = self._remind_at = self._spent_until = -math.inf

    def reconfigure(self, settings: Settings) -> None:
        """With the lock held. It ends a back-off, but not a pause that the receiver asked for."""
        self._wanted = make_sender(self._outbox.receiver, settings)
        self._retry_at = self._remind_at = -math.inf

    def finish(self) -> None:
        """With the lock held: send what can be sent without waiting, then end."""
        self._finishing = True

    def abandon(self) -> None:
        """With the lock held: start nothing more."""
        self._abandoned = True

    def run(self) -> None:
        while True:
            try:
                if self._wanted is not self._sender:
                    old, self._sender = self._sender, self._wanted
                    old.close()
                if not self._step(self._sender):
                    return self._sender.close()
            except Exception:  # a fault of ours must not end this receiver's deliveries
                log.exception("delivery broke", extra={"receiver": self._outbox.receiver.label})
                if self._finishing:
                    return None
                time.sleep(_IDLE_POLL)

    def _step(self, sender: Sender) -> bool:
        """Make one attempt or wait a moment. False when there is nothing more to do."""
        with self._lock:
            moment = time.monotonic()
            if self._abandoned or (self.retired and self._is_spent(moment)):
                return False
            if (pause := max(self._retry_at, self._allowed_at) - moment) > 0:
                if self._finishing and self._failures:
                    return False
                self._lock.wait(min(pause, _IDLE_POLL))
                return True
            reminder = None
            if sender.reminder_interval and moment >= self._remind_at:
                self._remind_at = moment + sender.reminder_interval
                reminder = self._outbox.active() or Notification([], [])
            notification = reminder or self._outbox.take(wall_clock(), sender.fit, hurry=self._finishing)
            if notification is None:
                if self._finishing:
                    return False
                self._lock.wait(_IDLE_POLL if self._outbox.is_idle else _BUSY_POLL)
                return True
        if reminder:
            self._remind(sender, reminder)
        else:
            self._deliver(sender, notification)
        return True

    def _deliver(self, sender: Sender, notification: Notification) -> None:
        with self._lock:
            if self._outbox.unstored:
                self._outbox.unstored = False
                self._state.flush(_STORE_PATIENCE)
        error = sender.attempt(sender.send, notification)
        with self._lock:
            now, label = wall_clock(), self._outbox.receiver.label
            if error is None:
                trial = isinstance(sender.receiver, Trial)
                self._outbox.delivered(notification, now, "trial" if trial else "sent")
                self._log.sent(label, notification, trial, now)
                self._failures, self._failing_since = 0, math.inf
                self._spent_until = max(self._spent_until, time.monotonic()) + sender.spacing
                self._allowed_at = self._spent_until - (sender.burst - 1) * sender.spacing
                if self._outbox.is_idle:  # no next notification will have this one stored as sent
                    self._state.flush(0)
                return
            self._outbox.failed(error.perhaps_arrived)
            if isinstance(error, Rejected):
                self._outbox.rejected(notification, sender.divisible, now + sender.rejection_pause * SECOND)
            self._note_failure(error, notification)
            self._back_off(sender, error)

    def _remind(self, sender: Sender, active: Notification) -> None:
        if not sender.has_reminder(active):
            return
        error = sender.attempt(sender.remind, active)
        with self._lock:
            if error is None:
                self._log.attempted(self._outbox.receiver.label, "sent")
                self._failures, self._failing_since = 0, math.inf
                return
            self._note_failure(error, active)
            if not isinstance(error, Rejected):
                self._back_off(sender, error)
                self._remind_at = max(self._retry_at, self._allowed_at) + FIRST_RETRY

    def _note_failure(self, error: Undelivered, notification: Notification) -> None:
        outcome = "rejected" if isinstance(error, Rejected) else "failed"
        self._log.failed(self._outbox.receiver.label, outcome, str(error), notification.events, wall_clock())
        self._failing_since = min(self._failing_since, time.monotonic())

    def _back_off(self, sender: Sender, error: Undelivered) -> None:
        moment = time.monotonic()
        self._failures += 1
        pause = _AFTER_REJECTION if isinstance(error, Rejected) else back_off(self._failures)
        if sender is self._wanted:
            self._retry_at = math.inf if error.gone else moment + pause
        self._allowed_at = moment + max(error.retry_after, sender.spacing)

    def _is_spent(self, moment: float) -> bool:
        if moment - self._failing_since > _RETIRED_PATIENCE:
            extra = {"receiver": self._outbox.receiver.label, "alerts": len(self._outbox.incidents)}
            log.warning("a removed receiver cannot be reached, so its alerts stay open", extra=extra)
            return True
        return not self._outbox.incidents
