"""Names are spelt as their exporters and libraries spell them."""

import pytest

from monitor.config.load import parse_settings
from monitor.core.series import split_key

ROLES = {
    "health": """up redis_up pg_up nginx_up probe_success haproxy_server_up envoy_cluster_membership_healthy
        kube_pod_container_status_restarts_total node_vmstat_oom_kill node_md_degraded etcd_server_has_leader
        kafka_server_ReplicaManager_UnderReplicatedPartitions jvm_threads_deadlocked_threads
        node_zfs_zpool_state{state="degraded"} elasticsearch_cluster_health_status{color="red"}
        HealthyHostCount UnHealthyHostCount""",
    "errors": """http_requests_total{code="503"} grpc_server_handled_total{grpc_code="Internal"} errors_5xx
        envoy_cluster_upstream_rq_xx{envoy_response_code_class="5"} envoy_cluster_upstream_rq_timeout
        alertmanager_notifications_failed_total HTTPCode_Target_5XX_Count checkout_success_ratio
        http.server.request.duration_rate{error.type="timeout"}
        coredns_dns_responses_total{rcode="SERVFAIL"}""",
    "latency": """http_request_duration_seconds_sum http_server_requests_seconds_sum TargetResponseTime
        grpc_server_handling_seconds_bucket{le="1"} envoy_cluster_upstream_rq_time_sum api_p99_ms
        istio_request_duration_milliseconds_sum http.server.request.duration_p99 db_query_latency_seconds
        rpc_seconds{quantile="0.9"} probe_duration_seconds file_storage_request_duration_seconds_sum
        worker_job_duration_seconds_sum checkout_seconds""",
    "traffic": """http_requests_total{code="404"} grpc_server_handled_total{grpc_code="NotFound"} orders
        nginx_http_requests_total redis_commands_processed_total mysql_global_status_queries RequestCount
        http_server_requests_seconds_count envoy_cluster_upstream_rq_total
        rabbitmq_queue_messages_published_total
        pg_stat_database_xact_commit kafka_server_BrokerTopicMetrics_MessagesInPerSec""",
    "resource": """process_cpu_seconds_total go_gc_duration_seconds_sum jvm_gc_pause_seconds_count in_flight
        http.server.active_requests hikaricp_connections_pending kafka_consumergroup_lag
        redis_connected_clients
        alertmanager_nflog_snapshot_duration_seconds_sum node_disk_read_time_seconds_total
        http_request_size_bytes_sum http_server_requests_active_seconds_count
        rabbitmq_queue_messages_ready""",
    "other": """value redis_uptime_in_seconds go_info http_requests_created orders_amount_sum http_4xx_total
        process_start_time_seconds db_query_timeout_seconds autoscaler_scale_up orders_express_ratio
        http_request_retries_total""",
}


def meaning(key, declared="", **settings):
    return parse_settings(settings).policies.meaning(*split_key(key), declared)


@pytest.mark.parametrize("role", ROLES)
def test_names_tell_roles_with_no_preset(role):
    found = {key: meaning(key, presets=False).role for key in ROLES[role].split()}
    assert found == dict.fromkeys(found, role)


def test_only_some_flags_say_that_a_thing_is_down():
    keys = ["mongodb_up", "node_network_up", "prometheus_config_last_reload_successful", "node_md_degraded"]
    assert [meaning(key)[2:4] for key in keys] == [
        ("low", True),
        ("low", False),
        ("low", False),
        ("high", False),
    ]


def test_a_declared_unit_counts_as_part_of_the_name():
    assert meaning("checkout.step_p99").role == "other"
    declared = meaning("checkout.step_p99", "milliseconds")
    assert (declared.role, declared.why) == ("latency", "its source declares the unit `milliseconds`")
    assert meaning("process.cpu.time", "seconds").role == "resource"
    assert meaning("http.server.duration_mean", "milliseconds").unit == "milliseconds"


def test_a_rule_overrides_the_role_and_a_preset_says_that_it_did():
    told = meaning("heartbeat", rules=[{"match": "heartbeat", "role": "health"}])
    assert (told.role, told.why, told.down) == ("health", "a rule says so", True)
    assert meaning("node_bonding_active").why == "the preset node-exporter says so"


def test_what_a_signal_speaks_for_is_evidence():
    keys = ['http_requests_total{code="200"}', 'requests_total{instance="a",job="b"}', "rpc_seconds_sum"]
    keys += ['rpc_seconds{quantile="0.999"}', "http_server_requests_seconds_max"]
    assert all(meaning(key).evidence and not meaning(key, signals=False).evidence for key in keys)
    alone = ["requests_total", 'orders_total{status="held"}', 'cpu{pod="a"}', 'http_requests:rate{job="b"}']
    alone += ['rpc_seconds{quantile="0.99"}']
    assert not any(meaning(key).evidence for key in alone)


def test_a_few_microseconds_are_neither_load_nor_delay():
    policies = parse_settings({}).policies
    for key, least in (('redis_latency_percentiles_usec{quantile="99"}', 100), ("rpc_seconds:mean", 1e-4)):
        assert policies.of(*split_key(key)).min_deviation.absolute == pytest.approx(least)
    assert policies.of("redis_cpu_user_children_seconds_total", {}).min_deviation.absolute == 0.01
    assert policies.of("process_cpu_seconds_total", {}).min_deviation.absolute == 0.3
