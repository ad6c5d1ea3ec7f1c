"""Data cubes (Sarawagi, Agrawal and Megiddo, 1998): rolling rows up over their labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def roll_up(dimensions: Sequence[NDArray[np.integer]], rows: int) -> tuple[NDArray[np.intp], int]:
    """Each row's cell among those that the dimensions' codes make, and the number of cells in use."""
    cell, cells = np.zeros(rows, np.intp), 1
    for codes in dimensions:
        size = int(codes.max(initial=0)) + 1
        cell = cell * size + codes
        if cells * size <= 4 * rows:  # dense enough to renumber without sorting
            numbers = np.cumsum(np.bincount(cell, minlength=1) > 0)
            cell, cells = numbers[cell] - 1, int(numbers[-1])
        else:
            used, cell = np.unique(cell, return_inverse=True)
            cells = len(used)
    return cell, cells
