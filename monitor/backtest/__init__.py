"""Running the engine over recorded history, and judging what it pages for."""
