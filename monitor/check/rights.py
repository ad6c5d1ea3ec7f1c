"""Whether Kafka's ACLs allow all that `monitor run` will do."""

from collections.abc import Iterator

from kafka import KafkaAdminClient

from monitor.check.finding import Finding
from monitor.config.settings import Settings
from monitor.kafka.rights import Right, has_right
from monitor.kafka.topics import charts_topic, layouts, roles


def try_rights(admin: KafkaAdminClient, settings: Settings, written: list[str]) -> Finding:
    needed = _needed(admin, settings, written)
    if missing := [str(right) for right in needed if not has_right(admin, right)]:
        return Finding("FAIL", "rights", "Kafka denies this user what `monitor run` needs:", missing)
    return Finding("ok", "rights", "Kafka allows all that `monitor run` does")


def _needed(admin: KafkaAdminClient, settings: Settings, written: list[str]) -> Iterator[Right]:
    group, shards = settings.kafka.group, settings.state.shards
    if settings.kafka.topic_names or settings.state.store == "kafka":
        yield Right("Read", "group", group)
    yield from (Right("Read", "topic", topic) for topic in settings.kafka.topic_names)
    yield from (Right("Write", "topic", topic) for topic in written)
    if settings.state.store != "kafka":
        return
    existing = set(admin.list_topics())
    trimmed = {topic: layout.trimmed for topic, layout in layouts(group, shards).items()}
    for topic, is_trimmed in (trimmed | {charts_topic(group): False}).items():
        yield from (Right("Read", "topic", topic), Right("Write", "topic", topic))
        if is_trimmed:
            yield Right("Delete", "topic", topic)
        if topic not in existing:
            yield Right("Create", "topic", topic)
    for role in roles(shards):
        yield Right("Write", "transactional id", f"{group}-{role}")
