"""How clients encrypt their connections and sign in."""

import os
import ssl
from functools import cache
from typing import Any

from streamgom.config.base import read_secret
from streamgom.config.kafka import PASSWORD_VARIABLE, USERNAME_VARIABLE, KafkaSettings
from streamgom.config.tls import tls_context
from streamgom.errors import ConfigError
from streamgom.kafka.tokens import Tokens, ask_server, sign_for_msk


def security_options(settings: KafkaSettings) -> dict[str, Any]:
    transport = "SSL" if settings.encrypted else "PLAINTEXT"
    options: dict[str, Any] = {
        "security_protocol": f"SASL_{transport}" if settings.sasl else transport,
        "ssl_context": _tls_context(settings) if settings.encrypted else None,
    }
    if settings.sasl in ("OAUTHBEARER", "AWS_MSK_IAM"):
        options["sasl_mechanism"] = "OAUTHBEARER"
        options["sasl_oauth_token_provider"] = _tokens(settings)
    elif settings.sasl:
        options["sasl_mechanism"] = settings.sasl
        options["sasl_plain_username"], options["sasl_plain_password"] = _credentials(settings)
    return options


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    return tls_context(
        settings.tls_ca,
        settings.tls_cert,
        settings.tls_key,
        ca_setting="kafka.tls_ca",
        cert_setting="kafka.tls_cert and tls_key",
    )


@cache
def _tokens(settings: KafkaSettings) -> Tokens:
    if settings.sasl == "OAUTHBEARER":
        extensions = dict(each.split("=", 1) for each in settings.oauth_extensions)
        # The secret is read for each token, so it can be changed under a running process.
        return Tokens(lambda: ask_server(settings, *_credentials(settings)), extensions)
    if not (region := settings.aws_region or os.environ.get("AWS_REGION")):
        raise ConfigError('kafka.sasl = "AWS_MSK_IAM" needs kafka.aws_region, or AWS_REGION')
    return Tokens(lambda: sign_for_msk(region), {})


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
