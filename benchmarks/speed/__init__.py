"""One module a benchmark. Each has `measure(quick)`, which yields the `Row`s of its figures."""
