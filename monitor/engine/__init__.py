"""Points in, scores and alert events out. No clock, no I/O."""
