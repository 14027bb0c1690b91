"""Connections to Kafka with safe settings, deadlines, and errors that say what to do."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaProducer, errors
from aiokafka.conn import create_conn, get_ip_port_afi
from aiokafka.protocol.metadata import MetadataRequest

from streamgom.config.kafka import KafkaSettings
from streamgom.errors import ConfigError, StreamgomError, UnavailableError
from streamgom.kafka import internals
from streamgom.kafka.failures import reaching
from streamgom.kafka.security import security_options
from streamgom.kafka.tokens import TokenError
from streamgom.kafka.types import Admin, Consumer

REBALANCE_TIMEOUT_MS = 60_000
#: aiokafka's `stop` waits for ever on a dead broker.
CLOSE_SECONDS = 5
_PASSWORD = "the user name or password"
_SECRETS: dict[str | None, str] = {
    "OAUTHBEARER": "the token; check kafka.oauth_scope, oauth_extensions and the broker's log",
    "AWS_MSK_IAM": "the AWS identity; allow it kafka-cluster:Connect, and check kafka.aws_region",
}


def client_options(settings: KafkaSettings) -> dict[str, Any]:
    """What every aiokafka client is given. It holds the password, so never log it."""
    internals.require_known_aiokafka()
    return {
        "bootstrap_servers": list(settings.brokers),
        "client_id": "streamgom",
        # The default leaves added partitions unnoticed for five minutes.
        "metadata_max_age_ms": 5_000,
        **security_options(settings),
    }


async def connect(settings: KafkaSettings, owner: Admin | Consumer | AIOKafkaProducer) -> None:
    """Start a client. aiokafka only logs why it could not, so ask one broker again to learn it."""
    internals.adopt(owner)
    async with reaching(settings, "accept a connection"):
        try:
            await owner.start()
        except errors.KafkaConnectionError:
            raise await _diagnose(settings) from None


async def _diagnose(settings: KafkaSettings) -> StreamgomError:
    place = f"Kafka at {', '.join(settings.brokers)}"
    host, port, _ = get_ip_port_afi(settings.brokers[0])
    try:
        await _sign_in(host, port, settings)
    except TokenError as error:
        cause: StreamgomError = error.args[0]
        return cause
    except ssl.SSLCertVerificationError as error:
        return ConfigError(f"{place} is not trusted: {error.verify_message}; check kafka.tls_ca")
    except (errors.SaslAuthenticationFailed, errors.AuthenticationFailedError):
        return ConfigError(f"{place} refused {_SECRETS.get(settings.sasl, _PASSWORD)}")
    except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
        return ConfigError(f"{place} does not offer {settings.sasl} there; check kafka.sasl")
    except (ssl.SSLError, ConnectionResetError, errors.KafkaError):
        pass
    except OSError as error:
        reason = os.strerror(code) if (code := error.errno or 0) > 0 else error.strerror or error
        return UnavailableError(f"cannot reach {place}: {reason}; start it, or check kafka.brokers")
    return UnavailableError(
        f"{place} hung up; check that kafka.tls and kafka.sasl match its listener"
    )


async def _sign_in(host: str, port: int, settings: KafkaSettings) -> None:
    connection = await create_conn(host, port, **security_options(settings))
    try:
        # A broker refuses a token by sending a challenge, which aiokafka mistakes for success.
        if settings.sasl in _SECRETS and not (await connection.send(MetadataRequest([]))).brokers:
            raise errors.AuthenticationFailedError
    finally:
        connection.close()


async def disconnect(
    owner: Consumer | AIOKafkaProducer, stop: Callable[[], Awaitable[None]]
) -> None:
    with suppress(TimeoutError, errors.KafkaError):
        async with asyncio.timeout(CLOSE_SECONDS):
            # A task of its own, since `stop` can leak the cancellation of aiokafka's own tasks.
            await asyncio.gather(stop(), return_exceptions=True)
    await internals.client_of(owner).close()


@asynccontextmanager
async def open_admin(settings: KafkaSettings) -> AsyncIterator[Admin]:
    admin = Admin(**client_options(settings))
    try:
        await connect(settings, admin)
        yield admin
    finally:
        await admin.close()


@asynccontextmanager
async def open_consumer(
    settings: KafkaSettings, group: str | None = None, raw: bool = False, **options: Any
) -> AsyncIterator[Consumer]:
    """A started consumer with no subscription. Read a `raw` one with `fetch` only."""
    session_ms = int(settings.session_timeout.total_seconds() * 1000)
    safe = {
        "group_id": group,
        "enable_auto_commit": False,
        "isolation_level": "read_committed",
        # Any reset would hide records that retention deleted before they were read.
        "auto_offset_reset": "none",
        "session_timeout_ms": session_ms,
        "heartbeat_interval_ms": min(session_ms // 4, 1_000),
        "rebalance_timeout_ms": REBALANCE_TIMEOUT_MS,
        "request_timeout_ms": REBALANCE_TIMEOUT_MS + 5_000,
        "fetch_max_wait_ms": 100,
    }
    consumer = Consumer(**{**client_options(settings), **safe, **options})
    try:
        await connect(settings, consumer)
        if raw:
            internals.fetch_raw_bytes(consumer)
        yield consumer
    finally:
        await disconnect(consumer, consumer.stop)
