"""`core.linking` leans on numba's private parts. These tests notice when they change."""

import numpy as np
import pytest

from monitor.core.linking import Entry


@Entry
def product(value, factor):
    return value * factor


@Entry
def scaled(values, factor):
    if factor < 0:
        raise ValueError("a negative factor")
    result = np.empty(len(values))
    for place in range(len(values)):
        result[place] = product(values[place], factor)
    return result


@Entry
def middle(values, factor):
    return scaled(values, factor)[0] + scaled(values, 2)[0] + scaled(values, 3)[0]


@Entry
def outer(values, factor):
    return middle(values, factor) + scaled(values, 4)[0]


def test_a_callee_is_compiled_once_and_gets_machine_code_only_when_python_calls_it():
    assert outer(np.ones(2), 1) == 10
    with pytest.raises(ValueError, match="a negative factor"):
        outer(np.ones(2), -1)

    assert len(scaled._callee.overloads) == 1 and not scaled.signatures
    [compiled] = product._callee.overloads.values()
    assert not compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    assert middle(np.ones(2), 5) == 10
