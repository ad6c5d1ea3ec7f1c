"""No input and no stored state stops a start, memory is bounded, and no loss goes untold."""

import json
import os
import signal
import threading
import time
from functools import partial

import numpy as np
import psutil
import pytest

from monitor.config.limits import Limits
from monitor.core.clock import MINUTE, SECOND
from monitor.core.threads import supervise
from monitor.daemon import daemon, memory, reader
from monitor.daemon.alarms import Alarms
from monitor.daemon.daemon import Daemon
from monitor.daemon.leader import Leader
from tests.support.signals import MONDAY
from tests.support.traffic import in_order, pieces, steady


def narrow_the_window():
    """So that a test's backlog overfills it, as one of millions of points does the real one."""
    reader.WINDOW = 1500


@pytest.mark.parametrize(("seed", "store"), [(0, "embedded"), (2, "kafka")])
def test_random_stops_in_skewed_backlogs(kafka, deploy, webhook, story, seed, store):
    random = np.random.default_rng(seed)
    count = int(random.integers(2, 25))
    topic, shares = kafka.create_topic(partitions=count), random.dirichlet(np.full(count, 0.3))
    monitor = deploy(topic, state={"snapshot_interval": "1s", "store": store, "shards": 3})
    lanes = random.choice(count, len(story.messages), p=shares)
    for rows in np.split(np.arange(len(lanes)), np.sort(random.integers(len(lanes) // 2, len(lanes), 3))):
        kafka.produce(topic, [story.messages[row] for row in rows], partition=lanes[rows].tolist())
        monitor.start(prepare=narrow_the_window)
        time.sleep(random.uniform(0, 1.2))
        assert monitor.running, monitor.log()
        (monitor.kill if random.integers(2) else monitor.stop)()
        assert "Traceback" not in monitor.log()
    story.told(monitor.start(prepare=narrow_the_window), webhook)


def test_messages_that_decompress_to_gigabytes_take_little_memory(kafka, deploy):
    topic = kafka.create_topic()
    monitor = deploy(topic).start()
    monitor.wait_ready()
    before = psutil.Process(monitor.process.pid).memory_info().rss
    assert monitor.stop() == 0
    padded = [json.dumps(m).encode().ljust((7 + n % 2 * 2) * 10**6) for n, m in enumerate(steady("cpu", 80))]
    kafka.produce(topic, padded, compression_type="zstd", max_request_size=1 << 27, batch_size=1 << 26)

    monitor.start().wait_for("monitor_points_total", 40)
    assert monitor.metric("monitor_messages_refused_total", reason="too_large") == 40
    with open(f"/proc/{monitor.process.pid}/status") as status:
        (peak,) = (int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))
    assert peak - before < 200e6


def test_points_that_keep_being_refused_page_and_are_named(kafka, deploy, send, webhook):
    topic = kafka.create_topic()
    send(topic, in_order(*(steady("cpu", 200, labels={"host": host}) for host in ("sound", "slow"))))
    monitor = deploy(topic).start()
    monitor.wait_for("monitor_points_total", 400)
    late = steady("cpu", 150, labels={"host": "slow"}, start=MONDAY + 1000)
    send(topic, late + steady("cpu", 5, labels={"host": "sound"}, start=MONDAY + 200 * MINUTE))

    (alert,) = monitor.until(lambda: webhook.alerts(kind="pipeline"))
    assert alert["labels"]["cause"] == "points_refused"
    assert 'cpu{host="slow"} (late)' in alert["summary"] and "sound" not in alert["summary"]


def test_a_deleted_topic_stays_deleted(kafka, deploy, webhook):
    topic = kafka.create_topic()
    monitor = deploy(topic, pipeline={"broker_down": "2s"}).start()
    monitor.wait_ready()
    with kafka.admin() as admin:
        admin.delete_topics([topic])
        (alert,) = monitor.until(lambda: webhook.alerts(kind="pipeline"), timeout=60)
        assert topic not in admin.list_topics() and alert["labels"]["cause"] == "broker"


def pretend_to_be_full():
    memory.Memory.nearly_full = lambda self: True


def test_the_series_limit_follows_memory_and_so_does_a_restore(kafka, deploy, send, webhook):
    topic = kafka.create_topic()
    send(topic, pieces(in_order(*(steady("cpu", 3, labels={"pod": str(pod)}) for pod in range(1300))), 3))
    monitor = deploy(topic, limits={"memory": memory.BASE_BYTES + 1200 * memory.SERIES_BYTES}).start()
    (alert,) = monitor.until(lambda: webhook.alerts(kind="pipeline"))
    assert "GB of memory that the monitor may use hold only 1200" in alert["summary"]
    assert monitor.stop() == 0

    def restored(prepare):
        units = monitor.start(prepare=prepare).until(lambda: monitor.logged("restored"))[0]["units"]
        assert monitor.stop() == 0
        return units

    few, every = restored(pretend_to_be_full), restored(None)
    assert few <= 1001 and every >= 1200


def test_the_series_limit_comes_back_when_memory_does():
    allowed = 10 * psutil.Process().memory_info().rss + memory.BASE_BYTES
    fitted = memory.Memory(Limits(memory=allowed))
    usual, fitted.allowed = fitted.series, 1
    fitted.follow(lambda: 1500)
    assert fitted.series == 1500
    fitted.allowed = allowed
    fitted.follow(lambda: 1500)
    assert fitted.series == usual > 1500


def hang_up_while_starting():
    start = Daemon.__init__
    Daemon.__init__ = lambda *arguments: os.kill(os.getpid(), signal.SIGHUP) or start(*arguments)


def test_a_sighup_during_the_start_is_a_reload(kafka, deploy):
    monitor = deploy(kafka.create_topic()).start(prepare=hang_up_while_starting)
    monitor.wait_for("monitor_reloads_total", 1, outcome="applied")


def stall_the_loop():
    daemon._STUCK = SECOND
    Leader.follow = lambda *_: time.sleep(600)


def test_a_part_that_makes_no_progress_fails_the_health_check_and_pages(kafka, deploy, webhook):
    monitor = deploy(kafka.create_topic()).start(prepare=stall_the_loop)
    (alert,) = monitor.until(lambda: webhook.alerts(kind="pipeline"))
    assert (alert["labels"]["cause"], alert["severity"]) == ("stalled", "critical")
    assert "main loop" in alert["summary"] and monitor.request("/healthz")[0] == 503


def test_a_containers_memory_limit_is_found(tmp_path, monkeypatch):
    (tmp_path / "pods" / "one").mkdir(parents=True)
    (tmp_path / "own").write_text("0::/pods/one\n")
    (tmp_path / "pods" / "memory.max").write_text("700000000\n")
    (tmp_path / "pods" / "one" / "memory.max").write_text("max\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    assert memory.Memory(Limits()).allowed == 700_000_000


def test_a_thread_that_fails_once_starts_again():
    failures, done = [ValueError()], threading.Event()

    def work():
        if failures:
            raise failures.pop()
        done.set()

    supervise("test", work)
    assert done.wait(30)


def break_the_watchdog():
    Alarms.check = partial(int, "nonsense")


def test_a_thread_that_keeps_failing_ends_the_process(kafka, deploy):
    monitor = deploy(kafka.create_topic()).start(prepare=break_the_watchdog)
    assert monitor.process.wait(60) == 1 and "the thread watch died" in monitor.log()
