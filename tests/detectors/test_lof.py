import numpy as np
import pytest
from sklearn.neighbors import LocalOutlierFactor

from monitor.detectors.lof import NOT_A_MEMBER, UNKNOWN, window_lof, window_put
from tests.detectors import naive

TINY = 1e-9


class Window:
    def __init__(self, size, width, data=np.float64, precision=np.float64):
        self.columns = np.zeros((width, size), data)
        self.k_distances = np.full(size, UNKNOWN, precision)
        self.count = 0

    def put(self, point, slot=None):
        slot = self.count if slot is None else slot
        window_put(self.columns, self.k_distances, self.count, slot, np.asarray(point, float))
        self.count = max(self.count, slot + 1)

    def lof(self, point, k, floor=TINY, member=NOT_A_MEMBER):
        return window_lof(
            self.columns, self.k_distances, self.count, np.asarray(point, float), k, floor, member
        )


def filled(points):
    window = Window(*np.shape(points))
    for point in points:
        window.put(point)
    return window


def test_the_worked_example():
    table = np.array(list(naive.WORKED_EXAMPLE.values()))
    window = filled(table[:, :2])
    found = [window.lof(point, 4, member=slot) for slot, point in enumerate(table[:, :2])]
    assert found == pytest.approx(table[:, 2], abs=5e-7)
    assert naive.Lof(table[:, :2], 4).of_members() == pytest.approx(table[:, 2], abs=5e-7)


def test_members_and_new_points_agree_with_scikit_learn():
    points, new = np.split(np.random.default_rng(0).standard_t(3, (240, 3)), [200])
    window, peer = filled(points), LocalOutlierFactor(n_neighbors=10, novelty=True).fit(points)
    assert [window.lof(point, 10) for point in new] == pytest.approx(-peer.score_samples(new))
    members = [window.lof(point, 10, member=slot) for slot, point in enumerate(points)]
    assert members == pytest.approx(-peer.negative_outlier_factor_)


@pytest.mark.parametrize(
    ("grid", "floor", "types"),
    [
        (None, TINY, ()),
        (None, 0.4, ()),
        (2, TINY, ()),
        (1, 0.5, ()),
        (4, 1.5, (np.int16, np.float32)),
    ],
    ids=["continuous", "floored", "ties", "heaps", "quantised"],
)
def test_every_update_agrees_with_the_naive_twin(grid, floor, types):
    random = np.random.default_rng(1)
    points = random.normal(size=(200, 2))
    window = Window(30, 2, *types)
    for point in np.round(points * grid) if grid else points:
        held = window.columns[:, : window.count].T
        expected = naive.Lof(held, 4, floor).of_new(point) if window.count > 4 else 1
        assert window.lof(point, 4, floor) == pytest.approx(expected, rel=1e-5)
        window.put(point, random.integers(30) if window.count == 30 else None)


def test_repeated_values_give_finite_scores():
    window = filled(np.zeros((50, 1)))
    assert window.lof([0.3], 5, floor=0.5) == 1
    assert window.lof([40], 5, floor=0.5) == pytest.approx(80)
