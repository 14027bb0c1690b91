"""A client's TLS context, from the files that its settings name."""

import ssl
from pathlib import Path

from streamgom.errors import ConfigError


def tls_context(
    ca: Path | str | None,
    cert: Path | None,
    key: Path | None,
    *,
    ca_setting: str,
    cert_setting: str,
) -> ssl.SSLContext:
    """With no `ca` it trusts the system's authorities. The settings' names are for errors."""
    place = f"{ca_setting}: {ca}"
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            place = f"{cert_setting}: {cert}"
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise ConfigError(
            f"{place} cannot be used for TLS: {error.strerror}; give certificates, and any "
            "private key unencrypted, in PEM"
        ) from None
    return context
