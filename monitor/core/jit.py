"""The decorator for compiled functions, and where their machine code is cached."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import UserWideCacheLocator

from monitor.core.interpreted import interpreted

Function = TypeVar("Function", bound=Callable[..., Any])

_NUMBA: Any = numba.config  # its settings are made at run time
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (monitor[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile on first use, cached on disk, without the GIL. Division by zero follows IEEE 754."""
    return _compile(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. NaN keeps its meaning."""
    return _compile(function, fastmath={"reassoc", "nsz"})


def is_cached(compiled: Any) -> bool:
    return _NUMBA.DISABLE_JIT or any(Path(compiled.stats.cache_path).glob(f"*.{compiled.__name__}-*"))


def _compile(function: Function, **options: Any) -> Function:
    if _NUMBA.DISABLE_JIT:
        return cast(Function, interpreted(function))
    others = _NUMBA.CACHE_LOCATOR_CLASSES
    _NUMBA.CACHE_LOCATOR_CLASSES = f"{__name__}.{ContentLocator.__name__}"
    try:
        options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        return cast(Function, numba.njit(function, cache=True, **options))
    finally:
        _NUMBA.CACHE_LOCATOR_CLASSES = others


class ContentLocator(UserWideCacheLocator):
    """Files machine code under a digest of its module and of all that the module imports from us.

    numba alone watches only a function's own file, so after an upgrade it would keep running
    stale copies of the kernels that the function calls.
    """

    def get_source_stamp(self) -> str:
        return _digest(Path(self._py_file))

    def get_cache_path(self) -> str:
        home = _NUMBA.CACHE_DIR or platformdirs.user_cache_dir("anomaly-monitor")
        return str(Path(home, f"{Path(self._py_file).stem}-{self.get_source_stamp()}"))


@cache
def _digest(path: Path) -> str:
    source = path.read_text(encoding="utf-8")
    digest = hashlib.blake2b(source.encode(), digest_size=8)
    for module, names in _IMPORT.findall(source):
        for candidate in (module, *(f"{module}.{name}" for name in re.findall(r"\w+", names))):
            imported = _ROOT.joinpath(*candidate.split(".")).with_suffix(".py")
            if imported.is_file():
                digest.update(_digest(imported).encode())
    return digest.hexdigest()
