"""Fleets: finding the peers that depart from the rest, even while the whole fleet moves."""
