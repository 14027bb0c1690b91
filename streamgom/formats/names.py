"""The standard fields, and what servers and shippers call them."""

import re
from collections.abc import Sequence

from streamgom.model.names import nearest, plain

#: Best first. JSON must spell a name exactly; a table's columns may differ in case and spacing.
_SPELLINGS = {
    "client": """client client_ip clientip clientIp clientIP remote_addr remoteAddr remote_ip
        remoteIp remoteIP remote_address remoteAddress ip ip_address client_addr client_address
        c-ip ClientHost ClientIP ClientAddr request.client_ip request.remote_ip request.remote_addr
        client.ip source.ip source.address httpRequest.remoteIp httpRequest.clientIp
        req.remoteAddress downstream_remote_address remote_host remote client.address id.orig_h
        sourceIPAddress fwd""",
    "forwarded_for": """forwarded_for http_x_forwarded_for x_forwarded_for x-forwarded-for
        X-Forwarded-For xff cs(X-Forwarded-For) request.headers.X-Forwarded-For
        request_X-Forwarded-For""",
    "request": "request request_line",
    "method": """method request_method http_method verb cs-method RequestMethod request.method
        http.request.method httpRequest.requestMethod ClientRequestMethod req.method""",
    "path": """path request_uri uri url request_path request_url cs-uri cs-uri-stem RequestPath
        request.uri request.path request.url url.original url.path httpRequest.requestUrl
        ClientRequestURI req.url page""",
    "query": "query_string args cs-uri-query url.query",
    "status": """status status_code statusCode http_status response_status response_code sc-status
        DownstreamStatus response.status http.response.status_code httpRequest.status
        EdgeResponseStatus res.statusCode response code""",
    "bytes": """bytes body_bytes_sent bytes_sent response_size response_bytes sc-bytes
        DownstreamContentSize http.response.body.bytes httpRequest.responseSize EdgeResponseBytes
        size length""",
    "referrer": """referrer referer http_referer http_referrer cs(Referer) cs(Referrer)
        request.headers.Referer request_Referer http.request.referrer httpRequest.referer
        ClientRequestReferer req.headers.referer""",
    "user_agent": """user_agent http_user_agent userAgent useragent user-agent cs(User-Agent)
        request.headers.User-Agent request_User-Agent user_agent.original httpRequest.userAgent
        ClientRequestUserAgent req.headers.user-agent agent ua""",
    "host": """host http_host vhost server_name cs-host cs(Host) RequestHost request.host
        ClientRequestHost""",
    "user": "user remote_user cs-username ClientUsername",
    "date": "date",
    "time": """time_iso8601 time_local StartUTC ts timestamp time @timestamp datetime date_time
        event_time eventTime request_timestamp start_time EdgeStartTimestamp msec created_at
        timeUnixNano observedTimeUnixNano""",
    "message": "log message line msg MESSAGE textPayload body event.original body.stringValue",
}
ALIASES = {field: tuple(names.split()) for field, names in _SPELLINGS.items()}
#: Members whose array holds a batch's records, even if its first does not look like one.
BATCHES = (
    *("records", "Records", "logEvents", "batch", "events"),
    *("resourceLogs", "scopeLogs", "instrumentationLibraryLogs", "logRecords"),
)
#: OTLP's arrays of keys and values.
PAIR_LISTS = ("attributes", "resource.attributes", "body.kvlistValue.values")

_ADDRESS_WORDS = re.compile(r"(?:^|[^a-z])(?:ip|ipv6|addr|xff)(?:$|[^a-z])|forwarded.for")
_KEY_WORDS = re.compile(r"user|visitor|customer|account|uuid|session|device|host|key|id$")
_TIME_WORDS = re.compile(r"time|date|stamp|when|^ts$|_at$")


# Compiling the line formats compares the same few names thousands of times.
_CLIENT_NAMES = {plain(name) for name in ALIASES["client"]}


def is_client(name: str) -> bool:
    return plain(name) in _CLIENT_NAMES


def holds_address(name: str) -> bool:
    """Only such fields are respelled: elsewhere `AB::01` may be an id."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return is_client(name) or _ADDRESS_WORDS.search(words) is not None


def find_column(spellings: Sequence[str], columns: Sequence[str]) -> int | None:
    """The column with the best of these names."""
    loose = [plain(column) for column in columns]
    for name in spellings:
        if name in columns:
            return columns.index(name)
        if plain(name) and plain(name) in loose:
            return loose.index(plain(name))
    return None


def describe_missing(name: str, known: Sequence[str], noun: str) -> str:
    near = nearest(name, known)
    hint = f"did you mean {near!r}? The" if near else "the"
    return f"there is no {noun} {name!r}; {hint} {noun}s are {listing(known)}"


def describe_unnamed(role: str, known: Sequence[str], noun: str) -> str:
    """For a key or time that the user did not name and that has no usual name."""
    words = _KEY_WORDS if role == "key" else _TIME_WORDS
    likely = next((name for name in known if words.search(name.lower())), None)
    example = f", perhaps --{role} {likely!r}" if likely else ""
    advice = f"say which {noun} is the {role} with --{role}{example}"
    if all(name.isdecimal() for name in known):
        advice += ", or, if this is a log and no table, describe its lines with --format"
    return f"{advice}; the {noun}s are {listing(known)}"


def listing(names: Sequence[str]) -> str:
    shown = [repr(name[:60]) for name in names[:60] if name]
    return ", ".join(shown) + (f" and {len(names) - 60} more" if len(names) > 60 else "")
