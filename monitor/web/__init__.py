"""Results in; Prometheus metrics, the page, the JSON API and the report out."""

from monitor.metrics.live import LiveState
from monitor.web.hooks import Health, Hooks
from monitor.web.server import Server

__all__ = ["Health", "Hooks", "LiveState", "Server"]
