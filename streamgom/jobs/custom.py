"""Loads a job of the user's own from `kind = "module:Class"`."""

import importlib
import inspect
import re
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import Field as Setting
from pydantic import PydanticUserError, ValidationError, create_model

from streamgom.config.base import Duration, Settings, suggest
from streamgom.config.custom import CustomJobSettings
from streamgom.errors import ConfigError
from streamgom.jobs.keyed import KeyedJob
from streamgom.jobs.per_key import PerKey
from streamgom.model.job import RESULT_COLUMNS, Job

#: Arguments with these types are written like the config's own durations: "30m".
_DURATIONS: dict[object, object] = {timedelta: Duration, timedelta | None: Duration | None}


def load_job(settings: CustomJobSettings) -> Job:
    job_class = _find_class(settings.kind)
    arguments, identity = _check_arguments(job_class, settings.model_extra or {})
    try:
        own = job_class(**arguments)
    except ValueError as error:
        raise ConfigError(f"job: {job_class.__name__}: {error}") from None

    snake_case = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", job_class.__name__).lower()
    if not isinstance(own, Job):
        return PerKey(own, snake_case, identity)
    for name, default in {"name": snake_case, "identity": identity}.items():
        if not hasattr(own, name):
            setattr(own, name, default)
    _check_job(own, job_class.__name__)
    return own


def _find_class(kind: str) -> type[Any]:
    module_name, _, class_name = (part.strip() for part in kind.partition(":"))
    path_like = module_name.endswith(".py")
    if path_like or not all(part.isidentifier() for part in [*module_name.split("."), class_name]):
        raise ConfigError(f"job.kind: write {kind!r} as module:Class, like shop.funnel:Funnel")
    # At the end, so that no file in the folder can take the place of a library.
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise ConfigError(f"job.kind: {module_name} needs {error.name}; install it") from None
        raise ConfigError(
            f"job.kind: no module {module_name!r} is installed or lies in {folder}; "
            "run from its folder, or add that to PYTHONPATH"
        ) from None

    jobs = {
        name: value
        for name, value in vars(module).items()
        if inspect.isclass(value)
        and issubclass(value, Job | KeyedJob)
        and value not in (Job, KeyedJob)
    }
    if class_name not in jobs:
        problem = f"{module_name} has no subclass of KeyedJob or Job named {class_name!r}"
        place = getattr(module, "__file__", module_name)
        hint = suggest(class_name, list(jobs)) if jobs else f"there is none in {place}"
        raise ConfigError(f"job.kind: {problem}; {hint}")
    if missing := sorted(jobs[class_name].__abstractmethods__):
        raise ConfigError(f"job.kind: {class_name} must define {' and '.join(missing)}")
    return jobs[class_name]


def _check_arguments(
    job_class: type[Any], given: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The config's keys as the types that `__init__` declares, and as JSON."""
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    try:
        signature = inspect.signature(job_class, eval_str=True)
        parameters = [p for p in signature.parameters.values() if p.kind in named]
        if given and not parameters:
            raise ConfigError(f"job: unknown key {min(given)!r}; {job_class.__name__} takes none")
        # Aliases keep a user's names, such as `copy` or `json`, apart from the model's methods.
        fields: dict[str, Any] = {
            f"argument_{parameter.name}": _as_setting(parameter) for parameter in parameters
        }
        model: type[Settings] = create_model("Arguments", __base__=Settings, **fields)
        checked = model.model_validate(given)
    except ValidationError as error:
        problems = (
            ".".join(map(str, ["job", *found["loc"]]))
            + f": {found['msg'].removeprefix('Value error, ')}"
            for found in error.errors()
        )
        raise ConfigError("\n".join(problems)) from None
    except (NameError, PydanticUserError) as error:
        raise ConfigError(
            f"job: the arguments of {job_class.__name__} need types that a config can hold: "
            f"{str(error).partition('. ')[0]}"
        ) from None
    arguments = {p.name: getattr(checked, f"argument_{p.name}") for p in parameters}
    changed = checked.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    # The order of a set differs from one process to the next, and ids must not.
    return arguments, {
        name: sorted(value, key=str) if isinstance(arguments[name], set | frozenset) else value
        for name, value in changed.items()
    }


def _as_setting(parameter: inspect.Parameter) -> tuple[Any, Any]:
    kind = Any if parameter.annotation is parameter.empty else parameter.annotation
    if kind is Any and isinstance(parameter.default, timedelta):
        kind = timedelta
    default = ... if parameter.default is parameter.empty else parameter.default
    duration = next((new for old, new in _DURATIONS.items() if kind == old), None)
    return duration or kind, Setting(default, alias=parameter.name)


def _check_job(job: Job, title: str) -> None:
    for name in ("fields", "schema", "state_schema"):
        if not hasattr(job, name):
            raise ConfigError(f"job.kind: {title} must set `{name}`")
    columns = list(job.schema)
    if tuple(columns[: len(RESULT_COLUMNS)]) != RESULT_COLUMNS or not any(
        column.name == "events" and column.type == pa.int64() for column in columns
    ):
        raise ConfigError(
            f"job.kind: the schema of {title} must begin with RESULT_COLUMNS, "
            "and have an int64 column `events`"
        )
