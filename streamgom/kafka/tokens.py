"""Bearer tokens for SASL OAUTHBEARER: from an OAuth server, or signed for Amazon MSK.

A token is asked for at each new connection. A broker may close one whose token has expired, and
the client then connects again.
"""

import asyncio
import base64
import ssl
import threading
import urllib.request
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.client import HTTPException
from time import monotonic, time
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode

import orjson
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider

from streamgom.config.extras import require
from streamgom.config.kafka import KafkaSettings
from streamgom.errors import ConfigError, StreamgomError, UnavailableError
from streamgom.model.text import visible

#: A token, and for how many seconds it holds.
Grant = tuple[str, float]

#: The share of its life for which a token is used.
_FRESH = 0.8
#: For a token that comes with no `expires_in`.
_ASSUMED_SECONDS = 60
_MOST_BYTES = 1 << 20


class TokenError(errors.KafkaError):  # type: ignore[misc]
    """Carries our error through aiokafka, whose background tasks would die of any other kind."""


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """All clients of a process share one, on whatever thread."""

    def __init__(self, grant: Callable[[], Grant], extensions: Mapping[str, str]) -> None:
        self._grant, self._extensions = grant, dict(extensions)
        self._token, self._fresh_until, self._expires_at = "", 0.0, 0.0
        self._lock = threading.Lock()

    async def token(self) -> str:
        try:
            return await asyncio.to_thread(self._current)
        except StreamgomError as error:
            raise TokenError(error) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def _current(self) -> str:
        with self._lock:
            if (now := monotonic()) >= self._fresh_until:
                try:
                    self._token, seconds = self._grant()
                    self._fresh_until, self._expires_at = now + _FRESH * seconds, now + seconds
                except UnavailableError:
                    if monotonic() >= self._expires_at:
                        raise
            return self._token


def ask_server(settings: KafkaSettings, client: str, secret: str) -> Grant:
    """The client credentials grant of RFC 6749."""
    place = f"the token server {settings.oauth_url}"
    form = {"grant_type": "client_credentials", "scope": settings.oauth_scope}
    body = urlencode({key: value for key, value in form.items() if value}).encode()
    request = urllib.request.Request(str(settings.oauth_url), body, {"Accept": "application/json"})
    basic = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    request.add_unredirected_header("Authorization", f"Basic {basic}")
    trusted = ssl.create_default_context()
    if settings.tls_ca:
        trusted.load_verify_locations(settings.tls_ca)
    try:
        seconds = settings.timeout.total_seconds()
        with urllib.request.urlopen(request, timeout=seconds, context=trusted) as response:
            answer = orjson.loads(response.read(_MOST_BYTES))
        return str(answer["access_token"]), float(answer.get("expires_in") or _ASSUMED_SECONDS)
    except HTTPError as refusal:
        with refusal:
            raise _explain(refusal, place) from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise ConfigError(
                f"{place} is not trusted: {cause.verify_message}; add its authority to kafka.tls_ca"
            ) from None
        raise UnavailableError(f"cannot reach {place}: {cause}; check kafka.oauth_url") from None
    except (ValueError, KeyError, TypeError):
        raise ConfigError(f"{place} sent no access_token; check kafka.oauth_url") from None


def _explain(refusal: HTTPError, place: str) -> StreamgomError:
    passing = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    if refusal.code >= HTTPStatus.INTERNAL_SERVER_ERROR or refusal.code in passing:
        return UnavailableError(f"{place} answered {refusal.code} {refusal.reason}")
    try:
        # Only the code: a description may repeat what was sent.
        cause = visible(str(orjson.loads(refusal.read(_MOST_BYTES))["error"])[:60])
    except (OSError, ValueError, KeyError, TypeError):
        cause = refusal.reason
    return ConfigError(
        f"{place} refused ({refusal.code} {cause}); check kafka.oauth_url and oauth_scope, and "
        "that the user name and password are the client's id and secret"
    )


def sign_for_msk(region: str) -> Grant:
    """Signing needs no server, only AWS credentials, which boto3 looks for in its usual places."""
    require("aws_msk_iam_sasl_signer", "AWS_MSK_IAM")
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider  # type: ignore
    from botocore.exceptions import BotoCoreError, ClientError  # type: ignore

    try:
        token, expires_at_ms = MSKAuthTokenProvider.generate_auth_token(region)
    except (BotoCoreError, ClientError, ValueError, AttributeError) as error:
        # With no credentials at all, the signer trips over `None`.
        cause = "there are none" if isinstance(error, AttributeError) else error
        raise UnavailableError(
            f"cannot sign in to MSK with AWS credentials: {cause}; bind a role to this machine or "
            "pod, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        ) from None
    return token, expires_at_ms / 1000 - time()
