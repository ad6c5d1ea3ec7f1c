"""Has the kernels that most tests need compiled, or loaded if they are cached."""

from monitor.config.load import parse_settings
from monitor.config.settings import Settings
from monitor.engine.engine import Engine
from monitor.metrics.live import LiveState
from tests.support.traffic import DETECTION, batch_of, fleet


def warm_up():
    LiveState(Settings()).update(Engine(parse_settings(DETECTION)).process(batch_of(fleet(hosts=4))))
    rules = [{"limit": {"max": 1000}, "categories": ["host"]}]
    Engine(parse_settings({"rules": rules})).process(batch_of(fleet(hosts=2)))


if __name__ == "__main__":
    warm_up()
