"""Outliers among the rows of a table, by the classic methods."""

from typing import Literal

Method = Literal[
    "lof",
    "iforest",
    "boxplot",
    "normal",
    "poisson",
    "mahalanobis",
    "distance",
    "cosine",
    "sequential",
    "cube",
]
