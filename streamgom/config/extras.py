"""The libraries that a plain install leaves out."""

from importlib import import_module
from typing import Any

from streamgom.errors import ConfigError

#: For each module, the extra that installs it.
EXTRAS = {
    "aws_msk_iam_sasl_signer": "msk",
    "maxminddb": "geoip",
    "pyiceberg": "iceberg",
    "ua_parser": "agents",
}


def require(module: str, user: object) -> Any:
    """Import it, or say in one line what `user` lacks."""
    try:
        return import_module(module)
    except ImportError:
        extra = EXTRAS[module]
        raise ConfigError(f"{user} needs {module}: pip install 'streamgom[{extra}]'") from None
