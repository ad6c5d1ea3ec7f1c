"""Results in; Prometheus metrics, the page, the JSON API and the report out."""

from monitor.metrics.live import LiveState
from monitor.web.backend import Backend, Health
from monitor.web.server import Server

__all__ = ["Backend", "Health", "LiveState", "Server"]
