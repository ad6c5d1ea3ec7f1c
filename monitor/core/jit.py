"""The decorator for compiled functions, where their machine code is cached, and why a first run is slow."""

import hashlib
import re
import threading
import warnings
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event
from numba.core.caching import UserWideCacheLocator
from numba.core.types import unliteral
from numba.extending import models, register_model, typeof_impl

from monitor.core.interpreted import interpreted

Function = TypeVar("Function", bound=Callable[..., Any])

_NUMBA: Any = numba.config  # its settings are made at run time
_NJIT: Any = numba.njit  # its annotations lack the options for wrappers
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (monitor[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_locating = threading.Lock()
NOTICE = "Compiling the detectors that this needs. It takes a while, but each is compiled only once."


def kernel(function: Function) -> Function:
    """Compile on first use, cached on disk, without the GIL. Division by zero follows IEEE 754."""
    return _compile(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. NaN keeps its meaning."""
    return _compile(function, fastmath={"reassoc", "nsz"})


def is_cached(compiled: Any) -> bool:
    return _NUMBA.DISABLE_JIT or any(Path(compiled.entry.stats.cache_path).glob(f"*.{compiled.__name__}-*"))


def _compile(function: Function, **options: Any) -> Function:
    return cast(Function, interpreted(function) if _NUMBA.DISABLE_JIT else _Kernel(function, options))


class _Kernel:
    """Python calls its `entry`, and other kernels its `callee`, which needs no wrapper and no cache.

    Each is made when it is first wanted, since making hundreds would slow every start.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self.__name__ = function, function.__name__
        self._jit = partial(_NJIT, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.entry(*arguments, **named)

    @cached_property
    def entry(self) -> Any:
        with _locating:
            others, _NUMBA.CACHE_LOCATOR_CLASSES = _NUMBA.CACHE_LOCATOR_CLASSES, f"{__name__}.ContentLocator"
            try:
                return self._jit(self._function, cache=True)
            finally:
                _NUMBA.CACHE_LOCATOR_CLASSES = others

    @cached_property
    def callee(self) -> Any:
        return self._jit(self._function, no_cpython_wrapper=True)


class _Callee(numba.types.Dispatcher):
    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        """One version serves all constant arguments of a type."""
        named = {name: unliteral(kind) for name, kind in kws.items()}
        return super().get_call_type(context, tuple(map(unliteral, args)), named)


# numba remarks on one record extending another whenever it picks among a kernel's versions.
warnings.filterwarnings("ignore", "Record.* has been considered a subtype")
register_model(_Callee)(models.OpaqueModel)
typeof_impl.register(_Kernel, lambda kernel, _: _Callee(kernel.callee))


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


class _Notice(event.Listener):
    def __init__(self) -> None:
        self.say: Callable[[str], object] | None = None

    def on_start(self, _: event.Event) -> None:
        say, self.say = self.say, None
        if say:
            say(NOTICE)

    def on_end(self, _: event.Event) -> None:
        pass


_notice = _Notice()
event.register("numba:compile", _notice)


def announce_compiling(say: Callable[[str], object]) -> None:
    """`say` is called once, if a kernel turns out not to be cached."""
    _notice.say = say
