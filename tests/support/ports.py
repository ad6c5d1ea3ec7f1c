"""Ports on the loopback interface."""

import random
import socket
import threading

HOST = "127.0.0.1"
_BLOCK = 50
_BLOCKS = range(20_000, 32_000, _BLOCK)  # below the range of outgoing connections, so a restart finds it free
_lock, _claims, _unused = threading.Lock(), [], []


def is_free(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port():
    """A port that nothing listens on, and that no running test process has been given."""
    with _lock:
        while True:
            _unused.extend(() if _unused else _claim_block())
            if is_free(port := _unused.pop()):
                return port


def free_address():
    return f"{HOST}:{free_port()}"


def _claim_block():
    """Listening on its first port keeps other processes from the rest, even while a server restarts."""
    for first in random.SystemRandom().sample(_BLOCKS, len(_BLOCKS)):
        try:
            _claims.append(socket.create_server((HOST, first)))
        except OSError:
            continue
        return range(first + 1, first + _BLOCK)
    raise OSError("every block of test ports is taken")
