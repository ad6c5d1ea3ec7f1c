"""Robust arithmetic on a history folded into cycles: `matrix[cycle, bin]`, oldest first, NaN in gaps."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel


@kernel
def median(values: NDArray, scratch: NDArray) -> float:
    """Of the finite values, by selection in `scratch`; NaN if there are none."""
    count = 0
    for value in values:
        if np.isfinite(value):
            scratch[count] = value
            count += 1
    if count == 0:
        return np.nan
    middle, low, high = count // 2, 0, count - 1
    while low < high:
        pivot, left, right = scratch[(low + high) // 2], low, high
        while left <= right:
            while scratch[left] < pivot:
                left += 1
            while scratch[right] > pivot:
                right -= 1
            if left <= right:
                scratch[left], scratch[right] = scratch[right], scratch[left]
                left, right = left + 1, right - 1
        low, high = (left if right < middle else low), (right if left > middle else high)
    lower = scratch[middle]
    if count % 2 == 0:
        lower = scratch[0]
        for i in range(middle):
            lower = max(lower, scratch[i])
    return (lower + scratch[middle]) / 2


def finite_median(values: NDArray) -> float:
    return float(median(values, np.empty(len(values))))


@kernel
def row_medians(matrix: NDArray) -> NDArray:
    medians, scratch = np.empty(len(matrix)), np.empty(matrix.shape[1])
    for row in range(len(matrix)):
        medians[row] = median(matrix[row], scratch)
    return medians


@kernel
def consensus(matrix: NDArray, without: int) -> NDArray:
    """Each bin's median over the cycles, leaving one out (or none, for -1). Gaps give 0.

    An even number of cycles is joined by a vote for 0, so that two cycles must agree on a departure.
    """
    cycles, bins = matrix.shape
    profile, votes, scratch = np.zeros(bins), np.empty(cycles + 1), np.empty(cycles + 1)
    for column in range(bins):
        count = 0
        for cycle in range(cycles):
            if cycle != without and np.isfinite(matrix[cycle, column]):
                votes[count] = matrix[cycle, column]
                count += 1
        votes[count] = 0.0
        profile[column] = median(votes[: count | 1], scratch)
    return profile


@kernel
def running_median(values: NDArray, reach: int) -> NDArray:
    medians, scratch = np.empty(len(values)), np.empty(2 * reach + 1)
    for i in range(len(values)):
        medians[i] = median(values[max(i - reach, 0) : i + reach + 1], scratch)
    return medians


@kernel
def smoothed(profile: NDArray, reach: int) -> NDArray:
    """A triangular moving average around the cycle."""
    bins = len(profile)
    result = np.zeros(bins)
    for shift in range(-reach, reach + 1):
        weight, source = (reach + 1 - abs(shift)) / (reach + 1) ** 2, shift % bins
        for i in range(bins):
            result[i] += weight * profile[source]
            source = source + 1 if source + 1 < bins else 0
    return result


@kernel
def holdout_errors(matrix: NDArray, reaches: NDArray, latest: int) -> NDArray:
    """The mean error on each of the latest cycles when the others predict it.

    Column 0 is for no season, and the rest for the profile smoothed by each reach.
    """
    cycles, bins = matrix.shape
    errors = np.zeros((min(latest, cycles), 1 + len(reaches)))
    for row in range(len(errors)):
        cycle = cycles - 1 - row
        profile = consensus(matrix, cycle)
        for choice in range(errors.shape[1]):
            forecast = smoothed(profile, reaches[choice - 1]) if choice else np.zeros(bins)
            for column in range(bins):
                if np.isfinite(matrix[cycle, column]):
                    errors[row, choice] += abs(matrix[cycle, column] - forecast[column]) / bins
    return errors
