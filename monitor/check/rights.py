"""Whether Kafka's ACLs and its policy for topics allow all that `monitor run` will do."""

from collections.abc import Iterator

from kafka import KafkaAdminClient

from monitor.check.finding import Finding
from monitor.config.settings import Settings
from monitor.kafka.rights import Right, has_right
from monitor.kafka.topics import Layout, charts_layout, layouts, roles
from monitor.web.archive import MEGABYTE, RETENTION


def try_rights(admin: KafkaAdminClient, settings: Settings, written: list[str]) -> Finding:
    """For new topics, the broker tries the very requests that `run` would make, and creates nothing."""
    group, state, existing = settings.kafka.group, settings.state, set(admin.list_topics())
    charts = charts_layout(group, RETENTION, state.chart_megabytes * MEGABYTE)
    own = layouts(group, state.shards) | charts if state.store == "kafka" else {}
    new = {name: layout.request for name, layout in own.items() if name not in existing}
    needed = [*_needed(settings, written, own), *(Right("Create", "topic", name) for name in new)]
    if missing := [str(right) for right in needed if not has_right(admin, right)]:
        return Finding("FAIL", "rights", "Kafka denies this user what `monitor run` needs:", missing)
    tried = admin.create_topics(new, validate_only=True, raise_errors=False)["topics"] if new else []
    if refused := [f"{topic['name']}: {topic['error_message']}" for topic in tried if topic["error_code"]]:
        return Finding(
            "FAIL", "rights", "Kafka would not create the topics that `monitor run` needs:", refused
        )
    return Finding("ok", "rights", "Kafka allows all that `monitor run` does")


def _needed(settings: Settings, written: list[str], own: dict[str, Layout]) -> Iterator[Right]:
    group, read = settings.kafka.group, [*settings.kafka.topic_names, *own]
    if read:
        yield Right("Read", "group", group)
    yield from (Right("Read", "topic", topic) for topic in read)
    yield from (Right("Write", "topic", topic) for topic in [*written, *own])
    yield from (Right("Delete", "topic", topic) for topic, layout in own.items() if layout.trimmed)
    if own:
        yield from (
            Right("Write", "transactional id", f"{group}-{role}") for role in roles(settings.state.shards)
        )
