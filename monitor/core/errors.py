"""The one exception that reaches users."""


class MonitorError(Exception):
    """A fault that the user can mend. Its message is one line that names the cause."""
