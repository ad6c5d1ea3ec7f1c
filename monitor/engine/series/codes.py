"""Numbers in fewer bits. Each function takes arrays, and has a compiled twin for one number.

A code is a 16-bit logarithm, right to 0.14% from 1e-18 to 3e20. Codes keep the numbers' order.
A half is the upper half of a single. It is right to 0.4%, and takes no time to read.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel

Half = Annotated[int, np.uint16]
Halves = NDArray[np.uint16]


def encoded(value: Any) -> Any:
    size = np.minimum(np.rint(256 * (np.log2(np.maximum(np.abs(value), 2.0**-60)) + 60)), 32767)
    return np.sign(value) * size


def decoded(code: Any) -> Any:
    return np.sign(code) * np.exp2(np.abs(code) / 256 - 60)


def halved(value: Any) -> Any:
    return (np.float32(value).view(np.uint32) + 0x8000) >> 16


def restored(half: Any) -> Any:
    return np.uint32(np.uint32(half) << 16).view(np.float32)


encode, decode, halve, restore = kernel(encoded), kernel(decoded), kernel(halved), kernel(restored)
