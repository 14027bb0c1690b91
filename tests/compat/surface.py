"""Prints every public name of the streamgom that runs it, one a line."""

import inspect
import typing

import typer

import streamgom
import streamgom.faust
from streamgom.cli.app import build_app
from streamgom.config.reference import sections
from streamgom.service import metrics


def flags():
    program = typer.main.get_command(build_app())
    for name, command in {"": program, **program.commands}.items():
        yield f"command {name}"
        for parameter in command.params:
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"flag {name} {flag}"


def config_keys():
    for section in sections():
        for entry in section.entries:
            yield f"config {section.kind or ''} {section.name}.{entry.key}"


def metric_names():
    for metric in vars(metrics).values():
        if hasattr(metric, "_labelnames"):
            yield f"metric {metric._name} {metric._type} {','.join(metric._labelnames)}"


def python_names():
    public = {name: getattr(streamgom, name) for name in streamgom.__all__}
    records = vars(streamgom.faust).items()
    public |= {f"faust.{n}": v for n, v in records if _is_ours(v) and inspect.isclass(v)}
    for name, value in public.items():
        if name.startswith("faust.") and value.__module__ != "streamgom.faust":
            continue
        yield f"python {name}"
        yield from _parameters(name, value)
        for base in filter(_is_ours, getattr(value, "__mro__", ())):
            for member in {*vars(base), *inspect.get_annotations(base)}:
                if not member.startswith("_"):
                    yield f"python {name}.{member}"
                    yield from _parameters(f"{name}.{member}", getattr(value, member, None))


def _is_ours(value):
    return getattr(value, "__module__", "").startswith("streamgom")


def _parameters(name, value):
    is_error = inspect.isclass(value) and issubclass(value, BaseException)
    if not (callable(value) and _is_ours(value)) or is_error:
        return
    for place, parameter in enumerate(inspect.signature(value).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            for options in typing.get_args(parameter.annotation):
                yield from (f"python {name}({key})" for key in options.__annotations__)
            continue
        yield f"python {name}({parameter.name})"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"python {name}({parameter.name}) at {place}"
        if parameter.default is not parameter.empty:
            yield f"python {name}({parameter.name}) is optional"


if __name__ == "__main__":
    print(*flags(), *config_keys(), *metric_names(), *python_names(), sep="\n")
