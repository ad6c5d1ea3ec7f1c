"""Training the combiners: `python -m benchmarks.training`, or `make train`."""
