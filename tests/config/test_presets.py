import random
import uuid

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.config.policies import chosen_presets, read_preset
from monitor.config.rules import Policy, policy_for
from monitor.core.batch import Batch
from monitor.core.clock import HOUR, MINUTE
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
        assert policies.of(name, some) == policy_for(PRESET_RULES, name, some)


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
