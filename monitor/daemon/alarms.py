"""`pipeline` alerts: what is wrong with the monitor's own input or state."""

import logging
from collections import deque
from collections.abc import Callable

from monitor.config.settings import Settings
from monitor.core.clock import MINUTE, NEVER, SECOND, format_duration, from_datetime
from monitor.core.events import LINGER, Event, Severity, pipeline_fault, pipeline_mended, series_limit_summary
from monitor.daemon.outage import no_data_waits
from monitor.daemon.sources.source import Flow
from monitor.sequence.watermarks import Now

log = logging.getLogger(__name__)

_BLIND = ("broker", "registry", "prometheus", "store", "silence", "lag")
"""Causes that stop scoring. One brings on the next, so they share one incident, named after the first."""
_WARNINGS = "points_refused", "internal_error", "series_limit", "data_lost", "incomplete", "second_replica"
CAUSES = (*_BLIND, "stalled", *_WARNINGS)
_LEAST_SILENCE = 10 * MINUTE
_SILENT_GAPS = 3
_FIRST_LOOK = MINUTE
"""How long a start listens before it believes that a silence which began before it still goes on."""
_FIRST_LAGS = 6
"""Until a first start has scored anything, its lag cannot be seen to shrink. So it gets this many."""
_SETTLING = 3
"""In time-outs: how long a new leader needs to see whether a rival is still there."""


class Alarms:
    """Turns the input's flow into events. `inherited` are those that an earlier leader left open."""

    def __init__(
        self, settings: Settings, now: Now, inherited: list[Event], tell: Callable[[Event], None]
    ) -> None:
        self.settings = settings
        self.room: tuple[int, int | None] = settings.limits.series, None
        """How many series fit, and in how much memory if it is that which limits them."""
        self._open = {_family(event.labels["cause"]): event for event in inherited}
        self._tell = tell
        self._began = self._healthy_at = now.steady
        self._behind: deque[tuple[int, int]] = deque()

    @property
    def causes(self) -> list[str]:
        return [event.labels["cause"] for event in self._open.copy().values()]

    @property
    def blind(self) -> str | None:
        """The open alert's summary, if scoring has stopped."""
        return event.summary if (event := self._open.get(_BLIND[0])) else None

    @property
    def silent_since(self) -> int | None:
        """When the open alert fired, if it says that nothing comes in."""
        return self._fired_at("broker", "registry", "prometheus", "silence")

    def check(self, now: Now, flow: Flow, scored: int, limited_at: int, stalled: str | None) -> None:
        """`stalled` says which part makes no progress, though the broker and the disk are sound."""
        if fault := self._blindness(now, flow, scored):
            self._fire(*fault, now)
        elif self._flowing(flow):
            self._resolve(_BLIND[0], now)
        lost, failed = flow.dropped, flow.failed
        others = {
            "stalled": stalled and f"A part of the monitor is stalled: {stalled}. Restart it.",
            "points_refused": (lost.lasting or (lost.count > 0 and "points_refused" in self._open))
            and f"Input is being refused, and so is not monitored: {lost}.",
            "internal_error": failed.count > 0
            and f"A fault in the monitor kept points from being scored: {failed}. Please report the log.",
            "series_limit": now.wall - limited_at < LINGER and series_limit_summary(*self.room),
            "data_lost": flow.deleted.count > 0
            and f"Kafka's retention deleted {flow.deleted.count} messages before the monitor read them.",
            "incomplete": flow.incomplete and f"Some series are not being monitored. {flow.incomplete}.",
            "second_replica": flow.rival
            and f"Another process is in the group {self.settings.kafka.group}. Each scores everything and "
            "sends its own alerts. Stop one, give it its own --group, or share the work with --store kafka.",
        }
        for cause, summary in others.items():
            if summary:
                self._fire(cause, summary, now)
            elif now.steady - self._began > _SETTLING * self.settings.kafka.timeout:
                self._resolve(cause, now)

    def hand_over(self, now: Now) -> None:
        """The store answers again, but may not have heard of the alert that said it did not."""
        if self._fired_at("broker", "store"):
            self._resolve(_BLIND[0], now)

    def _fired_at(self, *causes: str) -> int | None:
        event = self._open.get(_BLIND[0])
        return from_datetime(event.at) if event and event.labels["cause"] in causes else None

    def _blindness(self, now: Now, flow: Flow, scored: int) -> tuple[str, str] | None:
        pipeline = self.settings.pipeline
        if flow.fault:
            if 0 < pipeline.broker_down <= now.steady - self._healthy_at:
                return flow.fault[0], f"Nothing is being monitored: {flow.fault[1]}."
            return None
        self._healthy_at = now.steady
        behind = now.wall - scored
        self._behind.append((now.steady, behind))
        while len(self._behind) > 1 and self._behind[1][0] <= now.steady - pipeline.lag:
            self._behind.popleft()
        patience = pipeline.lag * (_FIRST_LAGS if scored == NEVER else 1)
        if 0 < patience < flow.lag and behind > self._behind[0][1]:
            return "lag", f"The monitor is {_rounded(flow.lag)} behind its input, and falling further behind."
        watched = now.steady - self._began
        quiet = now.wall - flow.heard_at
        if not (flow.heard_at > NEVER and flow.level and watched > flow.usual_gap + _FIRST_LOOK):
            quiet = min(quiet, watched)
        quiet -= flow.lag
        if 0 < self._silence(flow) <= quiet:
            topics = ", ".join(self.settings.kafka.topic_names)
            cause = f" The last message was refused: {flow.refusal}." if flow.refusal else ""
            return "silence", f"No point has come from {topics or 'the input'} for {_rounded(quiet)}.{cause}"
        return None

    def _flowing(self, flow: Flow) -> bool:
        level = (self.settings.pipeline.lag or _LEAST_SILENCE) // 2 + 2 * SECOND
        awaited = flow.heard_at < (self._fired_at("silence") or NEVER)
        return flow.caught_up and not (flow.fault or awaited) and flow.lag <= level

    def _silence(self, flow: Flow) -> int:
        """By default no longer than any `no_data` rule, since this alert stands in for theirs."""
        if self.settings.pipeline.silence is not None:
            return self.settings.pipeline.silence
        if self.settings.only_events:  # their counts fall to 0, and are judged
            return 0
        return min([max(_LEAST_SILENCE, _SILENT_GAPS * flow.usual_gap), *no_data_waits(self.settings)])

    def _fire(self, cause: str, summary: str, now: Now) -> None:
        if _family(cause) not in self._open:
            severity: Severity = "warning" if cause in _WARNINGS else "critical"
            event = pipeline_fault(cause, self.settings.kafka.group, summary, now.wall, severity)
            self._open[_family(cause)] = event
            log.error("%s", summary, extra={"reason": cause})
            self._tell(event)

    def _resolve(self, family: str, now: Now) -> None:
        if event := self._open.pop(family, None):
            mended = pipeline_mended(event, now.wall)
            log.info("%s", mended.summary, extra={"reason": event.labels["cause"]})
            self._tell(mended)


def _family(cause: str) -> str:
    return _BLIND[0] if cause in _BLIND else cause


def _rounded(duration: int) -> str:
    return format_duration(round(duration, -3))
