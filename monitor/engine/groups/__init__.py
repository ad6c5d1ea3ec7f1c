"""Combinations: a group's channels, aligned in time and judged together.

Each frame gets three findings, each 1 at its limit, and the strongest is its score:

- `breadth`: do many channels depart from their own forecasts at once?
- `relations` (Mahalanobis distance): does any one channel depart from what the others predict?
- `unrest` (LOF and the forest): do many channels move more, together, than at any moment remembered?

`habits` excuses what recurs at one time of day. `loop` runs all this for every frame, and `fit` rebuilds
the models from the remembered frames.
"""
