"""`monitor demo`: the daemon on a built-in fleet with planted incidents."""
