"""Imported once by the server that forks monitors, so that each starts with its code loaded."""

import monitor.cli
import monitor.daemon.process  # noqa: F401
from monitor.config.settings import Settings
from monitor.core.scores import Result
from monitor.engine.engine import Engine
from monitor.export import Board
from tests.support.traffic import batch_of, fleet

_result: Result = Engine(Settings()).process(batch_of(fleet(hosts=1)))
Board(Settings()).update(_result)
