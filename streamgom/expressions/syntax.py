"""Parses an expression with sqlglot, in DuckDB's dialect, and says where a mistake is."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import dropwhile, pairwise

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from streamgom.errors import ConfigError

LONGEST_EXPRESSION = 100_000
#: Marks every function as one that sqlglot does not know, so that it leaves the call as written.
_CALL = "call_"
_SHOWN = 50


@dataclass(frozen=True)
class ExpressionSource:
    text: str
    #: The setting that holds it.
    setting: str

    def error(self, cause: str, at: int | exp.Expr | None = None) -> ConfigError:
        if isinstance(at, exp.Expr):
            at = min((node.meta["start"] for node in at.walk() if "start" in node.meta), default=0)
        at = at or 0
        start = max(0, at - _SHOWN)
        excerpt = "".join(c if c.isprintable() else " " for c in self.text[start : at + _SHOWN])
        pointer = " " * (at - start) + "^"
        return ConfigError(
            f"{self.setting}, at character {at + 1}: {cause}\n  {excerpt}\n  {pointer}"
        )

    def parse(self, functions: Collection[str]) -> exp.Expr:
        if len(self.text) > LONGEST_EXPRESSION:
            raise self.error(f"an expression has at most {LONGEST_EXPRESSION:,} characters")
        dialect = DuckDB()
        try:
            tokens = _with_plain_names(dialect.tokenize(self.text), functions)
            trees = dialect.parser().parse(tokens, self.text)
        except TokenError:
            quote = max(self.text.rfind("'"), self.text.rfind('"'))
            raise self.error("a quote or a comment is never closed", max(quote, 0)) from None
        except ParseError as error:
            raise self._parse_error(error) from None
        if len(trees) != 1 or trees[0] is None:
            raise self.error("write one expression")
        return trees[0]

    def arguments(self) -> list[str]:
        """As they are written, the arguments of the call that the expression begins with."""
        depth, marks = 0, []
        for token in dropwhile(_opens, DuckDB().tokenize(self.text)):
            depth += _opens(token) - (token.token_type == TokenType.R_PAREN)
            if depth == 1 and (_opens(token) or token.token_type == TokenType.COMMA):
                marks.append(token.start)
            elif marks and not depth:
                marks.append(token.start)
                break
        return [self.text[start + 1 : stop].strip() for start, stop in pairwise(marks)]

    def _parse_error(self, error: ParseError) -> ConfigError:
        if isinstance(error.__cause__, RecursionError):
            return self.error("it is nested too deeply")
        found = error.errors[0] if error.errors else {}
        near, said = found.get("highlight") or "", found.get("description") or ""
        lines = self.text.splitlines(keepends=True)[: (found.get("line") or 1) - 1]
        at = sum(map(len, lines)) + max((found.get("col") or 0) - len(near), 0)
        if said.startswith("Required keyword"):
            return self.error(f"a value is missing near {near!r}", at)
        if said.startswith("Expect"):
            return self.error(f"{said[0].lower()}{said[1:]} near {near!r}", at)
        return self.error(f"{near!r} does not belong here", at)


def function_name(call: exp.Anonymous) -> str:
    return call.name.removeprefix(_CALL).lower()


def _with_plain_names(tokens: list[Token], functions: Collection[str]) -> list[Token]:
    for token, after in pairwise([*tokens, None]):
        assert token is not None
        word, opens = token.text.lower(), after and _opens(after)
        is_name = token.token_type == TokenType.VAR and word not in ("cast", "try_cast")
        if opens and token.token_type != TokenType.STRING and (is_name or word in functions):
            token.token_type, token.text = TokenType.VAR, _CALL + token.text
        elif token.token_type == TokenType.DECIMAL and not opens:
            # DuckDB's would have only three places.
            token.token_type = TokenType.BIGDECIMAL
        elif after and token.text in ("$", "@") and _is_prefix(token, after):
            # Analytics tools write `$insert_id`, and shippers `@timestamp`.
            after.token_type, after.text = TokenType.VAR, token.text + after.text
            after.start, token.token_type = token.start, TokenType.SPACE
    return [token for token in tokens if token.token_type != TokenType.SPACE]


def _opens(token: Token) -> bool:
    return token.token_type == TokenType.L_PAREN


def _is_prefix(sign: Token, word: Token) -> bool:
    quoted = {sign.token_type, word.token_type} & {TokenType.STRING, TokenType.IDENTIFIER}
    return not quoted and word.start == sign.end + 1 and word.text.isidentifier()
