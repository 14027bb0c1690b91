"""Connections to Kafka with safe settings, deadlines, and errors that say what to do."""

import asyncio
import logging
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn, get_ip_port_afi

from streamgom.config.base import format_duration, read_secret
from streamgom.config.kafka import PASSWORD_VARIABLE, USERNAME_VARIABLE, KafkaSettings
from streamgom.errors import ConfigError, StreamgomError, UnavailableError
from streamgom.kafka.tap import tap

# Its failures reach the user as our errors. With no handler, Python would print them too.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())

T = TypeVar("T")

REBALANCE_TIMEOUT_MS = 60_000
#: aiokafka's `stop` waits for ever on a dead broker.
CLOSE_SECONDS = 5
RETRY_SECONDS = 0.1

_FORBIDDEN = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)


def client_options(settings: KafkaSettings) -> dict[str, Any]:
    """What every aiokafka client is given. It holds the password, so never log it."""
    return {
        "bootstrap_servers": list(settings.brokers),
        "client_id": "streamgom",
        # The default leaves added partitions unnoticed for five minutes.
        "metadata_max_age_ms": 5_000,
        **security_options(settings),
    }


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


def explain(error: Exception, action: str) -> StreamgomError:
    """One of aiokafka's errors as one of ours."""
    if isinstance(error, _FORBIDDEN):
        return ConfigError(f"Kafka forbids this user to {action} ({error}); grant it in the ACLs")
    if isinstance(error, errors.InvalidSessionTimeoutError):
        return ConfigError("kafka.session_timeout is outside the range that the brokers allow")
    return UnavailableError(f"Kafka could not {action}: {error}")


@asynccontextmanager
async def reaching(settings: KafkaSettings, action: str) -> AsyncIterator[None]:
    """Give the calls inside a deadline, and explain their failure."""
    try:
        async with asyncio.timeout(settings.timeout.total_seconds()):
            yield
    except TimeoutError:
        raise UnavailableError(
            f"Kafka at {', '.join(settings.brokers)} did not {action} within "
            f"{format_duration(settings.timeout)}; check that the brokers are up"
        ) from None
    except errors.KafkaError as error:
        raise explain(error, action) from error


async def persist(settings: KafkaSettings, action: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat a request through passing faults, such as an election, until the deadline."""
    async with reaching(settings, action):
        while True:
            try:
                return await attempt()
            except errors.KafkaError as error:
                if not error.retriable:
                    raise
            await asyncio.sleep(RETRY_SECONDS)


def check(error_code: int) -> None:
    """Raise the error that a response carries."""
    if error_code:
        raise errors.for_code(error_code)()


async def connect(settings: KafkaSettings, start: Callable[[], Awaitable[None]]) -> None:
    """Start a client. aiokafka only logs why it could not, so ask one broker again to learn it."""
    async with reaching(settings, "accept a connection"):
        try:
            await start()
        except errors.KafkaConnectionError:
            raise await _diagnose(settings) from None


async def _diagnose(settings: KafkaSettings) -> StreamgomError:
    place = f"Kafka at {', '.join(settings.brokers)}"
    host, port, _ = get_ip_port_afi(settings.brokers[0])
    try:
        (await create_conn(host, port, **security_options(settings))).close()
    except ssl.SSLCertVerificationError as error:
        return ConfigError(f"{place} is not trusted: {error.verify_message}; check kafka.tls_ca")
    except (errors.SaslAuthenticationFailed, errors.AuthenticationFailedError):
        return ConfigError(f"{place} refused the user name or password")
    except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
        return ConfigError(f"{place} does not offer {settings.sasl} there; check kafka.sasl")
    except (ssl.SSLError, ConnectionResetError, errors.KafkaError):
        pass
    except OSError as error:
        cause = os.strerror(code) if (code := error.errno or 0) > 0 else error.strerror or error
        return UnavailableError(f"cannot reach {place}: {cause}; start it, or check kafka.brokers")
    return UnavailableError(
        f"{place} hung up; check that kafka.tls and kafka.sasl match its listener"
    )


async def disconnect(stop: Callable[[], Awaitable[None]], client: Any) -> None:
    with suppress(TimeoutError, errors.KafkaError):
        async with asyncio.timeout(CLOSE_SECONDS):
            # A task of its own, since `stop` can leak the cancellation of aiokafka's own tasks.
            await asyncio.gather(stop(), return_exceptions=True)
    await client.close()


@asynccontextmanager
async def open_admin(settings: KafkaSettings) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**client_options(settings))
    try:
        await connect(settings, admin.start)
        yield admin
    finally:
        await admin.close()


@asynccontextmanager
async def open_consumer(
    settings: KafkaSettings, group: str | None = None, raw: bool = False, **options: Any
) -> AsyncIterator[AIOKafkaConsumer]:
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
        "value_deserializer": tap() if raw else None,
    }
    consumer = AIOKafkaConsumer(**{**client_options(settings), **safe, **options})
    try:
        await connect(settings, consumer.start)
        yield consumer
    finally:
        await disconnect(consumer.stop, consumer._client)
