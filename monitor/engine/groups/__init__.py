"""Combinations: a group's channels, aligned in time and judged together.

Each frame is looked at in two ways, and the stronger finding is its score:

- `relations` (Mahalanobis distance): does any one channel depart from what the others predict?
- `neighbours` (LOF and the forest): are many channels, together, unlike any moment remembered?

`loop` runs both for every frame. `fit` rebuilds their models from the remembered frames.
"""
