"""The present state of every series, and its Prometheus exposition."""
