"""The `monitor` command. A subcommand imports its work only when it is run."""

from monitor.cli import demo, outliers, remote, replay, run  # noqa: F401, as each adds its commands
from monitor.cli.options import main

__all__ = ["main"]
