"""The deployment files are valid, agree with each other, and ask only for what the monitor has."""

import configparser
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from monitor.cli import main
from monitor.config.load import load_settings
from tests.support.process import program
from tests.support.prometheus import promtool

DEPLOY = Path(__file__).parents[2] / "deploy"
RULE_TESTS = Path(__file__).with_name("rules.test.yaml")
RULES = sorted((DEPLOY / "prometheus").glob("*.yaml"))
KUBERNETES_VERSION = "1.33"


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def parse(arguments):
    """The options as the command understands them. Raises if it does not."""
    name, *rest = arguments
    return main.commands[name].make_context(name, rest).params


def test_the_rules_pass_their_tests():
    promtool("check", "rules", *RULES)
    promtool("test", "rules", RULE_TESTS)


def test_every_rule_has_a_test_in_which_it_fires():
    groups = [group for file in RULES for group in read(file)["groups"]]
    checks = [check for case in read(RULE_TESTS)["tests"] for check in case["alert_rule_test"]]
    fired = {check["alertname"] for check in checks if check.get("exp_alerts")}
    assert fired == {rule["alert"] for group in groups for rule in group["rules"]}


def test_compose_meets_its_schema():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "compose-spec"]
    done = subprocess.run([*check, DEPLOY / "compose.yaml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_compose_publishes_on_loopback_and_mounts_what_exists():
    services = read("compose.yaml")["services"].values()
    ports = [port for service in services for port in service.get("ports", ())]
    mounts = [mount.partition(":")[0] for service in services for mount in service.get("volumes", ())]
    assert {port.partition(":")[0] for port in ports} == {"127.0.0.1"}
    assert [mount for mount in mounts if mount.startswith(".") and not (DEPLOY / mount).exists()] == []


def test_in_compose_the_monitor_reads_what_the_traffic_writes():
    services = read("compose.yaml")["services"]
    traffic = parse(services["traffic"]["command"].split())
    config = parse(services["monitor"]["command"].split())["config"]
    kafka = load_settings(DEPLOY / "compose/monitor.yaml").kafka

    assert f"./compose/monitor.yaml:{config}:ro" in services["monitor"]["volumes"]
    assert (kafka.addresses, kafka.topic_names) == ([traffic["brokers"]], [traffic["topic"]])
    assert f"://{traffic['brokers']}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert services["topic"]["command"].endswith(f"--topic {traffic['topic']}")


def test_prometheus_and_alertmanager_accept_their_configurations(tmp_path):
    (tmp_path / "rules").symlink_to(DEPLOY / "prometheus")
    (tmp_path / "prometheus.yml").write_text((DEPLOY / "compose/prometheus.yaml").read_text())
    assert "1 rule files found" in promtool("check", "config", tmp_path / "prometheus.yml")
    alertmanager = DEPLOY / "compose/alertmanager.yaml"
    subprocess.run([program("amtool"), "check-config", alertmanager], check=True)
    assert yaml.safe_load(alertmanager.read_text())["route"]["group_by"] == ["problem"]
    for name, severity, receiver in [
        ("MetricAnomaly", "info", "nobody"),
        ("MetricProblem", "warning", "on-call"),
    ]:
        route = [
            "config",
            "routes",
            "test",
            f"--config.file={alertmanager}",
            f"--verify.receivers={receiver}",
        ]
        subprocess.run([program("amtool"), *route, f"alertname={name}", f"severity={severity}"], check=True)


@pytest.mark.parametrize("name", ["single/statefulset", "single/service", "replicated/disruption-budget"])
def test_a_manifest_meets_its_schema(name):
    assert kubernetes_validate.validate(read(f"kubernetes/{name}.yaml"), KUBERNETES_VERSION, strict=True)


def test_kubernetes_runs_this_version_on_a_configuration_that_loads():
    (container,) = read("kubernetes/single/statefulset.yaml")["spec"]["template"]["spec"]["containers"]
    (image,) = read("kubernetes/single/kustomization.yaml")["images"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]

    assert parse(container["args"])["config"] == Path(mounts["config"], "monitor.yaml")
    assert load_settings(DEPLOY / "kubernetes/single/monitor.yaml").kafka.topic_names
    assert image["newTag"] == project["version"]


def test_the_image_writes_only_to_its_volume_and_not_as_root():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    volume = re.search(r"^VOLUME (\S+)", dockerfile, re.MULTILINE)[1]
    for variable in ("MONITOR_STATE", "NUMBA_CACHE_DIR"):
        assert f"{variable}={volume}/" in dockerfile
    assert int(re.search(r"^USER (\d+)", dockerfile, re.MULTILINE)[1]) > 0


def test_the_unit_starts_the_daemon():
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read(DEPLOY / "systemd/anomaly-monitor.service")
    _, *arguments = shlex.split(unit["Service"]["ExecStart"])
    assert arguments[0] == "run" and parse(arguments)["config"]


def test_every_variable_is_one_that_the_daemon_reads():
    text = "".join(file.read_text() for file in DEPLOY.rglob("*") if file.is_file() and file.suffix != ".pyc")
    assert set(re.findall(r"\bMONITOR_[A-Z_]+", text)) <= {
        option.envvar for option in main.commands["run"].params
    }
