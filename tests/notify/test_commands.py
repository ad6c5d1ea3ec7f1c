"""`monitor silence` and `monitor relearn`, against the real HTTP server and notifier."""

from contextlib import ExitStack
from dataclasses import replace

import pytest
from click.testing import CliRunner

from monitor.cli import main
from monitor.core.clock import HOUR, from_datetime, wall_clock
from monitor.core.matcher import Matcher
from monitor.web.server import Server
from tests.notify.rig import census, firing
from tests.support.ports import free_address
from tests.support.wait import wait_until
from tests.web.samples import Site

TOKEN = "open sesame"


def relearn(matcher: Matcher):
    return {"relearned": sum(map(matcher.matches_key, ['cpu{host="a"}', 'cpu{host="b"}']))}


@pytest.fixture
def serve(start, webhook):
    with ExitStack() as stack:

        def serve(token=TOKEN):
            http = {"listen": free_address(), "token": token}
            running = start({"type": "webhook", "url": webhook.url}, http=http)
            own = {"settings": running.settings, "notifier": running.notifier}
            backend = replace(Site().backend, **own, routes={"POST relearn": relearn})
            server = Server(backend, running.registry)
            server.start()
            stack.callback(server.stop)
            return running

        yield serve


def monitor(listen, *arguments, token=TOKEN):
    return CliRunner().invoke(main, [*arguments, "--listen", listen], env={"MONITOR_TOKEN": token})


def test_a_silence_is_added_listed_and_ended(serve, webhook):
    running = serve()
    listen = running.settings.http.listen
    added = monitor(listen, "silence", 'cpu{host="a"}', "--for", "2h", "--comment", "deploy \x1b[2J")
    (silence,) = running.notifier.silences()
    assert added.exit_code == 0 and silence.id in added.output
    assert (silence.ends_at - silence.starts_at).total_seconds() == 7200
    assert 'cpu{host="a"}  deploy \\x1b[2J' in monitor(listen, "silence", "--list").output

    running.log(firing("a"), firing("b"))
    assert [alert["labels"] for alert in wait_until(webhook.alerts)] == [{"host": "b"}]
    assert monitor(listen, "silence", "--end", silence.id).exit_code == 0
    wait_until(lambda: len(webhook.alerts()) == 2)
    assert monitor(listen, "silence", "--list").output == "No silence is in force.\n"


def test_text_that_the_terminal_cannot_show_is_spelled_out(serve):
    arguments = ["silence", "cpu", "--comment", "é→", "--listen", serve().settings.http.listen]
    added = CliRunner("latin-1").invoke(main, arguments, env={"MONITOR_TOKEN": TOKEN})
    assert added.exit_code == 0 and added.output.splitlines()[0].endswith("é\\u2192")


def test_relearn_says_how_many_and_fails_on_none(serve):
    listen = serve().settings.http.listen
    assert monitor(listen, "relearn", "cpu").output == "Relearning 2 series.\n"
    missed = monitor(listen, "relearn", "cpy")
    assert (missed.exit_code, missed.output) == (1, "Error: no series matches cpy\n")


def test_the_configuration_gives_the_address_and_the_token(serve, tmp_path):
    file = tmp_path / "monitor.yaml"
    file.write_text(f"http: {{listen: '{serve().settings.http.listen}', token: {TOKEN}}}")
    assert CliRunner().invoke(main, ["relearn", "cpu", "--config", str(file)]).exit_code == 0


def test_mistakes_get_one_line_and_change_nothing(serve, webhook):
    running = serve()
    listen = running.settings.http.listen
    for address, arguments, token, message in [
        (listen, ["cpu"], "wrong", "the token is missing or wrong"),
        (listen, ["cpu"], None, "set MONITOR_TOKEN"),
        (listen, ["cpu"], "hush\nhush", "a character that HTTP forbids"),
        (listen, ["host=a"], TOKEN, "is not a matcher"),
        (listen, ["cpu", "--for", "2"], TOKEN, "is not a duration"),
        (listen, ["--end", "nothing"], TOKEN, "no such silence"),
        (listen, [], TOKEN, "give one of"),
        (free_address(), ["cpu"], TOKEN, "cannot reach the monitor"),
        (f"127.0.0.1:{webhook.port}", ["cpu"], TOKEN, "does not answer as the monitor"),
        (serve(token=None).settings.http.listen, ["cpu"], None, "takes no changes until it has a token"),
    ]:
        outcome = monitor(address, "silence", *arguments, token=token)
        assert outcome.exit_code and message in outcome.output.splitlines()[-1]
        assert "hush" not in outcome.output
    assert running.notifier.silences() == []


def test_a_silence_can_start_later_and_says_if_it_selects_nothing(serve):
    running = serve()
    listen = running.settings.http.listen
    running.log(census(['cpu{host="web-1"}']))
    running.notifier.open_incidents()
    assert "Warning" not in monitor(listen, "silence", "cpu", "--from", "+3h", "--for", "1h").output
    (later,) = running.notifier.silences()
    assert 2.9 * HOUR < from_datetime(later.starts_at) - wall_clock() <= 3 * HOUR
    for matcher, hint in [
        ("CPU", "cpu?"),
        ('cpu{host="Web-1"}', 'host="web-1"?'),
        ('{hots="web-1"}', "host?"),
    ]:
        assert monitor(listen, "silence", matcher).output.strip().endswith(f"did you mean {hint}")
    assert "would have ended" in monitor(listen, "silence", "cpu", "--from", "2020-01-01T00:00Z").output
    assert "is not a time" in monitor(listen, "silence", "cpu", "--from", "tonight").output
