"""The names that `format` takes."""

FORMATS = (
    *("auto", "combined", "common", "vhost", "ingress-nginx", "w3c", "zeek", "alb", "elb", "nlb"),
    *("s3", "cloudfront-realtime", "haproxy", "squid", "envoy", "istio", "nginx-proxy-manager"),
    *("apache-tls", "uwsgi", "rails", "logfmt", "json", "csv", "tsv", "padded", "aligned"),
    *("parquet", "arrow", "avro", "protobuf", "worldcup98", "pcap"),
)
OTHER_FORMAT_NAMES = {
    **dict.fromkeys(("jsonl", "ndjson", "caddy", "traefik", "otlp"), "json"),
    **dict.fromkeys(("nginx", "apache"), "combined"),
    **dict.fromkeys(("iis", "cloudfront"), "w3c"),
    "heroku": "logfmt",
    "npm": "nginx-proxy-manager",
}
