"""`[kafka]`: the brokers, how to sign in to them, and the input topic."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from streamgom.config.base import Duration, Names, Settings

USERNAME_VARIABLE = "STREAMGOM_KAFKA_USERNAME"
PASSWORD_VARIABLE = "STREAMGOM_KAFKA_PASSWORD"

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
Codec = Literal["lz4", "zstd", "gzip", "none"]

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
    sasl: Mechanism | None = Field(
        None,
        description="The SASL mechanism. `PLAIN` and `OAUTHBEARER` without TLS send a secret in "
        "the clear. `AWS_MSK_IAM` implies TLS, and needs the extra `msk`.",
    )
    username: str | None = Field(
        None,
        description="The SASL user, or the OAuth client's id. "
        f"The default is `${USERNAME_VARIABLE}`.",
    )
    password_file: Path | None = Field(
        None,
        description="A file that holds the SASL password, or the OAuth client's secret. "
        f"Without it, the password is `${PASSWORD_VARIABLE}`.",
    )
    oauth_url: str | None = Field(
        None, description="The token endpoint that `OAUTHBEARER` asks, with client credentials."
    )
    oauth_scope: str | None = Field(None, description="The scope to ask it for.")
    oauth_extensions: Names = Field(
        (),
        description="SASL extensions, each as `name=value`. "
        "Confluent Cloud wants `logicalCluster` and `identityPoolId`.",
    )
    aws_region: str | None = Field(
        None, description="The region of an MSK cluster. The default is `$AWS_REGION`."
    )
    compression: Codec = Field(
        "lz4",
        description="The codec of replayed records, and of a topic of results. "
        "Azure Event Hubs refuses `lz4`.",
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

    @field_validator("compression", mode="before")
    @classmethod
    def _ignore_codec_case(cls, codec: Any) -> Any:
        return codec.lower() if isinstance(codec, str) else codec

    @field_validator("oauth_url")
    @classmethod
    def _check_oauth_url(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        if url and (parts.username or not (local or (parts.scheme == "https" and parts.hostname))):
            raise ValueError("write it as https://host/path, with no user or password in it")
        return url

    @field_validator("oauth_extensions")
    @classmethod
    def _check_extensions(cls, extensions: tuple[str, ...]) -> tuple[str, ...]:
        for extension in extensions:
            if not re.fullmatch(r"[A-Za-z]+=[ -~]+", extension):
                raise ValueError(f"{extension!r} is not name=value")
        return extensions

    @model_validator(mode="after")
    def _check_companions(self) -> Self:
        if self.tls_key and not self.tls_cert:
            raise ValueError("tls_key needs tls_cert")
        if (self.username or self.password_file) and not self.sasl:
            raise ValueError('a username or password needs a mechanism, as sasl = "SCRAM-SHA-512"')
        if self.sasl == "OAUTHBEARER" and not self.oauth_url:
            raise ValueError("OAUTHBEARER needs oauth_url, the server's token endpoint")
        if (
            self.oauth_url or self.oauth_scope or self.oauth_extensions
        ) and self.sasl != "OAUTHBEARER":
            raise ValueError('the oauth settings need sasl = "OAUTHBEARER"')
        if self.aws_region and self.sasl != "AWS_MSK_IAM":
            raise ValueError('aws_region needs sasl = "AWS_MSK_IAM"')
        return self

    @property
    def encrypted(self) -> bool:
        return bool(self.tls or self.tls_ca or self.tls_cert or self.sasl == "AWS_MSK_IAM")
