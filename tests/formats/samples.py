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
