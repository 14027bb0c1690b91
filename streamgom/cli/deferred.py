"""Puts off what modules do as they are imported, and most runs never use."""

import dataclasses
import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib.machinery import ModuleSpec, PathFinder
from threading import Lock
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from importlib.abc import Loader

#: Each module, and the functions that may be imported from it without loading it.
_SLOW_MODULES = {
    # It writes the help texts of 300 functions.
    "pyarrow.compute": (),
    # Pydantic imports it for plug-ins, even when they are turned off.
    "importlib.metadata": ("entry_points",),
    # These only attach docstrings.
    "numpy._core._add_newdocs": (),
    "numpy._core._add_newdocs_scalars": (),
}


def defer_slow_work() -> None:
    """For a process that runs no code of the user's, as it changes Python itself."""
    sys.meta_path.insert(0, _Deferring(_SLOW_MODULES))
    # Before Python 3.13, each method of each dataclass is compiled alone: a sixth of start-up.
    if compile_method := vars(dataclasses).get("_create_fn"):
        vars(dataclasses)["_create_fn"] = partial(_made_at_first_call, compile_method)


def _made_at_first_call(make: Callable[..., Any], name: str, *parts: Any, **options: Any) -> Any:
    made = cache(partial(make, name, *parts, **options))

    def method(*arguments: Any, **keywords: Any) -> Any:
        return made()(*arguments, **keywords)

    method.__name__ = name
    return method


class _Deferring:
    """Gives a stand-in, which loads its module when a name is used.

    `importlib.util.LazyLoader` loads at the next `import` statement, and threads can race in it.
    """

    def __init__(self, modules: Mapping[str, Sequence[str]]) -> None:
        self._modules, self._loaded, self._lock = modules, set[str](), Lock()

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self._modules or name in self._loaded:
            return None
        if spec := PathFinder.find_spec(name, path):
            spec.loader = cast("Loader", self)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """The usual kind of module will do."""

    def exec_module(self, stand_in: ModuleType) -> None:
        find = partial(self._find, stand_in)
        for function in self._modules[stand_in.__name__]:
            setattr(stand_in, function, partial(_call, find, function))
        vars(stand_in)["__getattr__"] = find

    def _find(self, stand_in: ModuleType, attribute: str) -> Any:
        if attribute.startswith("__"):  # the import system looks for `__path__`
            raise AttributeError(attribute)
        with self._lock:
            if (name := stand_in.__name__) not in self._loaded:
                self._loaded.add(name)
                del sys.modules[name]
        found = vars(stand_in)[attribute] = getattr(importlib.import_module(name), attribute)
        return found


def _call(find: Callable[[str], Any], function: str, /, *arguments: Any, **options: Any) -> Any:
    return find(function)(*arguments, **options)
