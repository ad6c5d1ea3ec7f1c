"""Messages in, points out. A decoder remembers nothing that changes what a message means."""

from monitor.decode.decoder import Decoder
from monitor.decode.errors import Malformed, Unavailable, guess_format

__all__ = ["Decoder", "Malformed", "Unavailable", "guess_format"]
