"""Reading from a Prometheus-compatible server."""
