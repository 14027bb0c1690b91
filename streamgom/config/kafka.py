"""`[kafka]`: the brokers, how to sign in to them, and the input topic."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from streamgom.config.base import Duration, Names, Settings

USERNAME_VARIABLE = "STREAMGOM_KAFKA_USERNAME"
PASSWORD_VARIABLE = "STREAMGOM_KAFKA_PASSWORD"

_BROKER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?")


class KafkaSettings(Settings):
    brokers: Names = Field(
        ("localhost:9092",), min_length=1, description="Bootstrap servers, as `host:port`."
    )
    topic: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9._-]{1,249}$",
        description="The input topic. The default is `NAME-input`.",
    )
    partitions: int = Field(
        8,
        ge=1,
        le=4096,
        description="Partitions of the input topic, if it has to be created. "
        "No more consumers or replay tasks than this can work at once.",
    )
    replication: int | None = Field(
        None,
        ge=1,
        le=32,
        description="Copies of each topic that is created. The default is the broker's. "
        "With 1, losing a broker loses the pipeline's state.",
    )
    timeout: Duration = Field(
        timedelta(seconds=30),
        ge=timedelta(seconds=1),
        description="How long a request may take before the brokers count as unavailable.",
    )
    session_timeout: Duration = Field(
        timedelta(seconds=10),
        ge=timedelta(seconds=1),
        le=timedelta(minutes=1),
        description="How long a silent worker keeps its partitions. "
        "Brokers refuse less than their `group.min.session.timeout.ms`, 6 s by default.",
    )
    tls: bool = Field(
        False, description="Encrypt connections and verify the brokers. Implied by `tls_*`."
    )
    tls_ca: Path | None = Field(
        None, description="PEM certificates to trust. The default is the system's."
    )
    tls_cert: Path | None = Field(None, description="A PEM client certificate, for mutual TLS.")
    tls_key: Path | None = Field(None, description="Its private key, unless in the same file.")
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = Field(
        None, description="The SASL mechanism. `PLAIN` without TLS sends the password in the clear."
    )
    username: str | None = Field(
        None, description=f"The SASL user. The default is `${USERNAME_VARIABLE}`."
    )
    password_file: Path | None = Field(
        None,
        description="A file that holds the SASL password. "
        f"Without it, the password is `${PASSWORD_VARIABLE}`.",
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_password(cls, given: Any) -> Any:
        if isinstance(given, dict) and "password" in given:
            raise ValueError(
                f"keep the password out of the config: set {PASSWORD_VARIABLE} or password_file"
            )
        return given

    @field_validator("brokers")
    @classmethod
    def _check_brokers(cls, brokers: tuple[str, ...]) -> tuple[str, ...]:
        for number, broker in enumerate(brokers, 1):
            match = _BROKER.fullmatch(broker)
            if not match or int(match["port"] or 0) > 65_535:
                # The text is not repeated, since a URL may hold a password.
                raise ValueError(f"broker {number} is not host:port; leave out any scheme or user")
        return brokers

    @field_validator("sasl", mode="before")
    @classmethod
    def _ignore_case(cls, mechanism: Any) -> Any:
        return mechanism.upper() if isinstance(mechanism, str) else mechanism

    @model_validator(mode="after")
    def _check_companions(self) -> Self:
        if self.tls_key and not self.tls_cert:
            raise ValueError("tls_key needs tls_cert")
        if (self.username or self.password_file) and not self.sasl:
            raise ValueError('a username or password needs a mechanism, as sasl = "SCRAM-SHA-512"')
        return self

    @property
    def encrypted(self) -> bool:
        return bool(self.tls or self.tls_ca or self.tls_cert)
