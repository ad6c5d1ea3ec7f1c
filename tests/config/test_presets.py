import random
import uuid

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.config.policies import built_in_rules, chosen_presets, read_preset
from monitor.config.rules import Policy, policy_for
from monitor.core.batch import Batch
from monitor.core.clock import HOUR, MINUTE
from monitor.core.conventions import may_be_health
from monitor.core.errors import MonitorError
from monitor.core.series import series_key, split_key
from monitor.shape import Shaper
from tests.support.replay import replay
from tests.support.signals import flat

PRESET_RULES = [rule for name in chosen_presets(True) for rule in read_preset(name).rules]


def policy(key, **settings):
    return parse_settings(settings).policies.of(*split_key(key))


def test_the_index_finds_what_trying_every_rule_does():
    policies, chance = parse_settings({}).policies, random.Random(1)
    names = [matcher.name for rule in PRESET_RULES for matcher in rule.match.alternatives]
    labels = {"mode": "user", "state": "free", "device": "lo", "pod": "p", "interface": "eth0", "host": "a"}
    for pattern in names * 3:
        name = pattern.replace("*", chance.choice(["", "x", "server_bytes"]))
        some = dict(chance.sample(sorted(labels.items()), chance.randrange(5)))
        if not may_be_health(name):
            assert policies.of(name, some) == policy_for([*built_in_rules((), ()), *PRESET_RULES], name, some)


@pytest.mark.parametrize(
    "key",
    [
        'node_filesystem_avail_bytes{mountpoint="/"}',
        'node_filesystem_files_free{fstype="xfs"}',
        "node_memory_MemAvailable_bytes",
        "kubelet_volume_stats_available_bytes",
        'disk_free{path="/"}',
        'disk_inodes_free{fstype="ext4"}',
        "mem_available",
        'system.filesystem.usage{state="free"}',
        'system_filesystem_usage_bytes{state="free"}',
    ],
)
def test_what_runs_out_has_a_limit(key):
    assert policy(key).limit.min == 0
    assert not policy(key, rules=[{"limit": {}}]).limit


def test_what_is_full_by_design_does_not_page_and_a_pod_that_never_starts_does():
    crashing = 'kube_pod_container_status_waiting_reason{pod="a",reason="CrashLoopBackOff"}'
    levels = {
        'node_filesystem_avail_bytes{fstype="squashfs"}': 0,
        'node_filesystem_files_free{fstype="btrfs"}': 0,
        'disk_used_percent{mode="ro"}': 100,
        'kube_pod_container_status_waiting_reason{pod="b",reason="ContainerCreating"}': 1,
        crashing: 1,
    }
    outcome = replay({key: flat(HOUR, MINUTE, level) for key, level in levels.items()})
    assert [(event.series, event.severity) for event in outcome.result.events] == [(crashing, "warning")]


@pytest.mark.parametrize(
    "key", ["cpu", 'cpu_usage{host="a"}', "disk_used", "node_count", "net_revenue", "go_live"]
)
def test_names_that_only_look_familiar_are_left_alone(key):
    assert policy(key) == Policy()


def test_the_users_rules_win():
    key = "node_memory_Dirty_bytes"
    assert policy(key).mute
    assert policy(key, rules=[{"match": "node_*", "severity": "info"}]).mute
    assert not policy(key, rules=[{"match": "node_*", "mute": False}]).mute
    assert not policy(key, rules=[{"match": ["other", key], "severity": "critical"}]).mute
    assert policy(key, rules=[{"match": "node_*", "mute": True}, {"match": key, "for": "1m"}]).mute
    assert policy("up", rules=[{"for": "0"}]).hold == 0


def test_presets_can_be_chosen_and_say_where_they_apply():
    assert policy("go_threads", presets=False) == policy("go_threads", presets=["jvm"]) == Policy()
    assert parse_settings({}).policies.presets_of("go_threads", {"pod": "a"}) == ["deploys", "go"]
    with pytest.raises(MonitorError, match="no preset 'node'; there are deploys, go"):
        parse_settings({"presets": ["node"]})


def shaped(labels, **settings):
    """The series of a program that restarts every hour."""
    ids = [str(uuid.UUID(int=random.Random(n).getrandbits(128), version=4)) for n in range(3)]
    keys = [series_key("queue", {"service.instance.id": ids[n // 60]} | labels) for n in range(180)]
    batch = Batch.of(keys, np.arange(180) * MINUTE, np.ones(180), 3 * HOUR)
    return Shaper(parse_settings({"signals": False, **settings})).process(batch).keys


def test_a_random_instance_id_is_dropped_unless_the_user_needs_it():
    assert shaped({"host.name": "a"}) == ['queue{host.name="a"}']
    assert shaped({"host.name": "a", "container.id": "c"}) == ["queue"]
    assert shaped({"service.instance.id": "db-1"}) == ['queue{service.instance.id="db-1"}']
    assert len(shaped({}, fleets=[{"name": "queues", "match": "queue"}])) == 3
    assert len(shaped({}, shape=[{"match": "queue", "by": ["service.instance.id"]}])) == 3
    assert len(shaped({}, fleets=[{"name": "others", "match": "other"}])) == 1


def stepped(before, after, at=2 * HOUR):
    return flat(4 * HOUR, MINUTE, before).changed(at, 4 * HOUR, after)


def alerts(signals):
    return {event.name for event in replay(signals).result.events if event.status == "firing"}


@pytest.mark.parametrize(
    "key",
    [
        'node_zfs_zpool_state{state="degraded",zpool="tank"}',
        'node_md_degraded{device="md0"}',
        'node_systemd_unit_state{name="cron.service",state="failed",type="simple"}',
        'node_filesystem_readonly{fstype="ext4",mountpoint="/"}',
        "jvm_threads_deadlocked_threads",
        'kernel_vmstat_oom_kill{host="a"}',
        'kube_pod_init_container_status_restarts_total{container="migrate",pod="a"}',
    ],
)
def test_muting_an_exporters_detail_spares_its_faults(key):
    assert (policy(key).mute, policy(key).direction) == (False, "up")
    assert policy(key, rules=[{"mute": True}]).mute


@pytest.mark.parametrize(
    ("key", "pages"),
    [
        ('kube_pod_container_status_waiting_reason{pod="a",reason="CrashLoopBackOff"}', True),
        ('node_filesystem_device_error{device_error="mountpoint timeout",mountpoint="/a"}', True),
        ('node_filesystem_device_error{device_error="permission denied",mountpoint="/a"}', False),
    ],
)
def test_a_series_that_exists_only_during_a_fault_pages_and_recovers_by_vanishing(key, pages):
    others = {f'load{{host="{host}"}}': flat(9 * HOUR, MINUTE, 1) for host in "abc"}
    events = replay({key: flat(HOUR, MINUTE, 1), **others}).result.events
    assert [(e.kind, e.resolution) for e in events] == [("limit", None), ("limit", "recovered")] * pages


@pytest.mark.parametrize("name", ["system.memory.linux.available", "system_memory_linux_available_bytes"])
def test_available_memory_has_a_limit_under_its_new_name(name):
    assert policy(name).limit.min == 0


def test_pods_that_cannot_start_page():
    keys = [
        'kube_pod_init_container_status_waiting_reason{container="c",pod="a",reason="CrashLoopBackOff"}',
        'kube_pod_container_status_waiting_reason{container="c",pod="b",reason="InvalidImageName"}',
        'kube_pod_status_phase{phase="Pending",pod="c"}',
    ]
    assert len(alerts({key: flat(HOUR, MINUTE, 1) for key in keys})) == 3
    assert not alerts({'kube_pod_status_phase{phase="Pending",pod="d"}': stepped(1, 0, 5 * MINUTE)})


@pytest.mark.parametrize(("wanted", "expected"), [(2, set()), (3, {"kube_statefulset_ready_ratio"})])
def test_a_stateful_set_pages_only_for_replicas_that_are_wanted(wanted, expected):
    ready, asked = (
        f'kube_statefulset_{name}{{statefulset="db"}}' for name in ("status_replicas_ready", "replicas")
    )
    assert alerts({ready: stepped(3, 2), asked: stepped(3, wanted)}) == expected


def test_a_page_cache_that_fills_and_a_first_collection_are_healthy():
    assert not alerts(
        {'mem_free{host="a"}': stepped(8e9, 1e8), "jvm_gc_live_data_size_bytes": stepped(0, 9e8)}
    )


def test_a_heap_that_stays_full_after_collections_pages():
    heap = {
        "jvm_gc_live_data_size_bytes": stepped(2e8, 9.5e8),
        "jvm_gc_max_data_size_bytes": stepped(1e9, 1e9),
    }
    assert alerts(heap) == {"jvm_live_heap_ratio"}


def test_the_collectors_default_metrics_tell_that_memory_has_run_out():
    states = {"used": stepped(4e9, 7.9e9), "free": stepped(1e9, 5e7), "cached": stepped(3e9, 5e7)}
    signals = {
        f'system.memory.usage{{host.name="a",state="{state}"}}': each for state, each in states.items()
    }
    assert "system.memory.used_ratio" in alerts(signals)


@pytest.mark.parametrize(
    ("fstype", "size", "pages"), [("ext4", 5e10, True), ("squashfs", 5e7, False), ("ramfs", 0, False)]
)
def test_a_disk_that_is_full_at_the_first_start_is_told_by_its_size(fstype, size, pages):
    levels = {"avail": 0, "size": size}
    signals = {
        f'node_filesystem_{n}_bytes{{fstype="{fstype}"}}': flat(HOUR, MINUTE, v) for n, v in levels.items()
    }
    assert alerts(signals) == ({"node_filesystem_avail_bytes"} if pages else set())
