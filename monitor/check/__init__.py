"""`monitor check`: what would happen if the daemon were started with these settings."""

from monitor.check.checks import run_checks
from monitor.check.finding import Finding

__all__ = ["Finding", "run_checks"]
