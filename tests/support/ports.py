"""Ports on the loopback interface."""

import random
import socket

HOST = "127.0.0.1"
_PORTS = range(20_000, 32_000)  # below the range that outgoing connections use, so a restart finds it free
_random = random.SystemRandom()
_given = set()


def is_free(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port():
    """A port that nothing listens on, and that this process has not handed out before."""
    while (port := _random.choice(_PORTS)) in _given or not is_free(port):
        pass
    _given.add(port)
    return port


def free_address():
    return f"{HOST}:{free_port()}"
