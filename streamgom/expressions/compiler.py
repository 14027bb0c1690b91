"""From a parsed expression to a term. What is not named here is refused."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from streamgom.config.base import suggest
from streamgom.expressions import operators, text
from streamgom.expressions.lookups import Lookups
from streamgom.expressions.syntax import ExpressionSource, function_name
from streamgom.expressions.terms import Term, Wrong, as_condition, cast, constant
from streamgom.expressions.types import PLACES, Type

AGGREGATES = (
    *("count", "sum", "avg", "min", "max", "bool_or", "bool_and"),
    *("first", "last", "list", "funnel"),
)
#: Terms are computed by recursion, through derived fields too.
_DEEPEST = 50

_COMPARISONS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_SIGNS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.IntDiv: "//"}
_TYPES = {
    **dict.fromkeys(("TEXT", "VARCHAR", "CHAR"), Type.TEXT),
    **dict.fromkeys(("TINYINT", "SMALLINT", "INT", "BIGINT"), Type.INTEGER),
    **dict.fromkeys(("DECIMAL", "BIGDECIMAL"), Type.DECIMAL),
    **dict.fromkeys(("FLOAT", "DOUBLE"), Type.FLOAT),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPNTZ", "TIMESTAMPTZ", "DATETIME"), Type.TIMESTAMP),
    "BOOLEAN": Type.BOOLEAN,
    "DATE": Type.DATE,
}


def _if(condition: Term, then: Term, otherwise: Term) -> Term:
    return operators.case([(condition, then)], otherwise)


#: A parameter that is annotated `str` or `int` takes only a constant.
_FUNCTIONS: dict[str, Callable[..., Term]] = {
    "abs": operators.absolute,
    "coalesce": operators.coalesce,
    "concat": text.concat,
    "if": _if,
    "length": text.length,
    "lower": text.lower,
    "nullif": operators.null_if,
    "regexp_extract": text.regexp_extract,
    "regexp_matches": text.regexp_matches,
    "replace": text.replace_all,
    "round": operators.rounded,
    "split_part": text.split_part,
    "trim": text.trim,
    "upper": text.upper,
    "url_host": text.url_host,
    "url_parameter": text.url_parameter,
    "url_path": text.url_path,
}
_LOOKUPS = ("browser", "os", "device", "country", "asn", "lookup")


@dataclass(frozen=True)
class Call:
    """An aggregate as it was written. `count(*)` has no arguments."""

    function: str
    arguments: list[Term]
    distinct: bool
    condition: Term | None
    #: The text of each argument.
    written: list[str]


class Compiler:
    def __init__(
        self, source: ExpressionSource, field: Callable[[str], Term], lookups: Lookups
    ) -> None:
        self._source, self._field, self._depth = source, field, 0
        self._functions = _FUNCTIONS | {name: getattr(lookups, name) for name in _LOOKUPS}

    @contextmanager
    def at(self, node: exp.Expr | None = None) -> Iterator[None]:
        """Give a place to whatever is found wrong meanwhile."""
        try:
            yield
        except Wrong as wrong:
            raise self._source.error(str(wrong), node) from None
        except RecursionError:
            raise self._source.error("it is nested too deeply") from None

    def scalar(self) -> Term:
        return self._term(self._parse())

    def aggregate(self) -> Call:
        node, condition = self._parse(), None
        if isinstance(node, exp.Filter):
            with self.at(node.expression):
                node, condition = node.this, as_condition(self._term(node.expression.this))
        name = function_name(node) if isinstance(node, exp.Anonymous) else ""
        if name not in AGGREGATES:
            if name and name not in self._functions:
                cause = f"there is no aggregate {name}; {suggest(name, list(AGGREGATES))}"
            else:
                cause = (
                    f"write one aggregate, with any calculation inside it: {', '.join(AGGREGATES)}"
                )
            raise self._source.error(cause, node)
        arguments = node.expressions
        distinct = bool(arguments) and isinstance(arguments[0], exp.Distinct)
        if distinct:
            arguments = [*arguments[0].expressions, *arguments[1:]]
        elif name == "count" and len(arguments) == 1 and isinstance(arguments[0], exp.Star):
            arguments = []
        terms = list(map(self._term, arguments))
        return Call(name, terms, distinct, condition, self._source.arguments())

    def _parse(self) -> exp.Expr:
        with self.at():
            return self._source.parse({*self._functions, *AGGREGATES}).unnest()

    def _term(self, node: exp.Expr) -> Term:
        with self.at(node):
            self._depth += 1
            if self._depth > _DEEPEST:
                raise Wrong(f"it is nested more than {_DEEPEST} deep")
            term = self._compile(node)
            self._depth -= 1
            return operators.negate(term) if node.args.get("negate") else term

    def _compile(self, node: exp.Expr) -> Term:
        if type(node) in _COMPARISONS:
            return operators.compare(_COMPARISONS[type(node)], *self._sides(node))  # type: ignore[index]
        if type(node) in _SIGNS:
            return operators.arithmetic(_SIGNS[type(node)], *self._sides(node))  # type: ignore[index]
        match node:
            case exp.Paren():
                return self._term(node.this)
            case exp.Column() | exp.Dot():
                return self._field(_dotted(node))
            case exp.Literal():
                return constant(node.name, Type.TEXT if node.is_string else _number_type(node.name))
            case exp.Null():
                return constant(None, Type.NULL)
            case exp.Boolean():
                return constant(str(node.this).lower(), Type.BOOLEAN)
            case exp.Neg() if isinstance(node.this, exp.Literal) and not node.this.is_string:
                return constant(f"-{node.this.name}", _number_type(node.this.name))
            case exp.Neg():
                return operators.arithmetic("-", constant("0", Type.INTEGER), self._term(node.this))
            case exp.DPipe():
                return text.join(*self._sides(node))
            case exp.Case():
                return self._case(node)
            case exp.Cast():
                return self._cast(node)
            case exp.Anonymous():
                return self._call(node)
        return self._condition(node)

    def _condition(self, node: exp.Expr) -> Term:
        match node:
            case exp.And() | exp.Or():
                return operators.connect(node.key, *map(self._term, node.flatten()))
            case exp.Not():
                return operators.negate(self._term(node.this))
            case exp.Is() if isinstance(node.expression, exp.Null):
                return operators.is_null(self._term(node.this))
            case exp.Is() | exp.NullSafeEQ():
                return operators.is_same(*self._sides(node))
            case exp.NullSafeNEQ():
                return operators.negate(operators.is_same(*self._sides(node)))
            case exp.In() if node.expressions:
                return operators.is_in(
                    self._term(node.this), list(map(self._term, node.expressions))
                )
            case exp.Between() if not node.args.get("symmetric"):
                value, low, high = (self._term(node.args[name]) for name in ("this", "low", "high"))
                bounds = operators.compare(">=", value, low), operators.compare("<=", value, high)
                return operators.connect("and", *bounds)
            case exp.Like() | exp.ILike():
                return self._like(node, "")
            case exp.Escape() if isinstance(node.this, exp.Like | exp.ILike):
                like = self._like(node.this, self._constant(node.expression, str))
                return operators.negate(like) if node.this.args.get("negate") else like
        raise Wrong(_why_refused(node))

    def _sides(self, node: exp.Expr) -> tuple[Term, Term]:
        return self._term(node.this), self._term(node.expression)

    def _like(self, node: exp.Expr, escape: str) -> Term:
        pattern = self._constant(node.expression, str)
        return text.like(self._term(node.this), pattern, escape, isinstance(node, exp.ILike))

    def _case(self, node: exp.Case) -> Term:
        subject = node.this and self._term(node.this)
        branches = []
        for branch in node.args["ifs"]:
            when = self._term(branch.this)
            condition = operators.compare("=", subject, when) if subject else when
            branches.append((condition, self._term(branch.args["true"])))
        otherwise = node.args.get("default")
        return operators.case(branches, otherwise and self._term(otherwise))

    def _cast(self, node: exp.Cast) -> Term:
        name = node.to.this.name
        if name not in _TYPES:
            raise Wrong("cast to text, boolean, integer, decimal, double, timestamp or date")
        term = cast(self._term(node.this), _TYPES[name], not isinstance(node, exp.TryCast))
        if name != "DECIMAL":
            return term
        places = node.to.expressions[1].name if len(node.to.expressions) > 1 else "0"
        return operators.rounded(term, min(int(places) if places.isdecimal() else 0, PLACES))

    def _call(self, node: exp.Anonymous) -> Term:
        name = function_name(node)
        if name in AGGREGATES:
            raise Wrong(f"{name} is an aggregate, which must be the whole of one of job.aggregates")
        if name not in self._functions:
            raise Wrong(f"there is no function {name}; {suggest(name, list(self._functions))}")
        function = self._functions[name]
        signature = inspect.signature(function)
        try:
            given = signature.bind(*node.expressions).arguments
        except TypeError:
            given = {}
        if not given:
            raise Wrong(f"write {name}({_usage(signature)})")
        arguments: list[Any] = []
        for parameter, value in given.items():
            kind = signature.parameters[parameter].annotation
            for each in value if isinstance(value, tuple) else [value]:
                is_name = name == "lookup" and kind is str and isinstance(each, exp.Column)
                if is_name:
                    arguments.append(_dotted(each))
                else:
                    arguments.append(
                        self._term(each) if kind is Term else self._constant(each, kind)
                    )
        return function(*arguments)

    def _constant(self, node: exp.Expr, kind: type) -> Any:
        value = self._term(node).constant
        if value is None or type(value.as_py()) is not kind:
            wanted = "text in single quotes" if kind is str else "a whole number"
            raise self._source.error(f"write {wanted} here", node)
        return value.as_py()


def _dotted(node: exp.Expr) -> str:
    if isinstance(node, exp.Dot):
        return f"{_dotted(node.this)}.{_dotted(node.expression)}"
    if isinstance(node, exp.Column):
        return ".".join(map(_dotted, node.parts))
    if not (isinstance(node, exp.Identifier) and node.name):
        raise Wrong('this is no field\'s name; put an unusual one in double quotes, as "page-2"')
    return node.name


def _number_type(written: str) -> Type:
    if written.isdecimal() and len(written) <= 18:
        return Type.INTEGER
    is_exact = re.fullmatch(rf"\d{{0,20}}(\.\d{{0,{PLACES}}})?", written)
    return Type.DECIMAL if is_exact else Type.FLOAT


def _usage(signature: inspect.Signature) -> str:
    def spelt(parameter: inspect.Parameter) -> str:
        if parameter.kind is parameter.VAR_POSITIONAL:
            return "value, ..."
        name = "value" if parameter.name == "term" else parameter.name
        name = f"'{name}'" if parameter.annotation is str else name
        return name if parameter.default is parameter.empty else f"[{name}]"

    return ", ".join(map(spelt, signature.parameters.values()))


def _why_refused(node: exp.Expr) -> str:
    match node:
        case exp.Alias():
            return (
                f"an operator is missing before {node.alias!r}; put a field's name in double "
                "quotes if it has spaces, and text in single quotes"
            )
        case exp.Filter():
            return "filter (where ...) follows an aggregate, which must be the whole expression"
        case exp.Order() | exp.IgnoreNulls():
            return "leave out order by and ignore nulls: events are in time order already"
        case exp.Bracket() | exp.JSONExtract() | exp.JSONExtractScalar():
            return "name a nested field with dots, as properties.price"
    return "this is not among the operators and functions of docs/reference/expressions.md"
