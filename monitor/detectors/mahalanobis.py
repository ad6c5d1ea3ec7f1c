"""Mahalanobis distance: how far a point lies from the centre, in units of the covariance."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel

_ROUNDING = 1e-12
"""A column whose variance the others explain to within this share adds nothing to them."""


@kernel
def precision_of(covariance: NDArray, ridge: float) -> NDArray[np.float64]:
    """Invert a covariance matrix, with `ridge` added to its diagonal, whatever the units of its columns.

    The sweep operator takes one column at a time, and so can pass over constant and redundant ones.
    """
    width = len(covariance)
    matrix = covariance.astype(np.float64)
    for i in range(width):
        matrix[i, i] += ridge
    for k in range(width):
        pivot = matrix[k, k]
        weight = 1 / pivot if pivot > _ROUNDING * (covariance[k, k] + ridge) else 0.0
        for j in range(width):
            matrix[k, j] *= weight
        for i in range(width):
            if i != k:
                factor = matrix[i, k]
                for j in range(width):
                    matrix[i, j] -= factor * matrix[k, j]
                matrix[i, k] = -factor * weight
        matrix[k, k] = weight
    return matrix


@vector_kernel
def mahalanobis(offset: NDArray, precision: NDArray, pull: NDArray) -> float:
    """The distance of a point `offset` from the centre. `pull` receives `precision @ offset`."""
    total = 0.0
    for i in range(len(offset)):
        product = 0.0
        for j in range(len(offset)):
            product += precision[i, j] * offset[j]
        pull[i] = product
        total += product * offset[i]
    return np.sqrt(max(total, 0.0))


def mahalanobis_rows(offsets: NDArray, precision: NDArray) -> NDArray[np.float64]:
    return np.sqrt(np.maximum(np.einsum("ij,ij->i", offsets @ precision, offsets), 0.0))
