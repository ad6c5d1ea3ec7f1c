"""The thread that carries one outbox to its receiver, and keeps trying."""

import logging
import math
import random
import threading
import time

from monitor.config.alerts import Trial
from monitor.config.settings import Settings
from monitor.core.clock import SECOND, wall_clock
from monitor.notify.notification import Notification
from monitor.notify.outbox import Outbox
from monitor.notify.receivers import make_sender
from monitor.notify.receivers.alertmanager import AlertmanagerSender
from monitor.notify.receivers.sender import Rejected, Sender, Undelivered
from monitor.notify.state import Writer

# All in seconds.
FIRST_RETRY, LONGEST_RETRY = 0.5, 30.0
_BUSY_POLL, _IDLE_POLL = 0.1, 1.0
_AFTER_REJECTION = 0.2
_STORE_PATIENCE = 2.0
_COMPLAINT_INTERVAL = 60.0
_RETIRED_PATIENCE = 3600.0

log = logging.getLogger(__name__)


class Worker(threading.Thread):
    """`lock` guards the outbox and this, and is never held while a receiver is spoken to."""

    def __init__(self, outbox: Outbox, settings: Settings, lock: threading.Condition, writer: Writer) -> None:
        super().__init__(name=f"notify-{outbox.receiver.label}", daemon=True)
        self.retired = self.finishing = self.abandoned = False
        """A finishing worker sends what it can without waiting. An abandoned one starts nothing more."""
        self.broken_since = self._failing_since = math.inf
        """Since when a fault of ours has stopped it, and since when the receiver has."""
        self._outbox, self._lock, self._writer = outbox, lock, writer
        self._sender = self._wanted = make_sender(outbox.receiver, settings)
        self._failures = 0
        self._retry_at = self._allowed_at = self._remind_at = -math.inf
        self._spent_until = self._complained_at = -math.inf

    def reconfigure(self, settings: Settings) -> None:
        """With the lock held. It ends a back-off, but not a pause that the receiver asked for."""
        self._wanted = make_sender(self._outbox.receiver, settings)
        self._retry_at = self._remind_at = -math.inf

    def run(self) -> None:
        going = True
        while going:
            try:
                if self._wanted is not self._sender:
                    old, self._sender = self._sender, self._wanted
                    old.close()
                going, self.broken_since = self._step(self._sender), math.inf
            except Exception:  # a fault of ours must not end this receiver's deliveries
                log.exception("delivery broke", extra={"receiver": self._outbox.receiver.label})
                going, self.broken_since = not self.finishing, min(self.broken_since, time.monotonic())
                time.sleep(_IDLE_POLL)
        self._sender.close()

    def _step(self, sender: Sender) -> bool:
        """Make one attempt or wait a moment. False when there is nothing more to do."""
        outbox = self._outbox
        with self._lock:
            moment = time.monotonic()
            if self.abandoned or (self.retired and self._is_spent(moment)):
                return False
            if (pause := max(self._retry_at, self._allowed_at) - moment) > 0:
                return not (self.finishing and self._failures) and self._wait(pause)
            send, reminding = sender.send, False
            if isinstance(sender, AlertmanagerSender) and moment >= self._remind_at:
                self._remind_at = moment + sender.receiver.resend / SECOND
                send, reminding = sender.remind, True
                if not sender.has_reminder(notification := outbox.active()):
                    return True
            elif due := outbox.take(wall_clock(), sender.fit, hurry=self.finishing):
                notification = due
                if outbox.fresh:
                    self._writer.flush(_STORE_PATIENCE)
            else:
                return not self.finishing and self._wait(_IDLE_POLL if outbox.is_idle else _BUSY_POLL)
        error = sender.attempt(send, notification)
        with self._lock:
            if error:
                self._back_off(sender, error)
            else:
                self._failures, self._failing_since = 0, math.inf
            if reminding:
                outcome = error.outcome if error else "sent"
                outbox.log.attempted(outbox.receiver.label, outcome, error.cause if error else "")
                if outcome == "failed":
                    self._remind_at = max(self._retry_at, self._allowed_at) + FIRST_RETRY
            elif error:
                outbox.failed(notification, error, wall_clock())
            else:
                outbox.delivered(notification, wall_clock())
                self._sent(sender, notification)
        return True

    def _wait(self, seconds: float) -> bool:
        self._lock.wait(min(seconds, _IDLE_POLL))
        return True

    def _sent(self, sender: Sender, sent: Notification) -> None:
        starts = len(sent.firing)
        extra = {"receiver": sender.receiver.label, "title": sent.title}
        is_trial = isinstance(sender.receiver, Trial)
        text = "trial: a notification would be sent" if is_trial else "notification sent"
        log.info(text, extra=extra | {"firing": starts, "resolved": len(sent.events) - starts})
        self._spent_until = max(self._spent_until, time.monotonic()) + sender.spacing
        self._allowed_at = self._spent_until - (sender.burst - 1) * sender.spacing
        if self._outbox.is_idle:  # no next notification will have this one stored as sent
            self._writer.flush(0)

    def _back_off(self, sender: Sender, error: Undelivered) -> None:
        """The pause doubles, with jitter so that monitors do not return to a receiver together."""
        moment = time.monotonic()
        if moment - self._complained_at >= _COMPLAINT_INTERVAL:
            self._complained_at, extra = moment, {"receiver": sender.receiver.label, "cause": error.cause}
            log.warning("delivery failed; the alerts are kept", extra=extra)
        pause = min(FIRST_RETRY * 2 ** min(self._failures, 32), LONGEST_RETRY) * random.uniform(0.75, 1.0)
        self._failures, self._failing_since = self._failures + 1, min(self._failing_since, moment)
        if sender is self._wanted:
            pause = _AFTER_REJECTION if isinstance(error, Rejected) else pause
            self._retry_at = math.inf if error.gone else moment + pause
        self._allowed_at = moment + max(error.retry_after, sender.spacing)

    def _is_spent(self, moment: float) -> bool:
        if moment - self._failing_since > _RETIRED_PATIENCE:
            self._outbox.abandon("a removed receiver cannot be reached")
        return not self._outbox.incidents
