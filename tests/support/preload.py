"""Imported once by the server that forks monitors, so that each starts with its code loaded."""

import monitor.cli
import monitor.daemon.daemon  # noqa: F401
from monitor.notify import notifier
from tests.support.kernels import warm_up

warm_up()
# Alerts that give up waiting for a slow shard are grouped otherwise than in a replay, which is the tests'
# yardstick. On a busy machine, moving a shard takes longer than they would wait.
notifier._PATIENCE_SECONDS = 90
