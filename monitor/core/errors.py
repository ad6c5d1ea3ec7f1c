"""The exceptions that reach users."""


class MonitorError(Exception):
    """A fault that the user can mend. Its message is one line that names the cause."""


class Lost(MonitorError):
    """A write may not have happened, and another replica may have taken over. Start again from the store."""
