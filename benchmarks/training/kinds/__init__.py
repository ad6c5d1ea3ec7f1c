"""More generated kinds to learn from, beside those of `benchmarks.situations`. Many are harder than those."""
