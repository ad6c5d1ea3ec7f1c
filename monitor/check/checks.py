"""The checks, in the order in which points flow. One that fails does not stop the others."""

from collections.abc import Iterator
from functools import partial

from kafka.errors import KafkaError

from monitor.backtest.text import counted, minute
from monitor.check.finding import Finding
from monitor.check.preview import preview
from monitor.check.prometheus import read_history, try_queries
from monitor.check.receivers import try_receivers
from monitor.check.rights import try_rights
from monitor.check.suggest import suggest_format
from monitor.check.weekly import weekly_load
from monitor.config.rules import FiledRule
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import WEEK, wall_clock
from monitor.core.errors import MonitorError
from monitor.kafka.connect import administering
from monitor.kafka.end_offsets import describe
from monitor.kafka.sample import Sample, TopicSample, sample_topics
from monitor.notify import check_receivers
from monitor.pipeline import Pipeline
from monitor.prometheus.client import Client
from monitor.prometheus.warm_start import WarmStart

_POINTS_A_MESSAGE = 10


def run_checks(settings: Settings, most_messages: int, test_alert: bool, offline: bool) -> Iterator[Finding]:
    """Raises MonitorError if the configuration itself is bad."""
    check_receivers(settings)
    Pipeline(settings)
    yield Finding("ok", "configuration", "valid")
    if settings.rule_files:
        count = sum(isinstance(rule, FiledRule) for rule in settings.rules)
        yield Finding("ok" if count else "note", "rule files", f"they hold {counted(count, 'rule')}")
    if offline:
        return
    topics = None
    if settings.kafka.addresses or settings.kafka.topic_names:
        try:
            yield from _kafka(settings)
            topics = sample_topics(settings, most_messages) if settings.kafka.topic_names else None
        except MonitorError as error:
            yield Finding("FAIL", "kafka", str(error))
    elif not settings.prometheus:
        yield Finding("note", "input", "not tried; give --brokers and --topic, or --prometheus and --query")
    queried = (yield from try_queries(settings.prometheus)) if settings.prometheus else None
    for sample in filter(None, (topics, queried)):
        for name, seen in sample.topics.items():
            yield _topic(settings, name, seen)
            yield from suggest_format(settings, name, seen)
        if len(sample.batch):
            yield from preview(settings, sample)
        if len(sample.batch) and settings.alerts.all_receivers():
            yield weekly_load(settings, partial(_last_week, settings, sample, most_messages))
    if settings.warm_start and settings.prometheus and not settings.kafka.topic_names:
        yield Finding("note", "warm start", "it is not used, since the queries load their own history")
    elif settings.warm_start:
        yield _warm_start(settings, topics)
    yield from try_receivers(settings, test_alert)


def _last_week(settings: Settings, sample: Sample, most_messages: int) -> Batch:
    if settings.prometheus and not sample.topics:
        return read_history(settings.prometheus, _POINTS_A_MESSAGE * most_messages // len(sample.batch.keys))
    return sample_topics(settings, most_messages, WEEK).batch if sample.whole else sample.batch


def _kafka(settings: Settings) -> Iterator[Finding]:
    kafka = settings.kafka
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
        yield try_rights(admin, settings, written)
    for topic in sorted(settings.topic_formats.keys() - set(kafka.topic_names)):
        yield Finding("note", "topic_formats", f"{topic} is not among the topics that are read")


def _topic(settings: Settings, name: str, seen: TopicSample) -> Finding:
    subject = f"topic {name}"
    if not seen.messages:
        return Finding("note", subject, "it has no messages yet")
    format = settings.format_of(name).type
    text = (
        f"{counted(seen.points, 'point')} in the newest {counted(seen.messages, 'message')}, read as {format}"
    )
    faults = [
        f"{count:,} {reason}; first: {seen.faults[reason]}" for reason, count in seen.refused.most_common()
    ]
    return Finding("FAIL" if seen.unreadable else "note" if faults else "ok", subject, text, faults)


def _warm_start(settings: Settings, sample: Sample | None) -> Finding:
    assert settings.warm_start is not None
    try:
        if sample is None or sample.oldest is None:
            with Client(settings.warm_start) as client:
                names = client.names(wall_clock() - settings.warm_start.history, wall_clock())
            return Finding("ok", "warm start", f"{client.name} holds {counted(len(names), 'metric')}")
        warm = WarmStart(settings, sample.batch, sample.oldest)
    except MonitorError as error:
        return Finding("FAIL", "warm start", str(error))
    details = [f"It is loaded up to {minute(sample.oldest)} UTC, where the topics begin."]
    return Finding("ok" if warm.matched == warm.total else "note", "warm start", warm.report(), details)
