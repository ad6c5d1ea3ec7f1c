"""Results in; Prometheus metrics, the page, the JSON API and the report out."""

from monitor.metrics.live import Board
from monitor.web.hooks import Health, Hooks
from monitor.web.server import Server

__all__ = ["Board", "Health", "Hooks", "Server"]
