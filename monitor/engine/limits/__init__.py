"""Fixed limits: an alert when a value reaches one, and ahead of time when its trend will."""
