"""Reshaping series before the engine: histograms, labels, aggregates and ratios."""

from monitor.shape.shaper import Shaper

__all__ = ["Shaper"]
