"""What the names in a config's expressions mean: derived fields, typed fields and look-up files."""

import re
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from streamgom.config.input import InputSettings
from streamgom.errors import ConfigError
from streamgom.expressions.lookups import Lookups
from streamgom.expressions.terms import InputBatch, Term, as_condition, as_text, input_field
from streamgom.expressions.types import Type
from streamgom.model.arrays import as_arrow
from streamgom.model.metadata import RECORD_TIMESTAMP

if TYPE_CHECKING:
    from streamgom.expressions.compiler import Call, Compiler

T = TypeVar("T")

_LONGEST_CHAIN = 8
_SCOPES: dict[int, "Scope"] = {}


def scope_of(settings: InputSettings) -> "Scope":
    """One for each loaded config, so that its look-up files are read once, at the start."""
    if id(settings) not in _SCOPES:
        _SCOPES[id(settings)] = Scope(settings)
        weakref.finalize(settings, _SCOPES.pop, id(settings), None)
    return _SCOPES[id(settings)]


class Scope:
    def __init__(self, settings: InputSettings) -> None:
        self._written, self._time = settings.fields, settings.time or "time"
        self._types = {name: Type[kind.upper()] for name, kind in settings.types.items()}
        self._types.setdefault(RECORD_TIMESTAMP, Type.TIMESTAMP)
        self._lookups = Lookups(settings.tables, settings.geoip)
        self.derived: dict[str, Term] = {}
        for name in settings.fields:
            self._derive(name, ())

    def field(self, name: str) -> Term:
        """A field as a job sees it. The one that holds the event's time is that time."""
        if name == self._time and name not in self._types:
            return Term("(the time)", Type.TIMESTAMP, _times)
        return self.named(name)

    def named(self, name: str) -> Term:
        return self.derived.get(name) or self._input(name)

    def condition(self, text: str, setting: str) -> Term:
        compiler = self._compiler(text, setting, self.field)
        with compiler.at():
            return as_condition(compiler.scalar())

    def aggregate(self, text: str, setting: str, build: Callable[["Call"], T]) -> T:
        compiler = self._compiler(text, setting, self.field)
        with compiler.at():
            return build(compiler.aggregate())

    def _input(self, name: str) -> Term:
        # Its spelling must differ from that of a derived field which hides it.
        sql = f"input({_spelt(name)})" if name in self._written else _spelt(name)
        return input_field(name, sql, self._types.get(name, Type.TEXT))

    def _derive(self, name: str, users: tuple[str, ...]) -> Term:
        """`users` are the derived fields that wait for it. Its own name means the input's."""
        if name not in self._written or users[-1:] == (name,):
            return self._input(name)
        if name in users or len(users) > _LONGEST_CHAIN:
            problem = "go in a circle" if name in users else "are too long a chain"
            raise ConfigError(f"input.fields: {', '.join([*users, name])} {problem}")
        if name not in self.derived:
            field = partial(self._derive, users=(*users, name))
            term = self._compiler(self._written[name], f"input.fields.{name}", field).scalar()
            self.derived[name] = _named(name, as_text(term) if term.type is Type.NULL else term)
        return self.derived[name]

    def _compiler(self, text: str, setting: str, field: Callable[[str], Term]) -> "Compiler":
        # sqlglot takes longer to import than a small run takes.
        from streamgom.expressions.compiler import Compiler
        from streamgom.expressions.syntax import ExpressionSource

        return Compiler(ExpressionSource(text, setting), field, self._lookups)


def _named(name: str, term: Term) -> Term:
    def compute(batch: InputBatch) -> pa.Array:
        with batch.only(None):
            return batch.array(term)

    return replace(term, sql=_spelt(name), compute=compute, uses=term.uses | {name}, shared=True)


def _times(batch: InputBatch) -> pa.Array:
    assert batch.times is not None
    return as_arrow(batch.times).view(Type.TIMESTAMP.arrow)


def _spelt(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else '"' + name.replace('"', '""') + '"'
