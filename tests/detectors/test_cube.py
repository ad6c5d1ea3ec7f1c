import numpy as np
import pandas as pd
import pytest

from monitor.detectors.cube import roll_up


@pytest.mark.parametrize("size", [3, 100_000])
def test_roll_up_groups_rows_as_pandas_does(size):
    codes = np.random.default_rng(0).integers(0, 6, (3, 200)) * size
    cell, cells = roll_up(list(codes), 200)
    groups = pd.DataFrame(codes.T).groupby([0, 1, 2])
    assert cells == groups.ngroups
    assert cell.tolist() == groups.ngroup().tolist()
