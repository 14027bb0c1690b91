"""How clients encrypt their connections and sign in."""

import os
import ssl
from typing import Any

from streamgom.config.base import read_secret
from streamgom.config.kafka import PASSWORD_VARIABLE, USERNAME_VARIABLE, KafkaSettings
from streamgom.errors import ConfigError


def security_options(settings: KafkaSettings) -> dict[str, Any]:
    transport = "SSL" if settings.encrypted else "PLAINTEXT"
    options: dict[str, Any] = {
        "security_protocol": f"SASL_{transport}" if settings.sasl else transport,
        "ssl_context": _tls_context(settings) if settings.encrypted else None,
    }
    if settings.sasl:
        options["sasl_mechanism"] = settings.sasl
        options["sasl_plain_username"], options["sasl_plain_password"] = _credentials(settings)
    return options


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    place = f"kafka.tls_ca: {settings.tls_ca}"
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca)
        if settings.tls_cert:
            place = f"kafka.tls_cert and tls_key: {settings.tls_cert}"
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        raise ConfigError(f"{place}: {error.strerror}; give an unencrypted PEM file") from None
    return context


def _credentials(settings: KafkaSettings) -> tuple[str, str]:
    username = settings.username or os.environ.get(USERNAME_VARIABLE)
    password = read_secret(settings.password_file, "kafka.password_file", PASSWORD_VARIABLE)
    if not username:
        raise ConfigError(f"kafka.sasl needs a user: set kafka.username or {USERNAME_VARIABLE}")
    if not password:
        raise ConfigError(
            f"kafka.sasl needs a password: set kafka.password_file or {PASSWORD_VARIABLE}"
        )
    return username, password
