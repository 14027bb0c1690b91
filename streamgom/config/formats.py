"""The names that `format` takes."""

FORMATS = (
    *("auto", "combined", "common", "vhost", "ingress-nginx", "w3c", "alb", "elb", "haproxy"),
    *("squid", "json", "csv", "tsv", "parquet", "arrow", "worldcup98", "pcap"),
)
OTHER_FORMAT_NAMES = {
    **dict.fromkeys(("jsonl", "ndjson", "caddy", "traefik"), "json"),
    **dict.fromkeys(("nginx", "apache"), "combined"),
    **dict.fromkeys(("iis", "cloudfront"), "w3c"),
}
