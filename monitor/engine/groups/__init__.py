"""Combinations: a group's channels, aligned in time and judged together.

Each channel has a single-series model. `signals` sums up what those say of a frame, and `relations` asks
whether a channel departs from what the others predict. LOF, the forest and a combiner then score the frame
as they do a single series' point. `loop` runs all this.
"""
