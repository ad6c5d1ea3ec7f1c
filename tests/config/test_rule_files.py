"""Rules that teams keep in files of their own, and checking them with no connection."""

import socket

import pytest

from monitor.config.load import load_settings
from monitor.config.unmatched import unmatched
from monitor.core.errors import MonitorError
from tests.support.replay import command

MAIN = """
kafka: {brokers: "127.0.0.1:9", topics: metrics}
rules: [{sensitivity: 2, direction: up}]
rule_files: [teams/*.yaml, "teams/**/*.yaml"]
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "teams" / "db").mkdir(parents=True)
    (tmp_path / "teams" / "b.yaml").write_text("rules: [{match: cpu, sensitivity: 4}]")
    (tmp_path / "teams" / "a.yaml").write_text("rules: [{match: cpu, sensitivity: 3}]")
    (tmp_path / "teams" / "db" / "c.yaml").write_text("rules: [{match: lock, mute: true}]")
    (tmp_path / "teams" / "empty.yaml").write_text("# nothing yet")
    (tmp_path / "monitor.yaml").write_text(MAIN)
    return tmp_path / "monitor.yaml"


def test_each_file_counts_once_after_the_main_rules_and_is_read_again_at_each_load(config):
    settings = load_settings(config)
    policy = settings.policies.of("cpu", {})
    assert (len(settings.rules), policy.sensitivity, policy.direction) == (4, 4, "up")
    ((subject, complaint),) = unmatched(settings, [("cpu", {}), ("locks", {})])
    assert subject == f"rule 1 of {config.parent}/teams/db/c.yaml" and "did you mean locks" in complaint
    (config.parent / "teams" / "b.yaml").unlink()
    assert load_settings(config).policies.of("cpu", {}).sensitivity == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rules: [{}, {mutte: true}]", "a.yaml: unknown key `mutte` at `rules[1]`; did you mean `mute`?"),
        ("rules:\n  - match: [a\n  - match: b", "a.yaml, line 3"),
        ("alerts: {}", "a.yaml: unknown key `alerts`"),
        ("- match: a", "a.yaml: the top level must be a mapping"),
    ],
)
def test_an_error_names_the_file_and_the_place(config, text, message):
    (config.parent / "teams" / "a.yaml").write_text(text)
    assert message in command("check", "--offline", "--config", config, status=1).output


def test_a_file_that_is_named_in_full_must_exist(config):
    config.write_text("rule_files: [teams/none*.yaml, teams/gone.yaml]")
    with pytest.raises(MonitorError, match=r"gone\.yaml: No such file"):
        load_settings(config)


def test_offline_needs_no_connection_and_no_secret(config, monkeypatch):
    hook = (
        "{type: webhook, url: {env: UNSET_URL}, secret: {file: absent}, headers: {X-Key: {env: UNSET_KEY}}}"
    )
    config.write_text(MAIN + f"alerts: {{receivers: [{hook}]}}")
    monkeypatch.setattr(socket, "socket", None)
    printed = command("check", "--offline", "--config", config).output
    assert " ".join(printed.split()) == "ok configuration: valid ok rule files: they hold 3 rules"
    assert "UNSET_URL is not set" in command("check", "--config", config, status=1).output
    assert "--offline" in command("check", "--offline", "--test-alert", status=2).output
