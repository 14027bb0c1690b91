"""A template in the style of nginx's `log_format`, compiled into the scanner's steps."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from streamgom.errors import ConfigError
from streamgom.formats.names import ALIASES, find_column
from streamgom.formats.scan._scan import Check, Escape, Reach
from streamgom.formats.scan.program import Step
from streamgom.model.names import plain

#: How `${name:kind}` is read. `epoch` and `moment` end at a space or a tab, whichever comes first.
KINDS: dict[str, dict[str, Any]] = {
    "addresses": {"reach": Reach.WORDS, "check": Check.ADDRESSES},
    "bare_stamp": {"check": Check.BARE_STAMP},
    "captures": {"reach": Reach.PHRASE, "check": Check.CAPTURES},
    "clock": {"check": Check.CLOCK},
    "day": {"check": Check.WHOLE_OR_DASH, "padded": True},
    "dotted_hosts": {"reach": Reach.WORDS, "check": Check.DOTTED_HOSTS},
    "epoch": {"check": Check.STAMP, "blank": ord(" ")},
    "hosts": {"reach": Reach.WORDS, "check": Check.HOSTS},
    "last_whole": {"reach": Reach.PHRASE, "check": Check.WHOLE_OR_DASH},
    "moment": {"check": Check.ISO_DATE, "blank": ord("\t")},
    "no_hour": {"check": Check.NO_HOUR},
    "number": {"check": Check.NUMERAL},
    "part": {"check": Check.PART_TAG},
    "percent_encoded": {"escape": Escape.PERCENT_ENCODED},
    "phrase": {"reach": Reach.PHRASE},
    "program": {"check": Check.PROGRAM_TAG},
    "rest": {"reach": Reach.PHRASE, "check": Check.STAMP},
    "stamp": {"check": Check.STAMP},
    "verb": {"check": Check.VERB},
    "whole": {"check": Check.WHOLE_OR_DASH},
    "words": {"reach": Reach.WORDS},
}
_TEXT = {"reach": Reach.PHRASE, "escape": Escape.BACKSLASHES}
#: How a variable with no kind is read, where that is not as one word.
_VARIABLES: dict[str, dict[str, Any]] = {
    "remote_addr": {"reach": Reach.WORDS, "check": Check.ANY_CLIENT},
    "peer": {"check": Check.ANY_CLIENT},
    "client_list": KINDS["addresses"],
    "client_socket": {"check": Check.SOCKET},
    "http_x_forwarded_for": {"reach": Reach.WORDS},
    "proxy_add_x_forwarded_for": {"reach": Reach.WORDS},
    "time_local": {"check": Check.STAMP, "blanks": 1},
    "time_iso8601": {"check": Check.ISO_DATE},
    "accept_date": KINDS["stamp"],
    "msec": KINDS["stamp"],
    "elapsed": {"check": Check.NUMERAL, "padded": True},
    "padding": {"padded": True},
    "status": {"check": Check.NUMERAL_OR_DASH},
    "request_processing_time": {"check": Check.NUMERAL_OR_DASH},
    "result_status": KINDS["number"],
    "stream": {"check": Check.STREAM_NAME},
    "request": {**_TEXT, "blanks": 2},
    "remote_user": _TEXT,
    "http_referer": _TEXT,
    "http_user_agent": _TEXT,
    "message": KINDS["phrase"],
    "prefix": KINDS["phrase"],
}
#: Names that stand for a standard field in a line format, and would not in JSON or a table.
_OWN_ALIASES = {
    "client": ("client_list", "client_socket", "cs-ip", "c-dns"),
    "forwarded_for": ("proxy_add_x_forwarded_for", "http_x_real_ip", "http_cf_connecting_ip"),
    "time": ("accept_date", "localtime", "timestamp(ms)"),
    "status": ("result_status",),
    "bytes": ("response_body_len",),
}
_HIDDEN = ("_", "padding", "prefix", "client_list", "client_socket", "result_status")
_VARIABLE = re.compile(rf"\$(?:\{{(\w+)(?::({'|'.join(KINDS)}))?\}}|(\w+))")


def steps_of(template: str) -> tuple[Step, ...]:
    split = _VARIABLE.split(template)
    literals, kinds = split[::4], split[2::4]
    variables = [braced or bare for braced, bare in zip(split[1::4], split[3::4], strict=True)]
    between = "".join(literals)
    blank = "\t" if "\t" in between else " " if " " in between else "\n"
    steps = [Step((), literals[0].encode())] if literals[0] else []
    all_names = with_standard_names(variables)
    for number, (variable, names) in enumerate(zip(variables, all_names, strict=True)):
        before, after, kind = literals[number], literals[number + 1], kinds[number]
        how: dict[str, Any] = {
            "blank": ord(blank),
            **(KINDS[kind] if kind else _VARIABLES.get(variable, {})),
        }
        reach = how.get("reach", Reach.WORD)
        if before.endswith('"') and after.startswith('"'):
            how |= {"reach": Reach.QUOTED, "escape": Escape.BACKSLASHES}
        elif before.endswith("[") and after.startswith("]") and kind != "phrase":
            how |= {"reach": Reach.WORD, "blank": ord("]")}
        elif not after and number + 1 < len(variables):
            if "path" not in all_names[number + 1]:
                raise ConfigError(
                    f"the format has nothing between ${variable} and ${variables[number + 1]}, "
                    "so they cannot be told apart; write one name for both"
                )
            how["blank"] = ord("/")
        elif variable.startswith("upstream_") or (reach == Reach.PHRASE and after == " "):
            how["reach"] = Reach.WORDS
        elif reach == Reach.WORD and variable.startswith(("http_", "cookie_")):
            how["escape"] = Escape.BACKSLASHES
        step = Step(names, after.encode(), **how)
        steps.append(with_blanks(step, step.blanks) if step.blanks else step)
    return tuple(steps)


def with_blanks(step: Step, spaces: int) -> Step:
    """Spaces inside a field need counting only where a space would end it."""
    return replace(step, blanks=spaces if step.blank == ord(" ") else 0)


def with_standard_names(variables: Sequence[str]) -> list[tuple[str, ...]]:
    """Each variable's own name, then the standard name if it is the best variable for one."""
    names: list[tuple[str, ...]] = [() if name in _HIDDEN else (name,) for name in variables]
    loose = set(map(plain, variables))
    for field, aliases, plain_aliases in _standard_fields():
        found = None if loose.isdisjoint(plain_aliases) else find_column(aliases, variables)
        if found is not None and field not in names[found]:
            names[found] = (*names[found], field)
    return names


@cache
def _standard_fields() -> list[tuple[str, tuple[str, ...], set[str]]]:
    fields = {field: aliases + _OWN_ALIASES.get(field, ()) for field, aliases in ALIASES.items()}
    del fields["message"]
    return [(field, aliases, set(map(plain, aliases))) for field, aliases in fields.items()]


def through(steps: Sequence[Step], *fields: str) -> int:
    """How many steps it takes to read these fields."""
    return max((n for n, step in enumerate(steps, 1) if set(fields) & set(step.names)), default=0)
