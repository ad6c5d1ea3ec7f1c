"""From signals to a score, for series and groups. `window` asks LOF and the forest; `combiner` weighs."""
