"""The line formats and envelopes that are known, as templates in the style of nginx's `log_format`.

A variable with a usual name (see `names`) fills a standard field. `${name:kind}` says how it is
read and what it must look like (see `templates.KINDS`), and `$_` is a field that nobody wants.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class LineFormat:
    title: str
    template: str
    #: A line must reach this field, as well as its time and client. The rest may be cut or differ.
    through: str = ""
    #: Requests name the scheme and host.
    absolute: bool = False
    #: It is tried only where this field is wanted.
    only_for: str = ""


_CLIENT = "${remote_addr:hosts}"
#: It takes the whole of a list, so that it cannot take the client out of one.
_HOST = "${host:words}"
_REQUEST = '[$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" '
_COMBINED = _REQUEST + '"$http_x_forwarded_for"'
#: In these, the fields after the time may be in any order, and others may stand between them.
COMBINED_FORMATS = {
    "combined": LineFormat("Common or Combined log", f"{_CLIENT} - $remote_user {_COMBINED}"),
    "forwarded": LineFormat(
        "Combined log with a forwarded-for list",
        "$client_list ${peer:hosts} - $remote_user " + _COMBINED,
    ),
    "vhost": LineFormat(
        "Combined log with a virtual host", f"{_HOST} {_CLIENT} - $remote_user {_COMBINED}"
    ),
    "vhost-forwarded": LineFormat(
        "Combined log with a virtual host and a forwarded-for list",
        _HOST + " $client_list ${peer:hosts} - $remote_user " + _COMBINED,
    ),
    "ident": LineFormat(
        "Common or Combined log", "${remote_addr:dotted_hosts} $ident $user " + _COMBINED
    ),
    "ingress-nginx": LineFormat(
        "ingress-nginx log",
        f"{_CLIENT} - $remote_user {_REQUEST}$request_length $request_time "
        "[$proxy_upstream_name] [$proxy_alternative_upstream_name] $upstream_addr "
        "$upstream_response_length $upstream_response_time $upstream_status $req_id",
    ),
}
#: What is left when no format fits. Its template only names the fields.
REARRANGED = LineFormat("Combined log with fields added or missing", f"{_CLIENT} {_COMBINED}")

_BALANCER = (
    "$time_iso8601 $elb $client_socket $target $request_processing_time $target_processing_time "
    "$response_processing_time $status $target_status_code $received_bytes $bytes_sent "
    '"$request" "$http_user_agent" $ssl_cipher $ssl_protocol'
)
_HAPROXY = (
    "$client_socket [${accept_date:bare_stamp}] $frontend $backend/$server $_/$_/$_/$_/$total_time "
    "$status $bytes_sent "
)
_ENVOY_START = '[${start_time:stamp}] "$request" $status $response_flags '
_ENVOY_SIZES = "${bytes_received:whole} ${bytes_sent:whole} $duration $upstream_service_time "
_ENVOY_END = ' "$http_user_agent" "$request_id" "$host" "$upstream_host"'
_ISTIO_END = (
    f'"$upstream_transport_failure_reason" {_ENVOY_SIZES}"$http_x_forwarded_for"{_ENVOY_END} '
    "$upstream_cluster $upstream_local_address $downstream_local_address "
    "${downstream_remote_address:hosts} $requested_server_name $route_name"
)
_PROXY_MANAGER = (
    f'$status - $request_method $scheme $host "$request_uri" [Client {_CLIENT}] '
    "[Length $body_bytes_sent] [Gzip $gzip_ratio] "
)
_REAL_TIME = (
    "${time_to_first_byte:number}\t${sc_status:whole}\t${sc_bytes:whole}\t${cs_method:verb}\t"
    "$cs_protocol\t$cs_host\t$cs_uri_stem\t$cs_bytes\t$x_edge_location\t$x_edge_request_id\t"
    "$x_host_header\t$time_taken\t$cs_protocol_version\tIPv$c_ip_version\t"
    "${cs_user_agent:percent_encoded}\t$cs_referer\t$cs_cookie\t$cs_uri_query\t"
    "$x_edge_response_result_type\t$x_forwarded_for"
)
#: By the name that `format` takes. A name has an entry for each way in which its lines are written.
OTHER_FORMATS = {
    "alb": [
        LineFormat(
            "AWS Application Load Balancer log",
            "$type " + _BALANCER + ' $target_group_arn "$trace_id" "$host"',
            absolute=True,
        )
    ],
    "elb": [LineFormat("AWS Classic Load Balancer log", _BALANCER, "status", absolute=True)],
    "nlb": [
        LineFormat(
            "AWS Network Load Balancer log",
            "tls $version $time_iso8601 $elb $listener $client_socket $destination "
            "$connection_time $tls_handshake_time $received_bytes $bytes_sent $incoming_tls_alert "
            "$chosen_cert_arn $chosen_cert_serial $tls_cipher $tls_protocol_version "
            "$tls_named_group $host $alpn_fe_protocol $alpn_be_protocol",
        )
    ],
    "s3": [
        LineFormat(
            "S3 server access log",
            "$bucket_owner $bucket [$time_local] $client_list $requester $request_id $operation "
            '$object "$request" $status $error_code $bytes_sent $object_size $total_time '
            '$turn_around_time "$http_referer" "$http_user_agent"',
            through="status",
        )
    ],
    "haproxy": [
        LineFormat(
            "HAProxy log",
            _HAPROXY + '$_ $_ $_ $_ ${_:number} ${http_x_forwarded_for:captures} "$request"',
            through="request",
            absolute=True,
            only_for="forwarded_for",
        ),
        LineFormat("HAProxy log", _HAPROXY + '"$request"', absolute=True),
    ],
    "squid": [
        LineFormat(
            "Squid log",
            f"$msec $elapsed {_CLIENT} $result/$result_status $bytes_sent $method $url $user "
            "$hierarchy/$upstream $content_type",
            through="status",
        )
    ],
    "envoy": [
        LineFormat("Envoy log", f'{_ENVOY_START}{_ENVOY_SIZES}"$client_list"{_ENVOY_END}'),
    ],
    "istio": [
        LineFormat("Istio log", _ENVOY_START + "${response_details:phrase} " + _ISTIO_END),
        LineFormat("Istio log", _ENVOY_START + _ISTIO_END),
    ],
    "nginx-proxy-manager": [
        LineFormat(
            "Nginx Proxy Manager log",
            f"[$time_local] $upstream_cache_status $upstream_status {_PROXY_MANAGER}"
            '[Sent-to $server] "$http_user_agent" "$http_referer"',
        ),
        LineFormat(
            "Nginx Proxy Manager log",
            f'[$time_local] {_PROXY_MANAGER}"$http_user_agent" "$http_referer"',
        ),
    ],
    "apache-tls": [
        LineFormat(
            "Apache TLS request log",
            f'[$time_local] {_CLIENT} $ssl_protocol $ssl_cipher "$request" ${{bytes:last_whole}}',
            through="bytes",
        )
    ],
    "uwsgi": [
        LineFormat(
            "uWSGI log",
            f"[pid: $pid|app: $app|req: $_] {_CLIENT} ($remote_user) {{${{_:phrase}}}} [$time] "
            "$method ${uri:phrase} => generated $bytes bytes in $_ ${_:phrase}(HTTP/$_ $status)",
        )
    ],
    "cloudfront-realtime": [
        LineFormat(
            "CloudFront real-time log",
            "${timestamp:epoch}\t${c_ip:addresses}\t" + server + _REAL_TIME,
            through="path",
        )
        for server in ("", "${s_ip:addresses}\t")
    ],
    "rails": [
        LineFormat(
            "Rails log",
            f'${{_:phrase}}Started ${{method:verb}} "$uri" for {_CLIENT} at ${{time:rest}}',
        )
    ],
}

_MOMENT = "${time_iso8601:moment}"
_SYSLOG = "$_ ${_:day} ${_:clock} "
_SYSLOG_5424 = "<${_:whole}>1 $timestamp $_ $_ $_ "
_TAGGED = "${_:program} $message"
#: Envelopes that nothing else looks like. They are taken off before a line's format is sought.
ENVELOPES = {
    "CRI": [_MOMENT + " $stream ${_:part} $message"],
    "Compose": [
        *("$_ $padding| \x1b[0m$message", "$_ $padding|\x1b[0m $message"),
        "$_ $padding| $message",
    ],
    "syslog": [
        *(f"{_SYSLOG}$_ {_TAGGED}", _SYSLOG + _TAGGED),
        *(f"{_MOMENT} ${{_:hosts}} {_TAGGED}", f"<${{_:whole}}>{_MOMENT} ${{_:hosts}} {_TAGGED}"),
        *(_SYSLOG_5424 + "$_ - $message", _SYSLOG_5424 + "$_ [${_:phrase}] $message"),
    ],
    "Heroku": [f"{_MOMENT} {_TAGGED}", _SYSLOG_5424 + "- $message"],
    "Foreman": ["${_:clock} $_ $padding| $message"],
    "kubectl": ["[pod/$_] $message"],
    "Caddy console": [
        time + "\t$_\thttp.log.access$_\t$_\t$message"
        for time in ("${date:number} ${time:clock}", "${ts:epoch}")
    ],
}
#: What may stand before a line, or may be the start of one: they are tried after the formats.
PREFIXES = {
    "Fluentd": ["$time_iso8601\t$_\t$message"],
    "timestamp": [_MOMENT + " $message", "${date:number} ${time:clock} $message"],
    "syslog": [_SYSLOG + "$_ $message", "${_:whole} $message"],
    "prefix": ["$prefix: $message"],
}
#: Any line has a colon somewhere, so this comes last of all.
GREP = "${_:no_hour}:$message"
