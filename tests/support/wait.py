"""Waiting for something to become true."""

import time

_LONGEST_REST = 1.0


def wait_until(condition, timeout=120.0, interval=0.1, what=None):
    """Call `condition` until it gives something true, and return that.

    A slow condition is called less often, so that asking does not take the time of what it waits for.
    """
    deadline = time.monotonic() + timeout
    while True:
        asked = time.monotonic()
        if outcome := condition():
            return outcome
        if asked > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or condition}")
        time.sleep(max(interval, min(4 * (time.monotonic() - asked), _LONGEST_REST)))
