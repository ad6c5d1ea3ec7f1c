"""Numbers as 16-bit logarithms, right to 0.14% from 1e-18 to 3e20. The codes keep the numbers' order."""

from typing import Any

import numpy as np

from monitor.core.jit import kernel


def encoded(value: Any) -> Any:
    size = np.minimum(np.rint(256 * (np.log2(np.maximum(np.abs(value), 2.0**-60)) + 60)), 32767)
    return np.sign(value) * size


def decoded(code: Any) -> Any:
    return np.sign(code) * np.exp2(np.abs(code) / 256 - 60)


encode, decode = kernel(encoded), kernel(decoded)
