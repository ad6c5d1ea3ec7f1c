"""The model of a single series.

`forecast` says what to expect: a daily plan, made from the history, and read by compiled code. `signals`
measures a point's departure from that, and has it weighed. `judge` joins these, and learns.
"""
