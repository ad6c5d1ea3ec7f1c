import itertools

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols

from monitor import MonitorError, outliers


def cube(seed=0, copies=1, **sizes):
    """A complete cube whose measure is the sum of an effect for each label, and noise."""
    random = np.random.default_rng(seed)
    values = [[f"{label[0]}{i}" for i in range(size)] for label, size in sizes.items()]
    frame = pd.DataFrame(list(itertools.product(*values)) * copies, columns=list(sizes))
    frame["sales"] = random.normal(100, 1, len(frame))
    for label, own in zip(sizes, values, strict=True):
        frame["sales"] += frame[label].map(dict(zip(own, np.linspace(0, 40, len(own)), strict=True)))
    return frame


def cells(frame, **options):
    found = outliers(frame, "cube", **options)
    return set(found["cell"][found["outlier"]])


def test_scores_are_the_studentised_residuals_of_a_two_way_fit():
    frame = cube(zone=5, plan=6).assign(sales=lambda frame: frame["sales"] - 120)
    frame.loc[8, "sales"] += 3
    chance = ols("sales ~ zone + plan", frame).fit().outlier_test()["unadj_p"] * 30 * 3
    found = outliers(frame, "cube")
    own = found["cell"].str.contains(",")
    assert own[8]
    assert found["score"][own].to_numpy() == pytest.approx(np.log10(1 + 1 / chance[own]), rel=1e-5)


@pytest.mark.parametrize("multiply", [False, True])
def test_a_cell_inside_the_usual_range_is_found_and_its_parents_are_not_blamed(multiply):
    frame = cube(zone=5, plan=6)
    frame.loc[frame.eval("zone == 'z1' and plan == 'p2'"), "sales"] += 15
    if multiply:
        frame["sales"] = np.exp(frame["sales"] / 20)
    assert cells(frame) == {"zone=z1, plan=p2"}
    assert not outliers(frame, "boxplot")["outlier"][8]


def test_the_exception_is_named_at_its_own_level():
    frame = cube(copies=3, zone=5, plan=6, month=7).sample(frac=0.8, random_state=0, ignore_index=True)
    frame.loc[frame.eval("zone == 'z1' and month == 'm4'"), "sales"] -= 8
    frame.loc[frame.eval("zone == 'z3' and plan == 'p0' and month == 'm1'"), "sales"] += 12
    assert cells(frame) == {"zone=z1, month=m4", "zone=z3, plan=p0, month=m1"}


def test_one_row_does_not_condemn_its_cell():
    frame = cube(copies=10, zone=4, plan=4)
    frame.loc[5, "sales"] += 500
    found = outliers(frame, "cube")
    assert found["cell"][found["outlier"]].to_dict() == {5: "one row of zone=z1, plan=p1"}


def test_one_value_of_one_label_departs_from_its_siblings():
    frame = pd.DataFrame({"zone": list("abcde") * 40, "latency": np.random.default_rng(0).normal(50, 5, 200)})
    frame.loc[frame["zone"] == "b", "latency"] += 40
    assert cells(frame) == {"zone=b"}


def test_a_host_is_judged_against_its_own_zone():
    frame = cube(copies=5, zone=4, slot=10)
    frame["host"] = frame["zone"] + frame.pop("slot")
    frame["sales"] = np.random.default_rng(0).normal(100, 1, 200) + 30 * frame["zone"].str[1].astype(int)
    frame.loc[frame["host"] == "z1s4", "sales"] += 20
    assert cells(frame) == {"host=z1s4"}


def test_equal_exceptions_do_not_mask_each_other():
    frame = cube(zone=5, plan=6)
    frame.loc[[1, 15, 29], "sales"] += 30
    assert cells(frame) == {"zone=z0, plan=p1", "zone=z2, plan=p3", "zone=z4, plan=p5"}


def test_exact_data_flags_only_what_breaks_it():
    frame = pd.DataFrame(itertools.product(range(4), range(4)), columns=["row", "column"])
    frame["value"] = (frame["row"] + 1) * (frame["column"] + 2) * 0.1
    assert cells(frame, labels=["row", "column"]) == set()
    frame.loc[6, "value"] *= 3
    assert cells(frame, labels=["row", "column"]) == {"row=1, column=2"}


def test_with_no_measure_a_rare_combination_of_common_values_is_found():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({label: random.choice(list("abcde"), 5000) for label in ("os", "browser")})
    frame = frame.drop(frame.query("os == 'a' and browser == 'c'").index[2:])
    assert cells(frame) == {"os=a, browser=c"}


def test_independent_labels_with_long_tails_have_no_odd_combination():
    random = np.random.default_rng(0)
    assert (
        cells(pd.DataFrame({label: random.zipf(1.7, 20_000).clip(0, 40).astype(str) for label in "abc"}))
        == set()
    )


def test_a_yes_or_no_is_judged_by_its_rate():
    frame = cube(copies=200, zone=5, plan=5).drop(columns="sales")
    rate = np.where(frame.eval("zone == 'z2' and plan == 'p3'"), 0.2, 0.02)
    frame["failed"] = np.random.default_rng(0).random(len(frame)) < rate
    assert cells(frame) == {"zone=z2, plan=p3"}


def test_few_clean_cubes_have_any_exception():
    tables = [cube(seed, 2, zone=4, plan=5).sample(frac=0.85, random_state=seed) for seed in range(20)]
    assert sum(bool(cells(table)) for table in tables) <= 2


def test_labels_are_needed_and_limited():
    with pytest.raises(MonitorError, match="no column holds labels"):
        outliers(np.eye(9), "cube")
    with pytest.raises(MonitorError, match="at most 8 label columns, not 9"):
        outliers(np.eye(9), "cube", labels=range(9))
