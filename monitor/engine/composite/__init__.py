"""What groups, fleets and categories share: each of their units is made of several series, its members.

`pool` routes points to units, and `unit` keeps a unit's members, rules and snapshot. The compiled
parts are `members` (taking a point in) and `frames` (aligning members in time).
"""
