import pytest

from monitor.config.formats import FORMAT_NAMES
from monitor.core.clock import DAY, HOUR, MINUTE
from tests.support.messages import message
from tests.support.replay import command
from tests.support.signals import day, wave

SIGNAL = wave(6 * DAY, 10 * MINUTE).noisy(1).changed(day(6, 12), HOUR, 55)


def alerts_from(format, folder):
    points = zip(SIGNAL.time.tolist(), SIGNAL.value.tolist(), strict=True)
    messages = [message(format, "web_hits", {"host": "a"}, time, value) for time, value in points]
    binary = format in ("otlp", "remote-write")
    framed = (len(m).to_bytes(4, "big") + m if binary else m.strip() + b"\n" for m in messages)
    (folder / format).write_bytes(b"".join(framed))
    command("replay", folder / format, "--format", format, "--alerts", folder / "alerts.jsonl")
    return (folder / "alerts.jsonl").read_text()


@pytest.mark.parametrize("format", [name for name in FORMAT_NAMES if name != "json"])
def test_the_same_series_gives_the_same_alerts(format, tmp_path):
    native = alerts_from("json", tmp_path)
    assert '"starts_at":"2024-01-06T12:00:00Z"' in native
    assert alerts_from(format, tmp_path) == native
