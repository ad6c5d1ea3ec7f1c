from contextlib import closing

from kafka import KafkaProducer

from monitor.core.clock import DAY, HOUR, MINUTE, wall_clock
from tests.support.messages import message
from tests.support.replay import command
from tests.support.signals import day, flat


def test_a_topic_gives_the_same_scores_as_its_dump(kafka, webhook, tmp_path):
    signal = flat(DAY, MINUTE).noisy(2).changed(day(1, 20), 5 * MINUTE, 500)
    points = zip(signal.time.tolist(), signal.value.tolist(), strict=True)
    messages = [message("influx", "cpu_load", {"host": "a"}, time, value) for time, value in points]
    topic = kafka.create_topic(partitions=3)
    kafka.produce(topic, [*messages, b"nonsense"])
    (dump := tmp_path / "dump.lp").write_bytes(b"\n".join(messages))
    (config := tmp_path / "c.yaml").write_text(
        f"kafka: {{brokers: '{kafka.address}', topics: {topic}}}\nformat: influx"
    )
    flags = ["--brokers", kafka.address, "--topic", topic]

    configured = command("replay", "--config", config, "--scores", "-")

    assert configured.stdout == command("replay", dump, "--scores", "-").stdout
    assert "Spike" in configured.stderr and f"{topic}: partition " in configured.stderr
    assert "Scored 1,440 points" in command("evaluate", *flags, "--format", "influx").stdout
    assert "set the format to influx" in command("replay", *flags, status=1).stderr
    assert "has no points from" in command("replay", *flags, "--until", "1d", status=1).stderr
    assert "needs --brokers" in command("replay", "--topic", topic, status=2).stderr
    assert (
        "Give either" in command("replay", "--config", config, "--prometheus", webhook.url, status=2).stderr
    )


def test_a_record_from_a_fast_clock_does_not_cut_off_the_rest(kafka):
    topic, now = kafka.create_topic(partitions=1), wall_clock()
    with closing(KafkaProducer(bootstrap_servers=kafka.address)) as producer:
        for number in range(30):
            time = now - HOUR + number * MINUTE
            stamp = now + 30 * MINUTE if number == 3 else time
            producer.send(topic, message("influx", "cpu_load", {}, time, 1), timestamp_ms=stamp).get()
    flags = ["--brokers", kafka.address, "--topic", topic, "--format", "influx", "--scores", "-"]
    for until, points in [([], 30), (["--until", "10m"], 29)]:
        assert len(command("replay", *flags, *until).stdout.splitlines()) == 1 + points
