"""Whether Kafka's ACLs and its policy for topics allow all that `monitor run` will do."""

from collections.abc import Iterator

from kafka import KafkaAdminClient

from monitor.check.finding import Finding
from monitor.config.settings import Settings
from monitor.kafka.rights import Right, has_right
from monitor.kafka.topics import Layout, charts_layout, layouts, roles
from monitor.web.archive import MEGABYTE, RETENTION


def try_rights(admin: KafkaAdminClient, settings: Settings, written: list[str]) -> Finding:
    needed = _needed(admin, settings, written)
    if missing := [str(right) for right in needed if not has_right(admin, right)]:
        return Finding("FAIL", "rights", "Kafka denies this user what `monitor run` needs:", missing)
    if refused := list(_refused_topics(admin, settings)):
        return Finding(
            "FAIL", "rights", "Kafka would not create the topics that `monitor run` needs:", refused
        )
    return Finding("ok", "rights", "Kafka allows all that `monitor run` does")


def _own_topics(settings: Settings) -> dict[str, Layout]:
    group, state = settings.kafka.group, settings.state
    charts = charts_layout(group, RETENTION, state.chart_megabytes * MEGABYTE)
    return layouts(group, state.shards) | charts if state.store == "kafka" else {}


def _refused_topics(admin: KafkaAdminClient, settings: Settings) -> Iterator[str]:
    """The broker tries the very requests that `run` would make, and creates nothing."""
    existing = set(admin.list_topics())
    if wanted := {name: each.request for name, each in _own_topics(settings).items() if name not in existing}:
        for topic in admin.create_topics(wanted, validate_only=True, raise_errors=False)["topics"]:
            if topic["error_code"]:
                yield f"{topic['name']}: {topic['error_message']}"


def _needed(admin: KafkaAdminClient, settings: Settings, written: list[str]) -> Iterator[Right]:
    group, shards = settings.kafka.group, settings.state.shards
    if settings.kafka.topic_names or settings.state.store == "kafka":
        yield Right("Read", "group", group)
    yield from (Right("Read", "topic", topic) for topic in settings.kafka.topic_names)
    yield from (Right("Write", "topic", topic) for topic in written)
    if settings.state.store != "kafka":
        return
    existing = set(admin.list_topics())
    for topic, layout in _own_topics(settings).items():
        yield from (Right("Read", "topic", topic), Right("Write", "topic", topic))
        if layout.trimmed:
            yield Right("Delete", "topic", topic)
        if topic not in existing:
            yield Right("Create", "topic", topic)
    for role in roles(shards):
        yield Right("Write", "transactional id", f"{group}-{role}")
