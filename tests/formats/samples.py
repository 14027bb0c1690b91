"""The same requests, as each server and shipper would write them."""

import json
import random
from datetime import UTC, datetime
from urllib.parse import quote

AGENTS = ("Mozilla/5.0 (X11; Linux x86_64) Firefox/128.0", "Shop/2.1 (iPhone, iOS 18)")
ALL = ("key", "time", "path", "status", "bytes", "referrer", "user_agent")
NO_REFERRER = tuple(name for name in ALL if name != "referrer")
COMMON = ALL[:5]


def requests(count=40, seed=0):
    rng, second = random.Random(seed), 1_768_435_200
    return [
        {
            "key": rng.choice(["192.0.2.1", "198.51.100.23", "2001:db8::5", "203.0.113.7"]),
            "time": (second := second + rng.choice([1, 9, 70, 2000])) * 10**6,
            "path": rng.choice(["/", "/shop/tea", "/search?q=green"]),
            "status": rng.choice([200, 302, 404]),
            "bytes": rng.randrange(1, 90_000),
            "referrer": "https://example.org/start",
            "user_agent": rng.choice(AGENTS),
        }
        for _ in range(count)
    ]


def only(names, events):
    return [{name: event[name] for name in names} for event in events]


_CLF = '[{t:%d/%b/%Y:%H:%M:%S} +0000] "GET {path} HTTP/1.1" {status} {bytes}'
_COMBINED = _CLF + ' "{referrer}" "{user_agent}"'
_BALANCER = (
    "{t:%FT%T}.000000Z app/shop/1a {key}:50718 10.0.0.1:80 0.001 0.002 0.000 {status} {status} 34 "
    '{bytes} "GET https://shop.example:443{path} HTTP/1.1" "{user_agent}" - -'
)
_HAPROXY = (
    "{key}:50718 [{t:%d/%b/%Y:%H:%M:%S}.000] www~ shop/web1 10/0/30/69/109 {status} {bytes} - - "
    '---- 1/1/1/1/0 0/0 {{shop.example}} "GET {path} HTTP/1.1"'
)
_IIS = "{t:%F %T} 10.0.0.1 GET {stem} {query} 443 - {key} {plus} {referrer} {status} 0 0 15"
_CLOUDFRONT = (
    "{t:%F}\t{t:%T}\tFRA2\t{bytes}\t{key}\tGET\td1.example\t{stem}\t{status}\t{referrer}\t"
    "{percent}\t{query}\t-\tHit"
)
_ENVOY = '[{t:%FT%T}.000Z] "GET {path} HTTP/1.1" {status} - '
_ISTIO = (
    '0 {bytes} 4 3 "-" "{user_agent}" "5f3a" "shop.example" "10.4.1.2:80" inbound|80|| '
    "127.0.0.6:41000 10.4.1.2:80 {socket} - default"
)
_PROXY_MANAGER = (
    '{status} - GET https shop.example "{path}" [Client {key}] [Length {bytes}] [Gzip -] '
)
_REAL_TIME = (
    "0.004\t{status}\t{bytes}\tGET\thttps\tshop.example\t{path}\t50\tFRA2\tid==\tshop.example\t"
    "0.004\tHTTP/2.0\tIPv4\t{percent}\t{referrer}\t-\t{query}\tHit"
)
_TIME = "[{t:%d/%b/%Y:%T} +0000]"
_REQUEST = '"GET {path} HTTP/1.1"'
#: By name: the template of a line, the fields that it holds, and a word of its description.
LINES = {
    "common": ("{key} - - " + _CLF, COMMON, "Common"),
    "combined": ("{key} - frank " + _COMBINED, ALL, "Combined"),
    "ident": ("{key} ident frank " + _COMBINED, ALL, "Combined"),
    "user with a space": ("{key} - Frank Li " + _COMBINED, ALL, "Combined"),
    "extra fields": ("{key} - - " + _COMBINED + ' "-" rt=0.003 uct="0.001"', ALL, "Combined"),
    "virtual host": ("shop.example:443 {key} - - " + _COMBINED, ALL, "virtual host"),
    "forwarded list": ("{key}, 10.0.0.2 - - " + _COMBINED, ALL, "Combined"),
    "ingress-nginx": (
        "{key} - - " + _COMBINED + " 84 0.003 [shop-web-80] [] 10.1.0.4:80 12 0.004 200 5f3a",
        ALL,
        "Combined",
    ),
    "alb": ("https " + _BALANCER + ' arn:tg "Root=1-5" "shop.example"', NO_REFERRER, "Application"),
    "elb": (_BALANCER, NO_REFERRER, "Classic"),
    "s3": (
        "79a5 shop [{t:%d/%b/%Y:%T} +0000] {key} - 3E57 REST.GET.OBJECT a "
        '"GET {path} HTTP/1.1" {status} - {bytes} 113 7 - "{referrer}" "{user_agent}" - s9lz=',
        ALL,
        "S3",
    ),
    "haproxy": (_HAPROXY, COMMON, "HAProxy"),
    "haproxy in syslog": ("Jan 15 00:00:00 lb haproxy[14]: " + _HAPROXY, COMMON, "HAProxy"),
    "squid": (
        "{t:%s}.000    109 {key} TCP_MISS/{status} {bytes} GET {path} - DIRECT/10.0.0.1 text/html",
        COMMON,
        "Squid",
    ),
    "iis": (_IIS, tuple(name for name in ALL if name != "bytes"), "IIS"),
    "cloudfront": (_CLOUDFRONT, ALL, "CloudFront"),
    "envoy": (
        _ENVOY
        + '0 {bytes} 4 3 "{key},10.0.0.2" "{user_agent}" "5f3a" "shop.example" "10.0.2.1:80"',
        NO_REFERRER,
        "Envoy",
    ),
    "istio": (_ENVOY + 'via_upstream - "-" ' + _ISTIO, NO_REFERRER, "Istio"),
    "istio 1.8": (_ENVOY + '"-" ' + _ISTIO, NO_REFERRER, "Istio"),
    "nlb": (
        "tls 2.0 {t:%FT%T} net/shop/1a 2b {key}:50718 10.0.0.5:443 5 2 98 {bytes} - arn:cert - "
        'ECDHE-RSA-AES128-SHA tlsv12 - shop.example h2 h2 "h2","http/1.1" {t:%FT%T}',
        ("key", "time", "bytes"),
        "Network",
    ),
    "cloudfront real-time": ("{t:%s}.000\t{key}\t" + _REAL_TIME, ALL, "real-time"),
    "real-time with s-ip": ("{t:%s}.000\t{key}\t192.0.2.9\t" + _REAL_TIME, ALL, "real-time"),
    "proxy manager": (
        _TIME + " - 502, 200 " + _PROXY_MANAGER + '[Sent-to shop] "{user_agent}" "{referrer}"',
        ALL,
        "Proxy Manager",
    ),
    "proxy manager's own hosts": (
        _TIME + " " + _PROXY_MANAGER + '"{user_agent}" "{referrer}"',
        ALL,
        "Proxy Manager",
    ),
    "apache tls": (
        _TIME + " {key} TLSv1.3 TLS_AES_128_GCM_SHA256 " + _REQUEST + " {bytes}",
        ("key", "time", "path", "bytes"),
        "TLS",
    ),
    "uwsgi": (
        "[pid: 7|app: 0|req: 8/12] {key} () {{40 vars in 760 bytes}} [{t:%a %b %e %T %Y}] GET "
        "{path} => generated {bytes} bytes in 6 msecs via sendfile() (HTTP/1.1 {status}) 2 headers "
        "in 65 bytes (1 switches on core 0)",
        COMMON,
        "uWSGI",
    ),
    "rails": (
        'I, [2030-01-01T00:00:00.1 #4]  INFO -- : [5f3a] Started GET "{path}" for {key} at '
        "{t:%F %T} +0000",
        ALL[:3],
        "Rails",
    ),
    "logfmt": (
        'time={t:%FT%T}Z msg="a \\"b\\" c=d" ip={key} path={path} status={status} cached '
        'bytes={bytes} referer={referrer} user_agent="{user_agent}"',
        ALL,
        "logfmt",
    ),
    "heroku router": (
        '{t:%FT%T}.000000+00:00 heroku[router]: at=info method=GET path="{path}" host=shop.example '
        'fwd="{key}" dyno=web.1 connect=0ms status={status} bytes={bytes} protocol=https',
        COMMON,
        "logfmt",
    ),
    "caddy console": (
        "{t:%Y/%m/%d %T}.000\t\x1b[34mINFO\x1b[0m\thttp.log.access.log0\thandled request\t"
        '{{"request": {{"client_ip": "{key}", "uri": "{path}"}}, "size": {bytes}, '
        '"status": {status}}}',
        COMMON,
        "JSON",
    ),
    "one dash": ("{key} - " + _COMBINED, ALL, "added or missing"),
    "host and one dash": ("shop.example {key} - " + _COMBINED, ALL, "added or missing"),
    "client for a user": ("shop.example - {key} " + _COMBINED, ALL, "added or missing"),
    "no dash": ("{key} " + _CLF, COMMON, "added or missing"),
    "time first": (
        _TIME + " shop.example {key} " + _REQUEST + ' {status} {bytes} "{referrer}" "{user_agent}"',
        ALL,
        "added or missing",
    ),
    "time with no brackets": (
        "{key} - - {t:%F %T} +0000 " + _REQUEST + " {status} {bytes}",
        COMMON,
        "added or missing",
    ),
    "host, list and peer": (
        "shop.example {key}, 10.0.0.2 10.0.0.3 - - " + _COMBINED,
        ALL,
        "virtual host",
    ),
    **{
        name: ("{key} - - " + _TIME + " " + tail.replace("REQUEST", _REQUEST), fields, "Combined")
        for name, tail, fields in [
            (
                "host first",
                '"shop.example" REQUEST {status} {bytes} "{referrer}" "{user_agent}"',
                ALL,
            ),
            ("status first", '{status} REQUEST {bytes} "{referrer}" "{user_agent}"', ALL),
            (
                "duration first",
                'REQUEST 12 {status} 0.004 {bytes} "{referrer}" "{user_agent}"',
                ALL,
            ),
            ("request apart", 'GET "{path}" HTTP/2.0 "{status}" "{bytes}"', COMMON),
            ("no size", 'REQUEST {status} "{referrer}" "{user_agent}"', (*ALL[:4], *ALL[5:])),
            ("no referrer", 'REQUEST {status} {bytes} "{user_agent}"', NO_REFERRER),
            ("agent first", 'REQUEST {status} {bytes} "{user_agent}" "{referrer}"', ALL),
            ("list first", 'REQUEST {status} {bytes} "-" "{referrer}" "{user_agent}"', ALL),
        ]
    },
    "nginx json": (
        '{{"time_local":"{t:%d/%b/%Y:%T} +0000","remote_addr":"{key}","status":"{status}",'
        '"request":"GET {path} HTTP/1.1","body_bytes_sent":"{bytes}","http_referer":"{referrer}",'
        '"http_user_agent":"{user_agent}"}}',
        ALL,
        "JSON",
    ),
    "caddy": (
        '{{"level":"info","ts":{t:%s}.0,"msg":"handled request","request":{{"remote_ip":"10.0.0.9",'
        '"client_ip":"{key}","uri":"{path}","headers":{{"User-Agent":["{user_agent}"],'
        '"Referer":["{referrer}"]}}}},"size":{bytes},"status":{status}}}',
        ALL,
        "JSON",
    ),
    "traefik": (
        '{{"ClientAddr":"10.0.0.9:1","ClientHost":"{key}","DownstreamContentSize":{bytes},'
        '"DownstreamStatus":{status},"RequestPath":"{path}","StartUTC":"{t:%FT%T}.000000000Z",'
        '"request_User-Agent":"{user_agent}","msg":"","time":"2030-01-01T00:00:00Z"}}',
        NO_REFERRER,
        "JSON",
    ),
}
IIS_FIELDS = (
    "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip "
    "cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status time-taken"
)

_SHIPPED = "2030-01-01T00:00:00.123456789Z"
_POD = {"container_name": "web", "labels": {"app": "shop"}}
ENVELOPES = {
    "docker": lambda line: json.dumps({"log": line + "\n", "stream": "stdout", "time": _SHIPPED}),
    "fluent bit": lambda line: json.dumps({"date": 1.9e9, "log": line, "kubernetes": _POD}),
    "filebeat": lambda line: json.dumps(
        {"@timestamp": _SHIPPED, "log": {"file": {"path": "/a.log"}}, "message": line}
        | {"host": {"name": "node1"}, "agent": {"type": "filebeat"}}
    ),
    "vector": lambda line: json.dumps(
        {"file": "/a.log", "host": "node1", "message": line, "timestamp": _SHIPPED}
    ),
    "journald": lambda line: json.dumps({"_PID": "7", "MESSAGE": line}),
    "cri": lambda line: f"{_SHIPPED} stdout F {line}",
    "cri in json": lambda line: json.dumps({"log": f"{_SHIPPED} stdout F {line}"}),
    "fluentd": lambda line: f"{_SHIPPED}\tweb.access\t" + json.dumps({"message": line}),
    "compose": lambda line: f"web-1  | {line}",
    "syslog": lambda line: f"<190>Jan 15 00:00:00 node1 nginx: {line}",
    "compose in colour": lambda line: f"\x1b[36mweb-1  | \x1b[0m{line}",
    "compose with times": lambda line: f"web_1 | {_SHIPPED} {line}",
    "foreman": lambda line: f"09:30:05 web.1  | {line}",
    "in colour": lambda line: f"\x1b[1;32m{line}\x1b[0m",
    "kubectl": lambda line: f"[pod/web-5f3a/nginx] {_SHIPPED} {line}",
    "heroku": lambda line: f"{_SHIPPED} app[web.1]: {line}",
    "heroku drain": lambda line: f"83 <40>1 {_SHIPPED} host app web.1 - {line}",
    "syslog file": lambda line: f"Jan  5 00:00:00 10.0.0.1 nginx[7]: {line}",
    "syslog with no tag": lambda line: f"Jan 15 00:00:00 10.0.0.1 {line}",
    "rsyslog": lambda line: f"{_SHIPPED} node1 nginx[7]: {line}",
    "structured data": lambda line: f'<190>1 {_SHIPPED} node1 web 7 - [a b="c"][d e="f"] {line}',
    "otlp": lambda line: json.dumps({"timeUnixNano": "1" * 19, "body": {"stringValue": line}}),
    "rfc 5424": lambda line: f"<190>1 {_SHIPPED} node1 nginx 7 - - {line}",
}


class _Moment(datetime):
    def __format__(self, spec):
        """`%s` of `strftime` would use the machine's zone."""
        return str(int(self.timestamp())) if spec == "%s" else super().__format__(spec)


def written(template, events):
    def line(event):
        stem, _, query = event["path"].partition("?")
        agent = event["user_agent"]
        return template.format(
            t=_Moment.fromtimestamp(event["time"] // 10**6, UTC),
            socket=f"[{event['key']}]:1" if ":" in event["key"] else f"{event['key']}:1",
            stem=stem,
            query=query or "-",
            plus=agent.replace(" ", "+"),
            **{"percent": quote(agent, "/();,"), **event},
        )

    return list(map(line, events))


def lines(name="combined", events=None):
    return written(LINES[name][0], requests() if events is None else events)


def combined(client="192.0.2.1", time="15/Jan/2026:00:00:00 +0000", path="/", agent="A", more=""):
    return f'{client} - - [{time}] "GET {path} HTTP/1.1" 200 5 "-" "{agent}"{more}'
