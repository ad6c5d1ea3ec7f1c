"""What groups, fleets and categories share: each of their units is made of several series, its members.

`pool` holds the units and routes points to them, `unit` keeps the members of one, and `members` is the
compiled part.
"""
