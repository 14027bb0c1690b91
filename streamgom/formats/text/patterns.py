"""Line formats. Each is a string in the style of nginx's `log_format`, compiled into steps."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from streamgom.errors import ConfigError
from streamgom.formats.names import ALIASES, find_column
from streamgom.formats.scan._scan import Check, Escape, Reach
from streamgom.formats.scan.program import Pattern, Step
from streamgom.formats.text.pasted import as_template

_AFTER_USER = (
    '[$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" '
)
_COMBINED = _AFTER_USER + '"$http_x_forwarded_for"'
_BALANCER = (
    "$time_iso8601 $elb $client_socket $target $request_processing_time $target_processing_time "
    "$response_processing_time $status $target_status_code $received_bytes $bytes_sent "
    '"$request" "$http_user_agent" $ssl_cipher $ssl_protocol'
)
#: By name: its title, and its template. Fields after the time and the client may be missing.
_TEMPLATES = {
    "combined": ("Common or Combined log", "$remote_addr - $remote_user " + _COMBINED),
    "ident": ("Common or Combined log", "$remote_addr $ident $user " + _COMBINED),
    "forwarded": (
        "Combined log with a forwarded-for list",
        "$client_list $peer - $remote_user " + _COMBINED,
    ),
    "vhost": ("Combined log with a virtual host", "$host $remote_addr - $remote_user " + _COMBINED),
    "ingress-nginx": (
        "ingress-nginx log",
        "$remote_addr - $remote_user " + _AFTER_USER + "$request_length $request_time "
        "[$proxy_upstream_name] [$proxy_alternative_upstream_name] $upstream_addr "
        "$upstream_response_length $upstream_response_time $upstream_status $req_id",
    ),
    "alb": (
        "AWS Application Load Balancer log",
        "$type " + _BALANCER + ' $target_group_arn "$trace_id" "$host"',
    ),
    "elb": ("AWS Classic Load Balancer log", _BALANCER),
    "s3": (
        "S3 server access log",
        "$bucket_owner $bucket [$time_local] $client_list $requester $request_id $operation "
        '$object "$request" $status $error_code $bytes_sent $object_size $total_time '
        '$turn_around_time "$http_referer" "$http_user_agent"',
    ),
    "haproxy": (
        "HAProxy log",
        "$client_socket [$accept_date] $frontend $backend/$server $_/$_/$_/$_/$total_time "
        '$status $bytes_sent "$request"',
    ),
    "squid": (
        "Squid log",
        "$msec $elapsed $remote_addr $result/$result_status $bytes_sent $method $url $user "
        "$hierarchy/$upstream $content_type",
    ),
}
#: What container runtimes, syslog, Compose, Fluentd and grep put before a line.
_PREFIXES = (
    "$time_iso8601 $stream $_ $message",
    "<$_>1 $_ $_ $_ $_ $_ - $message",
    "$_ $padding| $message",
    "$time_iso8601\t$_\t$message",
    "$prefix: $message",
    "$_:$message",
)

_IIS_START = "date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip "
_IIS_END = " sc-status sc-substatus sc-win32-status time-taken x-forwarded-for"
IIS_TITLE = "IIS log with no #Fields line"
#: W3C logs as they come when the header is lost: title, columns, delimiter, last needed column.
_HEADERLESS = {
    "iis7": (IIS_TITLE, _IIS_START + "cs(User-Agent)" + _IIS_END, " ", "sc-status"),
    "iis": (IIS_TITLE, _IIS_START + "cs(User-Agent) cs(Referer)" + _IIS_END, " ", "c-ip"),
    "cloudfront": (
        "CloudFront log",
        "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status "
        "cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id "
        "x-host-header cs-protocol cs-bytes time-taken x-forwarded-for",
        "\t",
        "c-ip",
    ),
}

_ACCESS = ("combined", "forwarded", "vhost", "ident")
#: The patterns that each format tries, in order.
_FAMILIES = {
    "auto": (*_ACCESS, "ingress-nginx", "alb", "elb", "s3", "haproxy", "squid", *_HEADERLESS),
    "combined": _ACCESS,
    "common": _ACCESS,
    "vhost": ("vhost", "combined", "ident"),
    "w3c": tuple(_HEADERLESS),
    "json": (),
}

_TEXT = {"reach": Reach.PHRASE, "escape": Escape.BACKSLASHES}
#: How a variable is read, where that is not as one word.
_VARIABLES: dict[str, dict[str, Any]] = {
    "remote_addr": {"reach": Reach.WORDS, "check": Check.HOSTS},
    "peer": {"check": Check.HOSTS},
    "client_list": {"reach": Reach.WORDS, "check": Check.ADDRESSES},
    "client_socket": {"check": Check.SOCKET},
    "http_x_forwarded_for": {"reach": Reach.WORDS},
    "proxy_add_x_forwarded_for": {"reach": Reach.WORDS},
    "time_local": {"check": Check.STAMP, "blanks": 1},
    "time_iso8601": {"check": Check.ISO_DATE},
    "accept_date": {"check": Check.STAMP},
    "msec": {"check": Check.STAMP},
    "elapsed": {"check": Check.NUMERAL, "padded": True},
    "padding": {"padded": True},
    "status": {"check": Check.NUMERAL_OR_DASH},
    "request_processing_time": {"check": Check.NUMERAL_OR_DASH},
    "result_status": {"check": Check.NUMERAL},
    "stream": {"check": Check.STREAM_NAME},
    "request": {**_TEXT, "blanks": 2},
    "remote_user": _TEXT,
    "http_referer": _TEXT,
    "http_user_agent": _TEXT,
    "message": {"reach": Reach.PHRASE},
    "prefix": {"reach": Reach.PHRASE},
}
#: Variables of the templates above that stand for a standard field.
_OWN_ALIASES = {
    "client": ("client_list", "client_socket"),
    "forwarded_for": ("proxy_add_x_forwarded_for", "http_x_real_ip", "http_cf_connecting_ip"),
    "time": ("accept_date",),
    "status": ("result_status",),
}
_HIDDEN = ("_", "padding", "prefix", "client_list", "client_socket", "result_status")
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")


def patterns_of(form: str, columns: Sequence[str], delimiter: str | None) -> tuple[Pattern, ...]:
    """The patterns to try for a format's name or a pasted format string."""
    if form == "w3c" and columns:
        return (_w3c_pattern("W3C extended log", columns, delimiter or " "),)
    if "$" in form or "%" in form:
        return (_pasted_pattern(form),)
    return tuple(_built_in(name) for name in _FAMILIES.get(form, (form,)))


@cache
def prefix_patterns() -> tuple[Pattern, ...]:
    steps = [_steps(template) for template in _PREFIXES]
    return tuple(Pattern("prefix", each, len(each)) for each in steps)


@cache
def _built_in(name: str) -> Pattern:
    if name in _HEADERLESS:
        title, columns, delimiter, last_needed = _HEADERLESS[name]
        pattern = _w3c_pattern(title, columns.split(), delimiter)
        checks = {"date": Check.ISO_DATE, "s-ip": Check.ADDRESSES, "c-ip": Check.ADDRESSES}
        checks["sc-status"] = Check.NUMERAL
        steps = tuple(
            replace(step, check=checks.get(column, step.check))
            for step, column in zip(pattern.steps, columns.split(), strict=True)
        )
        # Or a prefix that starts with a time would pass for the date of a line with tabs.
        steps = (replace(steps[0], blank=ord(" ")), *steps[1:])
        return Pattern(title, steps, columns.split().index(last_needed) + 1)
    title, template = _TEMPLATES[name]
    steps = _steps(template)
    # A time and two more words could begin many a line.
    needed = _through(steps, "status" if name in ("squid", "elb") else "time", "client")
    return Pattern(title, steps, needed, absolute=name in ("alb", "elb", "haproxy"))


def _pasted_pattern(form: str) -> Pattern:
    template, time_format = as_template(form)
    steps = list(_steps(template))
    if time_format:
        steps = [
            _with_blanks(step, time_format.count(" ")) if "time" in step.names else step
            for step in steps
        ]
    if not any("client" in step.names for step in steps):
        steps = [
            replace(step, names=(*step.names, "client")) if "forwarded_for" in step.names else step
            for step in steps
        ]
    needed = _through(steps, "time", "client") or len(steps)
    return Pattern("the given format", tuple(steps), needed, time_format=time_format)


def _w3c_pattern(title: str, columns: Sequence[str], delimiter: str) -> Pattern:
    steps = []
    for number, names in enumerate(_with_standard_names(columns), 1):
        escape = Escape.VERBATIM
        if "user_agent" in names:
            escape = Escape.PLUS_FOR_SPACE if delimiter == " " else Escape.PERCENT_ENCODED
        literal = delimiter.encode() if number < len(columns) else b""
        steps.append(Step(names, literal, escape=escape, blank=ord(delimiter)))
    return Pattern(title, tuple(steps), _through(steps, "date", "time", "client") or 1)


def _steps(template: str) -> tuple[Step, ...]:
    pieces = _VARIABLE.split(template)
    literals = pieces[::3]
    variables = [braced or bare for braced, bare in zip(pieces[1::3], pieces[2::3], strict=True)]
    between = "".join(literals)
    blank = "\t" if "\t" in between else " " if " " in between else "\n"
    steps = [Step((), literals[0].encode())] if literals[0] else []
    all_names = _with_standard_names(variables)
    for number, (variable, names) in enumerate(zip(variables, all_names, strict=True)):
        before, after = literals[number], literals[number + 1]
        step = Step(names, after.encode(), blank=ord(blank), **_VARIABLES.get(variable, {}))
        if before.endswith('"') and after.startswith('"'):
            step = replace(step, reach=Reach.QUOTED, escape=Escape.BACKSLASHES)
        elif before.endswith("[") and after.startswith("]"):
            step = replace(step, reach=Reach.WORD, blank=ord("]"))
        elif not after and number + 1 < len(variables):
            if "path" not in all_names[number + 1]:
                raise ConfigError(
                    f"the format has nothing between ${variable} and ${variables[number + 1]}, "
                    "so they cannot be told apart; write one name for both"
                )
            step = replace(step, blank=ord("/"))
        elif variable.startswith("upstream_") or (step.reach == Reach.PHRASE and after == " "):
            step = replace(step, reach=Reach.WORDS)
        elif step.reach == Reach.WORD and variable.startswith(("http_", "cookie_")):
            step = replace(step, escape=Escape.BACKSLASHES)
        steps.append(_with_blanks(step, step.blanks))
    return tuple(steps)


def _with_blanks(step: Step, spaces: int) -> Step:
    """Spaces inside a field need counting only where a space would end it."""
    return replace(step, blanks=spaces if step.blank == ord(" ") else 0)


def _with_standard_names(variables: Sequence[str]) -> list[tuple[str, ...]]:
    """Each variable's own name, then the standard name if it is the best variable for one."""
    names: list[tuple[str, ...]] = [() if name in _HIDDEN else (name,) for name in variables]
    for field, aliases in ALIASES.items():
        found = find_column(aliases + _OWN_ALIASES.get(field, ()), variables)
        if found is not None and field != "message" and field not in names[found]:
            names[found] = (*names[found], field)
    return names


def _through(steps: Sequence[Step], *fields: str) -> int:
    """How many steps it takes to read these fields."""
    return max((n for n, step in enumerate(steps, 1) if set(fields) & set(step.names)), default=0)
