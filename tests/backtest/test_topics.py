from monitor.core.clock import DAY, MINUTE
from tests.support.messages import message
from tests.support.replay import command
from tests.support.signals import day, flat


def test_a_topic_gives_the_same_scores_as_its_dump(kafka, tmp_path):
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
    assert "Spike" in configured.stderr and f"of {topic}, offset" in configured.stderr
    assert "Scored 1,440 points" in command("evaluate", *flags, "--format", "influx").stdout
    assert "set the format to influx" in command("replay", *flags, status=1).stderr
    assert "has no points from" in command("replay", *flags, "--until", "1d", status=1).stderr
    assert "needs --brokers" in command("replay", "--topic", topic, status=2).stderr
