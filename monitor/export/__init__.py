"""Results in; Prometheus metrics, the page, the JSON API and the report out."""

from monitor.export.board import Board
from monitor.export.hooks import Health, Hooks
from monitor.export.server import Server

__all__ = ["Board", "Health", "Hooks", "Server"]
