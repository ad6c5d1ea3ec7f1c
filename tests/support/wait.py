"""Waiting for something to become true."""

import time


def wait_until(condition, timeout=120.0, interval=0.1, what=None):
    """Call `condition` until it gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (outcome := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or condition}")
        time.sleep(interval)
    return outcome
