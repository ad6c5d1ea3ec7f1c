"""Judging one series at a time.

Compiled, for every point (`loop` puts them together):

    intake -> forecast -> features -> tails, neighbours (LOF and forest) -> score -> incident

In Python, a few times a day: `refit`, which chooses among `seasons` and fits them with STL.
`pool` drives both, and `explain` words the alerts. Each module declares the state that it keeps.
"""
