"""Fixtures for the real servers. Each is started only by the tests that ask for it."""

import logging
import os
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import hypothesis
import pytest

from tests.support.browser import chromium
from tests.support.kafka import Kafka
from tests.support.prometheus import Alertmanager, Prometheus
from tests.support.webhook import Webhook

_MOST_WORKERS = 8
_SERVERS = {"shared_kafka", "start_prometheus", "alertmanager", "browser"}


@pytest.fixture(scope="session")
def shared_kafka(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka"), secure=True) as broker:
        yield broker


@pytest.fixture
def kafka(shared_kafka):
    """The suite's one broker. A test may stop or restart it: the next test finds it running."""
    return shared_kafka if shared_kafka.running else shared_kafka.start()


@pytest.fixture
def start_prometheus(tmp_path_factory):
    """Starts a Prometheus for this test; `history` is OpenMetrics text, the rest as for `Prometheus`."""
    with ExitStack() as servers:

        def start(targets=(), history=None, **options):
            server = Prometheus(tmp_path_factory.mktemp("prometheus"), targets, **options)
            return servers.enter_context(server.backfill(history) if history else server)

        yield start


@pytest.fixture
def alertmanager(tmp_path_factory):
    with Alertmanager(tmp_path_factory.mktemp("alertmanager")) as server:
        yield server


@pytest.fixture
def webhook():
    with Webhook() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def browser():
    with chromium() as instance:
        yield instance


@pytest.fixture
def page(browser):
    """A Playwright page in a fresh profile."""
    with closing(browser.new_context(viewport={"width": 1280, "height": 900})) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")


def pytest_configure():
    hypothesis.settings.register_profile("untimed", deadline=None, suppress_health_check=["too_slow"])
    hypothesis.settings.load_profile("untimed")
    for name in [name for name in os.environ if name.startswith("MONITOR_")]:
        del os.environ[name]  # a developer's own settings must not reach the commands under test


def pytest_itemcollected(item):
    if _SERVERS.intersection(item.fixturenames):
        item.add_marker("server")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """`auto` is more than there are cores, since a test of the daemon spends much of its time waiting."""
    return min(os.cpu_count() * (2 if config.option.numprocesses == "auto" else 1), _MOST_WORKERS)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Compile the kernels before the workers start, or each would, and while its tests' clocks run."""
    subprocess.run([sys.executable, "-m", "tests.support.kernels"], check=True, cwd=Path(__file__).parents[1])


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):
        return
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and (skipped := reporter.stats.get("skipped")):
        reporter.write_line(f"\n{len(skipped)} skipped, and --no-skips allows none", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def _default_log_level():
    """A command that runs inside the tests' process sets the level, which would hide later tests' logs."""
    yield
    logging.getLogger("monitor").setLevel(logging.NOTSET)
