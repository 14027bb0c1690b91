"""Puts off slow imports that modules make at their top, and that most runs never use.

`importlib.util.LazyLoader` loads at the next `import` statement, and two threads can race in it.
"""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from threading import Lock
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from importlib.abc import Loader

#: Each module, and the functions that may be imported from it without loading it.
SLOW_MODULES = {
    # It writes the help texts of 300 functions.
    "pyarrow.compute": (),
    # Pydantic imports it for plug-ins, even when they are turned off.
    "importlib.metadata": ("entry_points",),
    # These only attach docstrings.
    "numpy._core._add_newdocs": (),
    "numpy._core._add_newdocs_scalars": (),
}


class Deferring:
    """For `sys.meta_path`. It gives a stand-in, which loads its module when a name is used."""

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
