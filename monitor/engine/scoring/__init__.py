"""From signals to a score, for series and groups. `rarity` asks LOF and the forest; `combiner` weighs."""
