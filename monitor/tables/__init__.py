"""Outliers among the rows of a table, by the classic methods."""

from typing import Literal, NamedTuple

Takes = Literal["numbers", "each number", "counts", "labels", "labels and numbers"]


class Method(NamedTuple):
    module: str
    """Holds a function of the method's name. Imported on use, since each needs other libraries."""
    takes: Takes
    finds: str
    options: tuple[str, ...] = ()


_NEARNESS = ("neighbors", "share", "standardize")
_GROWTH = ("trees", "seed")
METHODS = {
    "lof": Method("proximity", "numbers", "rows in sparser places than their neighbours", _NEARNESS),
    "iforest": Method(
        "proximity", "numbers", "rows that few random cuts isolate; the fastest on many columns", _GROWTH
    ),
    "boxplot": Method("statistical", "each number", "values beyond the whiskers"),
    "normal": Method("statistical", "each number", "values too extreme for a normal distribution"),
    "poisson": Method("statistical", "counts", "counts too extreme for a Poisson distribution"),
    "mahalanobis": Method("statistical", "numbers", "rows that break the correlation of the columns"),
    "distance": Method("proximity", "numbers", "rows with too few others nearby", _NEARNESS),
    "cosine": Method("statistical", "labels", "rows with rare labels"),
    "sequential": Method("statistical", "numbers", "the few rows that cause most of the variance"),
    "cube": Method("cube", "labels and numbers", "label combinations that depart from their roll-ups"),
}
