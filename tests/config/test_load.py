"""Reading the configuration, and what is said about a wrong one."""

import pytest

from monitor.config.load import load_settings
from monitor.config.rules import policy_for
from monitor.core.clock import HOUR
from monitor.core.errors import MonitorError


@pytest.fixture
def load(tmp_path):
    def load(text, **overrides):
        (tmp_path / "monitor.yaml").write_text(text)
        return load_settings(tmp_path / "monitor.yaml", overrides)

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensitivty: 2", "unknown key `sensitivty`; did you mean `sensitivity`?"),
        ("rules: [{match: a, direction: sideways}]", "'sideways' at `rules[0].direction`"),
        (
            "alerts: {receivers: [{type: kafka, topic: a, storm_window: 5m}]}",
            "delete `storm_window` at `alerts.receivers[0]`: it is no longer a setting",
        ),
        ("rules: [{for: 5}]", "'5' is not a duration"),
        ("rules: [{timezone: Mars/Olympus}]", "unknown time zone 'Mars/Olympus'"),
        ("rules: [{match: 'cpu{'}]", "is not a matcher"),
        ("rules: [{seasons: [5h, 1d]}]", "must divide the longest"),
        ("rules: [{valid_range: {min: 1, max: 0}}]", "min below max"),
        ("rules: [{calendar: [{start: 2024-01-02}]}]", "`start` and `end`"),
        ("rules: [{calendar: [{start: 2024-01-02, end: 2024-01-01}]}]", "end after it starts"),
        ("rules: [{calendar: [{date: 9999-12-31}]}]", "date value out of range"),
        ("""rules: [{match: 'a{b=~"c{99999999999}"}'}]""", "number is too large"),
        ("state: {directory: ~nobody-at-all/state}", "home directory"),
        ("sensitivity: 0", "`sensitivity`"),
        ("sensitivity: 1\nsensitivity: 2", "line 2: `sensitivity` is given twice"),
        ("- a", "the top level must be a mapping"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(load, text, message):
    with pytest.raises(MonitorError) as error:
        load(text)

    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_a_syntax_error_does_not_quote_the_secret_on_its_line(load):
    with pytest.raises(MonitorError, match="line 2") as error:
        load("alerts:\n  webhook: https://h/hunter2: x")

    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    "http",
    ["token: *hunter2", "token: !hunter2", "token: &hunter2", "token: !!int hunter2", "{token: a,hunter2}"],
)
def test_a_secret_that_reads_as_syntax_is_neither_quoted_nor_lost(load, http):
    with pytest.raises(MonitorError, match=r"line 2: .* in quotes") as error:
        load(f"http:\n  {http}")

    assert "hunter2" not in str(error.value)


def test_anchors_and_merges_still_work(load):
    settings = load("rules: [&first {match: a, for: &wait 1h}, {<<: *first, match: b, no_data: *wait}]")

    assert policy_for(settings.rules, "b", {}).hold == HOUR


def test_an_empty_value_is_not_read_as_the_word_none(load):
    with pytest.raises(MonitorError, match="a value is missing"):
        load("rules:\n- match:\n  severity: critical")


def test_links_do_not_carry_the_login_of_a_proxy(load):
    http = load("http: {url: 'https://me:hunter2@monitor.example/a/'}").http

    assert http.series_url("cpu") == "https://monitor.example/a/#series=cpu"


def test_a_flag_overrides_the_file_and_an_absent_one_does_not(load):
    text = "sensitivity: 2\nlimits: {series: 5, labels: 6}"

    settings = load(text, **{"sensitivity": None, "limits.series": 7})

    assert (settings.sensitivity, settings.limits.series, settings.limits.labels) == (2, 7, 6)


def test_later_rules_win_and_calendars_add_up(load):
    settings = load(
        """
        rules:
          - {severity: info, for: 1h, calendar: [{date: 2024-12-25}]}
          - {match: cpu, severity: critical, calendar: [{at: 02:30, lasts: 1h}]}
          - {match: disk, for: 2h}
        """
    )

    policy = policy_for(settings.rules, "cpu", {})

    assert (policy.severity, policy.hold, len(policy.calendar)) == ("critical", HOUR, 2)
