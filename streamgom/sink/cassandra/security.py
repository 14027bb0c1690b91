"""TLS and the password, from the settings, the environment and files. No secret is ever shown."""

import ipaddress
import os
import ssl
from typing import Any

from cassandra.auth import PlainTextAuthProvider

from streamgom.config.base import read_secret
from streamgom.config.sink import CassandraSettings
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
    path = trusted
    try:
        context = ssl.create_default_context(cafile=trusted)
        if path := settings.cert_file:
            # An empty passphrase, or OpenSSL would ask for one on the terminal.
            context.load_cert_chain(path, settings.key_file, password="")
    except OSError as error:
        raise ConfigError(
            f"{path}: cannot be used for TLS with Cassandra: {error.strerror}; "
            "give certificates, and any private key unencrypted, in PEM"
        ) from None
    return context


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
