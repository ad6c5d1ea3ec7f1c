"""What operators tell the engine, and how it changes what pages.

`guidance` is the list of verdicts and change markers. `teaching` turns verdicts into the `lessons` that a
series' record holds, which compiled code applies to each score. Models learn as they would without them.
"""
