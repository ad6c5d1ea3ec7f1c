"""Cosine dissimilarity, for counts of nominal values: 0 for the same mix, 1 for nothing in common."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel


@kernel
def cosine_dissimilarity(first: NDArray, second: NDArray) -> float:
    """Between two vectors of counts. An empty one has nothing in common with any but another."""
    product = first_square = second_square = 0.0
    for i in range(len(first)):
        product += float(first[i]) * second[i]
        first_square += float(first[i]) * first[i]
        second_square += float(second[i]) * second[i]
    if first_square == 0 or second_square == 0:
        return 0.0 if first_square == second_square else 1.0
    return max(1.0 - product / (np.sqrt(first_square) * np.sqrt(second_square)), 0.0)
