"""An nginx `log_format` or Apache `LogFormat`, as pasted from a server's config."""

import re
import shlex

from streamgom.errors import ConfigError

_APACHE_LETTERS = {
    **dict.fromkeys("ah", "remote_addr"),
    **dict.fromkeys("bB", "body_bytes_sent"),
    **dict.fromkeys("vV", "server_name"),
    "A": "server_addr",
    "D": "request_microseconds",
    "H": "server_protocol",
    "I": "request_length",
    "l": "ident",
    "m": "request_method",
    "O": "bytes_sent",
    "p": "server_port",
    "q": "args",
    "r": "request",
    "s": "status",
    "T": "request_time",
    "u": "remote_user",
    "U": "uri",
}
#: For `%{Name}i` and its kin, the prefix that nginx gives the same variable.
_APACHE_FAMILIES = {"i": "http_", "o": "sent_http_", "C": "cookie_", "e": "", "n": "", "x": ""}
_APACHE_FIELD = re.compile(r"%[<>!\d,]*(?:\{([^}]*)\})?[<>]?(\^..|[A-Za-z%])")
_APACHE_TIME_PART = re.compile(r"%\{(?:begin:|end:)?([^}]*)\}t")
_APACHE_TIME = re.compile(r"%\{[^}]*\}t(?:[ .,:T]?%\{(?:[mu]sec_frac|%[^}]*)\}t)*")
_EPOCHS = {"sec": "epoch_s", "%s": "epoch_s", "msec": "epoch_ms", "usec": "epoch_us"}
# The path reaches to the next space, so it takes in a query that follows at once.
_QUERY_AFTER_PATH = re.compile(r"(\$\{?uri\}?)(?:\$\{?(?:is_args|args|query_string)\}?)+")


def as_template(pasted: str) -> tuple[str, str | None]:
    """The format with nginx's variables, and the format of its time if it states one."""
    text = _without_directive(pasted.strip())
    text = text.replace('\\"', '"').replace("\\t", "\t").removesuffix("\\n")
    time_format = None
    if not re.search(r"\$[{a-z]", text):
        if time := _APACHE_TIME.search(text):
            parts = _APACHE_TIME_PART.sub(r"\1", time[0])
            time_format = _EPOCHS.get(parts) or re.sub("[mu]sec_frac", "%f", parts)
            text = text.replace(time[0], "${time}", 1)
        text = _APACHE_FIELD.sub(_as_variable, text)
    if not re.search(r"\$[{a-z]", text):
        raise ConfigError(f"the format {pasted!r} has no nginx $variable or Apache %field")
    return _QUERY_AFTER_PATH.sub(r"\1", text), time_format


def _without_directive(text: str) -> str:
    """Undo `log_format main '…' '…';`, `LogFormat "…" name`, or just the quotes."""
    directive = re.match(r"log_format\s+\S+\s+(?:escape=\w+\s+)?|(LogFormat)\s+", text, re.I)
    in_quotes = text.startswith("'") or (text.startswith('"') and '\\"' in text)
    if not directive and not in_quotes:
        return text
    try:
        words = shlex.split(text[directive.end() if directive else 0 :], comments=True)
    except ValueError as error:
        raise ConfigError(f"the format {text!r} is cut short: {str(error).lower()}") from None
    return "".join(words if "$" in text else words[:1]).removesuffix(";")


def _as_variable(field: re.Match[str]) -> str:
    argument, letter = field.groups()
    if letter == "%":
        return "%"
    if letter == "t":
        return "${_}" if argument else "[${time_local}]"
    if argument and letter in _APACHE_FAMILIES:
        name = _APACHE_FAMILIES[letter] + re.sub(r"\W", "_", argument.lower())
    else:
        name = _APACHE_LETTERS.get(letter, "_")
    return f"${{{name}}}"
