"""How a point departs from its forecast, and whether that is unusual for this series."""
