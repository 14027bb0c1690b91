"""TLS and the password, from the settings, the environment and files. No secret is ever shown."""

import ipaddress
import os
import ssl
from typing import Any

from cassandra.auth import PlainTextAuthProvider

from streamgom.config.base import read_secret
from streamgom.config.sink import CassandraSettings
from streamgom.config.tls import tls_context
from streamgom.errors import ConfigError

USERNAME = "STREAMGOM_CASSANDRA_USERNAME"
PASSWORD = "STREAMGOM_CASSANDRA_PASSWORD"
TLS = "STREAMGOM_CASSANDRA_TLS"
CA_FILE = "STREAMGOM_CASSANDRA_CA_FILE"


def secure(settings: CassandraSettings, hosts: list[str]) -> dict[str, Any]:
    """Arguments for the driver's `Cluster`."""
    options = {"auth_provider": _login(settings), "ssl_context": _tls(settings)}
    # The driver checks certificates against IP addresses, even when it was given a name.
    if options["ssl_context"] and len(hosts) == 1 and not _is_ip_address(hosts[0]):
        return {**options, "ssl_options": {"server_hostname": hosts[0]}}
    return options


def _login(settings: CassandraSettings) -> Any:
    username = settings.username or os.environ.get(USERNAME)
    password = read_secret(settings.password_file, "sink.cassandra.password_file", PASSWORD)
    if username and not password:
        raise ConfigError(
            f"the Cassandra user {username!r} has no password; "
            f"set {PASSWORD} or sink.cassandra.password_file"
        )
    if password and not username:
        raise ConfigError(
            f"the Cassandra password has no user; set {USERNAME} or sink.cassandra.username"
        )
    return PlainTextAuthProvider(username, password) if username else None


def _tls(settings: CassandraSettings) -> ssl.SSLContext | None:
    switch = os.environ.get(TLS, "").strip().lower()
    if switch not in ("", "true", "1", "false", "0"):
        raise ConfigError(f"{TLS} must be true or false")
    trusted = settings.ca_file or os.environ.get(CA_FILE) or None
    if not (settings.tls or switch in ("true", "1") or trusted or settings.cert_file):
        return None
    return tls_context(
        trusted,
        settings.cert_file,
        settings.key_file,
        ca_setting="sink.cassandra.ca_file" if settings.ca_file else CA_FILE,
        cert_setting="sink.cassandra.cert_file and key_file",
    )


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
