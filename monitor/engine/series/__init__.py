"""Judging one series at a time.

Compiled, for every point (`loop` puts them together):

    intake -> forecast -> features -> spread, tails, neighbours (LOF and forest) -> score -> judge -> learn

In Python, when `refit` says so: `fitting` reads the `history`, fits `seasons` with STL and finds `routines`.
`pool` handles what the loop stops for, and `explain` words the alerts.
Each module declares the state that it keeps, and `state` joins them in one record.
"""
