"""Web sessions, TCP flows and statements from ordered event logs.

The names below are the public API. Every other module may change in any release.
"""

import importlib
from typing import TYPE_CHECKING

from streamgom.errors import (
    ConfigError,
    InputError,
    InputWarning,
    StateError,
    StreamgomError,
    UnavailableError,
)

if TYPE_CHECKING:
    from streamgom.api import compute, flows, label, run, sessions, statements
    from streamgom.correct.erasing import erase
    from streamgom.correct.rebuilding import rebuild
    from streamgom.correct.shared import Corrected
    from streamgom.embedded.runner import Summary
    from streamgom.jobs.keyed import Key, KeyedJob
    from streamgom.model.events import NEVER, Field
    from streamgom.model.job import FORGET, RESULT_COLUMNS, Job, Step
    from streamgom.model.lists import Lists
    from streamgom.queries.exporting import export
    from streamgom.queries.querying import query
else:
    # Loaded on first use, so that `streamgom --help` does not wait for Arrow.
    _HOMES = {
        "api": ("compute", "flows", "label", "run", "sessions", "statements"),
        "correct.erasing": ("erase",),
        "correct.rebuilding": ("rebuild",),
        "correct.shared": ("Corrected",),
        "embedded.runner": ("Summary",),
        "jobs.keyed": ("Key", "KeyedJob"),
        "model.events": ("NEVER", "Field"),
        "model.job": ("FORGET", "RESULT_COLUMNS", "Job", "Step"),
        "model.lists": ("Lists",),
        "queries.exporting": ("export",),
        "queries.querying": ("query",),
    }

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"streamgom.{module}"), name)
        raise AttributeError(f"module 'streamgom' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "FORGET",
    "NEVER",
    "RESULT_COLUMNS",
    "ConfigError",
    "Corrected",
    "Field",
    "InputError",
    "InputWarning",
    "Job",
    "Key",
    "KeyedJob",
    "Lists",
    "StateError",
    "Step",
    "StreamgomError",
    "Summary",
    "UnavailableError",
    "compute",
    "erase",
    "export",
    "flows",
    "label",
    "query",
    "rebuild",
    "run",
    "sessions",
    "statements",
]
