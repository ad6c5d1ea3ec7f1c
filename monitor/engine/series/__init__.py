"""The model of a single series.

`forecast` says what to expect: a daily plan, made in numpy from the history, and read by compiled code.
`signals` says how unusual a point is beside that. `judge` joins the two for each point, and learns from it.
"""
