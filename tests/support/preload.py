"""Imported once by the server that forks monitors, so that each starts with its code loaded."""

import monitor.cli
import monitor.daemon.process  # noqa: F401
from monitor.config.load import parse_settings
from monitor.config.settings import Settings
from monitor.engine.engine import Engine
from monitor.web import LiveState
from tests.support.traffic import DETECTION, batch_of, fleet

LiveState(Settings()).update(Engine(parse_settings(DETECTION)).process(batch_of(fleet(hosts=4))))
Engine(parse_settings({"rules": [{"limit": {"max": 1000}}]})).process(batch_of(fleet(hosts=1)))
