"""The checks, in the order in which points flow. One that fails does not stop the others."""

import socket
from collections import deque
from collections.abc import Iterator
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import numpy as np
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from monitor.backtest.paging import receiver_lines
from monitor.backtest.replay import Replay
from monitor.backtest.summary import counted, minute, rough_duration
from monitor.check.finding import Finding
from monitor.check.preview import preview
from monitor.check.suggest import suggest_format
from monitor.config.alerts import HttpReceiver
from monitor.config.rules import FiledRule
from monitor.config.server import UNNAMED, PrometheusSource
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import HOUR, NEVER, SECOND, WEEK, wall_clock
from monitor.core.errors import MonitorError
from monitor.files.recording import Recording
from monitor.kafka.connect import administering
from monitor.kafka.end_offsets import describe
from monitor.kafka.rights import Right, has_right
from monitor.kafka.sample import SPAN, Sample, TopicSample, sample_topics
from monitor.kafka.topics import charts_layout, layouts, roles
from monitor.notify.simulation import send_test_alert
from monitor.pipeline import Pipeline
from monitor.prometheus.client import Client, Incomplete
from monitor.prometheus.queries import Queries, newest_time
from monitor.prometheus.warm_start import WarmStart
from monitor.web.archive import MEGABYTE, RETENTION

_POINTS_A_MESSAGE = 10
_LEAST_STEPS, _MOST_STEPS, _STEPS_A_QUERY = 3, 15, 10_080
_LEAST_HISTORY = HOUR
_PORTS = {"http": 80, "https": 443}


def run_checks(settings: Settings, most_messages: int, test_alert: bool, offline: bool) -> Iterator[Finding]:
    """Raises MonitorError if the configuration itself is bad."""
    Pipeline(settings)
    yield Finding("ok", "configuration", "valid")
    if settings.rule_files:
        count = sum(isinstance(rule, FiledRule) for rule in settings.rules)
        yield Finding("ok" if count else "note", "rule files", f"they hold {counted(count, 'rule')}")
    if offline:
        return
    inputs = _Inputs(settings, most_messages)
    checks = {
        "kafka": inputs.kafka(),
        "prometheus": inputs.prometheus(),
        "series": inputs.series(),
        "warm start": inputs.warm_start(),
        "receivers": _receivers(settings, test_alert),
    }
    for subject, findings in checks.items():
        try:
            yield from findings
        except MonitorError as error:
            yield Finding("FAIL", subject, str(error))


class _Inputs:
    """The checks of the sources keep what they have read, for those that follow."""

    def __init__(self, settings: Settings, most_messages: int) -> None:
        self._settings, self._most_messages = settings, most_messages
        self._topics = Sample(Batch.tick(NEVER), None, {}, whole=True)
        self._queried: dict[str, Batch] = {}

    def kafka(self) -> Iterator[Finding]:
        settings, kafka = self._settings, self._settings.kafka
        if not (kafka.addresses or kafka.topic_names):
            if not settings.prometheus:
                advice = "give --brokers and --topic, or --prometheus and --query"
                yield Finding("note", "input", f"not tried; {advice}")
            return
        with administering(kafka, "try this user's rights") as admin:
            yield Finding("ok", "kafka", f"connected to {','.join(kafka.addresses)}")
            if not (kafka.topic_names or settings.prometheus):
                raise MonitorError("no topic is given; use --topic NAME or `kafka.topics`")
            sinks = [kafka.dead_letter_topic, *(getattr(r, "topic", None) for r in settings.alerts.receivers)]
            for topic in (written := list(filter(None, sinks))):
                try:
                    describe(admin, [topic])
                except (MonitorError, KafkaError) as error:
                    yield Finding("FAIL", f"topic {topic}", str(error))
            yield _rights(admin, settings, written)
        for topic in sorted(settings.topic_formats.keys() - set(kafka.topic_names)):
            yield Finding("note", "topic_formats", f"{topic} is not among the topics that are read")
        if kafka.topic_names:
            self._topics = sample_topics(settings, self._most_messages)
        for topic, seen in self._topics.topics.items():
            yield _topic(settings, topic, seen)
            yield from suggest_format(settings, topic, seen)

    def prometheus(self) -> Iterator[Finding]:
        if not (source := self._settings.prometheus):
            return
        with Client(source) as client:
            start, end = _last(client, source, min(max(SPAN // source.step, _LEAST_STEPS), _MOST_STEPS))
            yield Finding("ok", "prometheus", f"connected to {client.name}")
            for name, query in source.named_queries.items():
                subject = name if name.startswith(UNNAMED) else f"query {name}"
                incomplete: list[Incomplete] = []
                client.on_incomplete = incomplete.append
                try:
                    batch = self._queried[name] = Queries(client, {name: query}).read(start, end, source.step)
                except MonitorError as error:
                    yield Finding("FAIL", subject, str(error))
                    continue
                text = f"{counted(len(batch), 'point')} of {len(batch.keys):,} series in the last steps"
                if not len(batch):
                    advice = "check its names and labels, or wait if they are newer"
                    text = f"it gives no series in the steps up to {minute(end)} UTC; {advice}"
                doubts = [str(fault) for fault in incomplete[:1]]
                yield Finding("ok" if len(batch) and not doubts else "note", subject, text, doubts)

    def series(self) -> Iterator[Finding]:
        """Of all sources together, since one set of rules and receivers serves them."""
        if len(points := _in_order([self._topics.batch, *self._queried.values()])):
            yield from preview(self._settings, points, self._topics.whole)
            if self._settings.alerts.all_receivers():
                yield self._weekly_load()

    def warm_start(self) -> Iterator[Finding]:
        settings, sample = self._settings, self._topics
        if not settings.warm_start:
            return
        if settings.prometheus and not settings.kafka.topic_names:
            yield Finding("note", "warm start", "it is not used, since the queries load their own history")
        elif sample.oldest is None:
            with Client(settings.warm_start) as client:
                names = client.names(wall_clock() - settings.warm_start.history, wall_clock())
            yield Finding("ok", "warm start", f"{client.name} holds {counted(len(names), 'metric')}")
        else:
            warm = WarmStart(settings, sample.batch, sample.oldest)
            until = [f"It is loaded up to {minute(sample.oldest)} UTC, where the topics begin."]
            yield Finding("ok" if warm.matched == warm.total else "note", "warm start", warm.report(), until)

    def _weekly_load(self) -> Finding:
        """What each receiver would get, from a replay of the time for which every source has history."""
        subject = "a week's alerts"
        try:
            parts = list(filter(len, self._last_week()))
        except MonitorError as error:
            return Finding("note", subject, f"not estimated: {error}")
        history = _in_order(parts, max((int(part.time[0]) for part in parts), default=NEVER))
        span = int(history.time[-1] - history.time[0]) if len(history) else 0
        length = rough_duration(span)
        if span < _LEAST_HISTORY:
            advice = "if there is more, raise --sample or use `monitor replay`"
            return Finding("note", subject, f"not estimated from only {length} of data; {advice}")
        replay = Replay(self._settings)
        replay.silences = []
        deque(replay.play(Recording("history", "history", history)), 0)
        text = f"the last {length} would have had {counted(len(replay.problems()), 'problem')}"
        return Finding("ok", subject, text, receiver_lines(self._settings, replay.pagings.values(), span))

    def _last_week(self) -> Iterator[Batch]:
        """Or as much of it as `check` may read."""
        source, topics, most = self._settings.prometheus, self._topics, self._most_messages
        if len(topics.batch):
            yield sample_topics(self._settings, most, WEEK).batch if topics.whole else topics.batch
        if source and (series := sum(len(batch.keys) for batch in self._queried.values())):
            steps = min(_POINTS_A_MESSAGE * most // series, WEEK // source.step, _STEPS_A_QUERY)
            with Client(source) as client:
                yield Queries(client, source.named_queries).read(*_last(client, source, steps), source.step)


def _last(client: Client, source: PrometheusSource, steps: int) -> tuple[int, int]:
    end = newest_time(client, source) // source.step * source.step
    return end - steps * source.step, end


def _in_order(batches: list[Batch], since: int = NEVER) -> Batch:
    points = Batch.join(batches)
    order = np.argsort(points.time, kind="stable")
    return points.take(order[points.time[order] >= since])


def _topic(settings: Settings, name: str, seen: TopicSample) -> Finding:
    subject, format = f"topic {name}", settings.format_of(name)
    if not seen.messages:
        return Finding("note", subject, "it has no messages yet")
    found = "events" if format.events and seen.points else counted(seen.points, "point")
    text = f"{found} in the newest {counted(seen.messages, 'message')}, read as {format.type}"
    faults = [f"{count:,} {why}; first: {seen.faults[why]}" for why, count in seen.refused.most_common()]
    return Finding("FAIL" if seen.unreadable else "note" if faults else "ok", subject, text, faults)


def _rights(admin: KafkaAdminClient, settings: Settings, written: list[str]) -> Finding:
    """For new topics, the broker tries the very requests that `run` would make, and creates nothing."""
    group, state, existing = settings.kafka.group, settings.state, set(admin.list_topics())
    charts = charts_layout(group, RETENTION, state.chart_megabytes * MEGABYTE)
    own = layouts(group, state.shards) | charts if state.store == "kafka" else {}
    new = {name: layout.request for name, layout in own.items() if name not in existing}
    read = [*settings.kafka.topic_names, *own]
    needed = [
        *([Right("Read", "group", group)] if read else []),
        *(Right("Read", "topic", topic) for topic in read),
        *(Right("Write", "topic", topic) for topic in [*written, *own]),
        *(Right("Delete", "topic", topic) for topic, layout in own.items() if layout.trimmed),
        *(Right("Write", "transactional id", f"{group}-{role}") for role in roles(state.shards) if own),
        *(Right("Create", "topic", topic) for topic in new),
    ]
    if missing := [str(right) for right in needed if not has_right(admin, right)]:
        return Finding("FAIL", "rights", "Kafka denies this user what `monitor run` needs:", missing)
    tried = admin.create_topics(new, validate_only=True, raise_errors=False)["topics"] if new else []
    if faults := [f"{topic['name']}: {topic['error_message']}" for topic in tried if topic["error_code"]]:
        text = "Kafka would not create the topics that `monitor run` needs:"
        return Finding("FAIL", "rights", text, faults)
    return Finding("ok", "rights", "Kafka allows all that `monitor run` does")


def _receivers(settings: Settings, test_alert: bool) -> Iterator[Finding]:
    receivers = settings.alerts.all_receivers()
    if not receivers:
        text = "none is configured, so alerts would only be recorded"
        yield Finding("FAIL" if test_alert else "note", "receivers", text)
    elif test_alert:
        for label, error in send_test_alert(settings).items():
            yield Finding("FAIL" if error else "ok", f"receiver {label}", error or "took a test alert")
    else:
        yield from (_knock(receiver) for receiver in receivers if isinstance(receiver, HttpReceiver))


def _knock(receiver: HttpReceiver) -> Finding:
    """Connect and send nothing: any request might page someone. The rest of the URL is a secret."""
    subject, url = f"receiver {receiver.label}", urlsplit(receiver.url.reveal())
    host, port = url.hostname or "", url.port or _PORTS[url.scheme]
    if getproxies().keys() & {url.scheme, "all"} and not proxy_bypass(host):
        return Finding("note", subject, "it is behind a proxy, so only --test-alert can try it")
    try:
        socket.create_connection((host, port), receiver.timeout / SECOND).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        return Finding("FAIL", subject, f"cannot reach {host}:{port} ({cause})")
    return Finding("ok", subject, f"{host}:{port} accepts connections; --test-alert sends it an alert")
